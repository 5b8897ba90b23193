"""`hairjax prepare` as a function."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hairjax import devices
from hairjax.annotate.annotation import annotate, name_crops
from hairjax.annotate.inputs import Options, PrepareInputs, gather
from hairjax.annotate.outputs import skip_reasons, write_dataset
from hairjax.annotate.parts import part_files
from hairjax.data import Dataset, open_dataset
from hairjax.data.layout import DESCRIPTION, FORMAT_VERSION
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
            lines += [f"Skipped {len(self.skipped):,} file(s): see {folder / 'skipped.csv'}"]
        if faceless := (~self.dataset.has_landmarks).sum():
            lines += [f"{faceless:,} image(s) show no clear face, and have no landmarks"]
        return "\n".join([*lines, f"Check the labels by eye in {folder / 'sheets'}"])


def prepare(
    source: str | Path | Dataset, out: str | Path, options: Options | None = None, **flags: Any
) -> Prepared:
    """Make `out` a dataset folder, or go on making it. A finished one is left as it is.

    `flags` are those of the command, which are the fields of `Options`.
    """
    options = dataclasses.replace(options or Options(), **flags)
    dataset, out = open_dataset(source), Path(out)
    _check_destination(out, source if isinstance(source, str | Path) else dataset.source)
    devices.setup()
    inputs = gather(dataset, options)
    with exclusive(out):
        if (out / DESCRIPTION).exists():
            _require_same_inputs(out, read_record(out / DESCRIPTION, FORMAT_VERSION), inputs)
            logger.info(f"{out} is prepared already.")
        else:
            try:
                _make(inputs, out)
            except OSError as error:
                raise HairjaxError(
                    f"cannot write to {out} ({error.strerror or error}): mend that, and run the "
                    "same command to resume"
                ) from error
        shutil.rmtree(out / WORK, ignore_errors=True)
    counts, skipped = (read_own_table(out / name) for name in ("counts.csv", "skipped.csv"))
    return Prepared(open_dataset(out), counts, skipped)


def _make(inputs: PrepareInputs, out: Path) -> None:
    dataset, work = inputs.given.dataset, out / WORK
    if part_files(work):
        _require_same_inputs(out, read_record(work / "inputs.json", _WORK_VERSION), inputs)
    else:
        shutil.rmtree(work, ignore_errors=True)
        write_record(work / "inputs.json", _WORK_VERSION, {"prepared_from": inputs.key})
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
    if record.get("prepared_from") != inputs.key:
        raise HairjaxError(
            f"{out} was made from other images, labels or options: delete it, or choose "
            "another --out",
            "other_inputs",
            folder=out,
        )
