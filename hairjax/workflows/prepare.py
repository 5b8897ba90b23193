"""`hairjax prepare` as a function."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hairjax import devices
from hairjax.annotate.annotation import annotate, name_crops
from hairjax.annotate.corrections import apply_corrections, read_corrections
from hairjax.annotate.inputs import Options, PrepareInputs, gather, hair_model_of
from hairjax.annotate.outputs import COUNTS, recount, skip_reasons, write_dataset, write_views
from hairjax.annotate.parts import part_files
from hairjax.annotate.review import PAGE, write_review
from hairjax.data import Dataset, open_dataset
from hairjax.data.alignment_check import require_aligned
from hairjax.data.copies import SIGNATURES, keep_signatures
from hairjax.data.layout import DESCRIPTION, FORMAT_VERSION
from hairjax.data.skipped import SKIPPED
from hairjax.data.tables import read_own_table
from hairjax.errors import HairjaxError
from hairjax.files import exclusive, read_record, refuse_foreign, write_record

logger = logging.getLogger(__name__)

# Hidden, so that the crops in it are never opened as a dataset of their own.
WORK = ".unfinished"
_WORK_VERSION = 1
_HEADINGS = {"cs": "CS", "fh": "FH"}


class Prepared(NamedTuple):
    """A prepared dataset, with its `counts.csv` and `skipped.csv` as text tables."""

    dataset: Dataset
    counts: pd.DataFrame
    skipped: pd.DataFrame

    def summary(self) -> str:
        folder = self.dataset.root
        lines = [self.counts.rename(columns=_HEADINGS).to_string(index=False), ""]
        lines += [f"Wrote {len(self.dataset):,} faces to {folder / 'manifest.csv'}"]
        if len(self.skipped):
            lines += [f"Skipped {len(self.skipped):,} file(s): see {folder / SKIPPED}"]
        if faceless := (~self.dataset.has_landmarks).sum():
            lines += [f"{faceless:,} image(s) show no clear face, and have no landmarks"]
        return "\n".join([*lines, f"Check and correct the labels in {folder / PAGE}"])


def prepare(
    source: str | Path | Dataset, out: str | Path, options: Options | None = None, **flags: Any
) -> Prepared:
    """Make `out` a dataset folder, or go on making it. Only corrections change a finished one.

    `flags` are those of the command, which are the fields of `Options`. To correct a prepared
    folder, give it as both `source` and `out`.
    """
    options = dataclasses.replace(options or Options(), **flags)
    dataset, out = open_dataset(source), Path(out)
    if options.corrections:
        read_corrections(Path(options.corrections))  # A bad file shows before the long work.
    inputs = None
    if not (is_only_correcting(dataset.root, options) and dataset.root.resolve() == out.resolve()):
        _check_destination(out, source if isinstance(source, str | Path) else dataset.source)
        inputs = gather(dataset, options)
    devices.setup()
    with exclusive(out):
        try:
            if inputs:
                _finish(inputs, out)
            _review(out, options)
            if not (out / SIGNATURES).exists():
                keep_signatures(open_dataset(out))
        except OSError as error:
            raise HairjaxError(
                f"cannot write to {out} ({error.strerror or error}): mend that, and run the "
                "same command to resume"
            ) from error
    counts, skipped = (read_own_table(out / name) for name in (COUNTS, SKIPPED))
    return Prepared(open_dataset(out), counts, skipped)


def is_only_correcting(folder: Path, options: Options) -> bool:
    """Whether `prepare` made `folder`, and the options ask for nothing but corrections."""
    plain = Options(options.aligned, corrections=options.corrections, hair_model=options.hair_model)
    return (
        options.corrections is not None
        and dataclasses.replace(options, relabel=tuple(options.relabel)) == plain
        and all((folder / name).exists() for name in (DESCRIPTION, COUNTS))
    )


def _finish(inputs: PrepareInputs, out: Path) -> None:
    if (out / DESCRIPTION).exists():
        _require_same_inputs(out, read_record(out / DESCRIPTION, FORMAT_VERSION), inputs)
        logger.info(f"{out} is prepared already.")
    else:
        _make(inputs, out)
    shutil.rmtree(out / WORK, ignore_errors=True)


def _review(out: Path, options: Options) -> None:
    description = read_record(out / DESCRIPTION, FORMAT_VERSION)
    threshold = description.get("hair_threshold", options.hair_threshold)
    if options.corrections:
        apply_corrections(open_dataset(out), Path(options.corrections), hair_model_of(options))
        recount(corrected := open_dataset(out))
        write_views(corrected, threshold)
    elif not (out / PAGE).exists():
        write_review(open_dataset(out), out / PAGE, threshold)


def _make(inputs: PrepareInputs, out: Path) -> None:
    dataset, work = inputs.given.dataset, out / WORK
    record = {"prepared_from": inputs.key, "hair_model": inputs.hair_model.fingerprint}
    stored = read_record(work / "inputs.json", _WORK_VERSION) if part_files(work) else {}
    if stored:
        _require_same_inputs(out, stored, inputs)
    if stored.get("hair_model") != record["hair_model"]:  # An upgrade may bring another model.
        if inputs.options.aligned and not inputs.options.assume_aligned:
            require_aligned(dataset)
        shutil.rmtree(work, ignore_errors=True)
        write_record(work / "inputs.json", _WORK_VERSION, record)
    crop_paths = None if inputs.options.aligned else name_crops(dataset.manifest)
    annotate(inputs, crop_paths, work)
    reasons = skip_reasons(work)
    if (reasons != "").all():
        shutil.rmtree(work)
        advice = "; without --aligned, prepare aligns photos" if inputs.options.aligned else ""
        raise HairjaxError(f"no image of {dataset.source} can be used: {reasons[0]}{advice}")
    write_dataset(inputs, crop_paths, reasons, work, out)


def _check_destination(out: Path, source: str | Path) -> None:
    if out.resolve().is_relative_to(Path(source).expanduser().resolve()):
        raise HairjaxError(f"--out {out} lies in the source {source}: choose a folder outside it")
    refuse_foreign(out, ["[!.]*"], "--out", marks=[WORK, DESCRIPTION])


def _require_same_inputs(out: Path, record: dict[str, str], inputs: PrepareInputs) -> None:
    if not inputs.has_key(record.get("prepared_from")):
        raise HairjaxError(
            f"{out} was made from other images, labels or options: delete it, or choose "
            "another --out",
            "other_inputs",
            folder=out,
        )
