"""The last step of `prepare`: from the saved parts to a dataset folder."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hairjax.annotate import labels
from hairjax.annotate.inputs import PrepareInputs
from hairjax.annotate.parts import read_parts, write_rows
from hairjax.annotate.sheets import write_sheets
from hairjax.data import Dataset, open_dataset
from hairjax.data.layout import write_description
from hairjax.data.tables import write_table

_HAIR_NOTE = "Hair is model-labelled by hairjax, and some labels are wrong."
_SEX_NOTE = "Where the source gave no sex, it is apparent sex, model-labelled by hairjax."


def skip_reasons(work: Path) -> pd.Series:
    """Why each image was skipped, or "" if it was not."""
    return pd.Series(itertools.chain.from_iterable(read_parts(work, "reason")), dtype="str")


def write_dataset(
    inputs: PrepareInputs, crop_paths: pd.Series | None, reasons: pd.Series, work: Path, out: Path
) -> None:
    """Each step can be repeated. `dataset.json` comes last, and marks the folder as finished."""
    source, is_kept = inputs.given.dataset, (reasons == "").to_numpy()
    manifest, notes = _labelled(inputs, work)
    if crop_paths is None:
        manifest["path"] = manifest["path"].map(source.store.locate)
    else:
        candidates = np.concatenate([*read_parts(work, "candidates")])
        manifest = manifest.assign(
            path=crop_paths,
            source_path=manifest["path"],
            faces=pd.Series(candidates, dtype="Int16").mask(candidates == 0),
        )
    manifest = manifest[is_kept].assign(row=np.arange(is_kept.sum()))

    is_bare = np.zeros(len(source), bool)
    is_bare[is_kept] = (manifest["hair"] == "CS") | (
        (manifest["sex"] == "F") & (manifest["hair"] != "FH")
    )
    write_rows(out / "masks.npy", len(manifest), _masks(work, is_kept, is_bare))
    blocks = (block[is_kept[rows]] for rows, block in _numbered(work, "landmarks"))
    write_rows(out / "landmarks.npy", len(manifest), blocks)
    write_table(_skipped(source, reasons), out / "skipped.csv")
    write_table(labels.count_by_group(manifest, source.manifest[~is_kept]), out / "counts.csv")
    write_table(manifest, out / "manifest.csv")
    if (work / "images").exists():
        (work / "images").rename(out / "images")
    write_sheets(open_dataset(out), out / "sheets")
    write_description(
        out, len(manifest), synthetic=source.is_synthetic, notes=notes, prepared_from=inputs.key
    )


def _labelled(inputs: PrepareInputs, work: Path) -> tuple[pd.DataFrame, list[str]]:
    """The source's manifest with its labels filled in, and what a report must say about them."""
    source, options = inputs.given.dataset, inputs.options
    scores = pd.DataFrame(np.concatenate([*read_parts(work, "scores")]), columns=labels.SCORES)
    scores = scores.round(4)  # Before the rule, so that the stored scores give the stored labels.
    sex = labels.sex_by_subject(source.manifest, scores["male"])
    manifest = source.manifest.assign(sex=sex)
    manifest["hair"], is_ours = labels.hair_by_image(
        manifest, scores, inputs.predictions, options.hair_threshold
    )
    is_stated = labels.stated(source.manifest, "sex") != ""
    is_guessed = (sex != "") & ~is_stated.groupby(manifest["subject"]).transform("any")
    notes = [_HAIR_NOTE] * bool(is_ours.any()) + [_SEX_NOTE] * bool(is_guessed.any())
    manifest = manifest.assign(**scores.add_prefix("p_"))
    return manifest, list(dict.fromkeys([*source.notes, *notes]))


def _numbered(work: Path, name: str) -> Iterator[tuple[slice, np.ndarray]]:
    end = 0
    for block in read_parts(work, name):
        end += len(block)
        yield slice(end - len(block), end), block


def _masks(work: Path, is_kept: np.ndarray, is_bare: np.ndarray) -> Iterator[np.ndarray]:
    """The masks of the kept images. Ours yield to a label that says there is no hair."""
    blocks = zip(_numbered(work, "masks"), read_parts(work, "mask_is_ours"), strict=True)
    for (rows, masks), is_ours in blocks:
        masks[is_ours & is_bare[rows]] = 0
        yield masks[is_kept[rows]]


def _skipped(source: Dataset, reasons: pd.Series) -> pd.DataFrame:
    images = source.manifest[["path", "subject"]].assign(reason=reasons)[reasons != ""]
    reason = "it is not an image of a known type in a person's folder"
    others = pd.DataFrame(
        {"path": list(source.left_out), "subject": "", "reason": reason}, dtype="str"
    )
    return pd.concat([images, others], ignore_index=True)
