"""The last step of `prepare`: from the saved parts to a dataset folder."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hairjax.annotate import labels
from hairjax.annotate.corrections import fit_masks
from hairjax.annotate.inputs import PrepareInputs
from hairjax.annotate.parts import read_parts, write_rows
from hairjax.annotate.review import PAGE, write_review
from hairjax.annotate.sheets import write_sheets
from hairjax.data import Dataset, open_dataset
from hairjax.data.copies import SAME_PHOTO, first_showings
from hairjax.data.hair_rule import shows_hair
from hairjax.data.layout import write_description, write_pairs
from hairjax.data.reviews import PREPARED, REVIEWED, is_review_note, is_reviewed, spelt_out
from hairjax.data.skipped import SKIPPED
from hairjax.data.tables import read_own_table, write_table

COUNTS = "counts.csv"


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
            **_same_photos(source, is_kept),
        )
    hair, threshold = manifest["hair"], inputs.options.hair_threshold
    is_seen = shows_hair(manifest["p_no_beard"], manifest["p_no_mustache"], threshold)
    is_bare = ((hair != "FH") & ((hair == "CS") | (manifest["sex"] == "F") | ~is_seen)).to_numpy()
    manifest = manifest[is_kept].assign(row=np.arange(is_kept.sum()))
    write_rows(out / "masks.npy", len(manifest), _masks(work, is_kept, is_bare))
    blocks = (block[is_kept[rows]] for rows, block in _numbered(work, "landmarks"))
    write_rows(out / "landmarks.npy", len(manifest), blocks)
    write_table(_skipped(source, reasons), out / SKIPPED)
    write_table(labels.count_by_group(manifest, source.manifest[~is_kept]), out / COUNTS)
    write_table(manifest, out / "manifest.csv")
    if (work / "images").exists():
        shutil.rmtree(out / "images", ignore_errors=True)
        (work / "images").rename(out / "images")
    dataset = open_dataset(out)
    if inputs.earlier is not None:  # The masks that came with the source were for its labels.
        is_changed = (spelt_out(hair) != inputs.earlier[PREPARED]).to_numpy(copy=True)
        is_changed[[*inputs.given.mask_files]] = False
        fit_masks(dataset, dataset.manifest["hair"], is_changed[is_kept], inputs.hair_model)
    fields: dict[str, Any] = {"prepared_from": inputs.key, "hair_threshold": threshold}
    if source.pairs is not None:
        pairs = source.pairs.among(np.flatnonzero(is_kept), len(source))
        fields |= write_pairs(out, pairs)
        if lost := len(source.pairs) - len(pairs):
            notes.append(f"{lost:,} listed pair(s) are left out, as an image could not be used.")
    write_views(open_dataset(out), threshold)
    write_description(out, len(manifest), synthetic=source.is_synthetic, notes=notes, **fields)


def write_views(dataset: Dataset, threshold: float) -> None:
    """The sheets and the review page, for the labels as they now are."""
    write_sheets(dataset, dataset.root / "sheets")
    write_review(dataset, dataset.root / PAGE, threshold)


def recount(dataset: Dataset) -> None:
    """Bring `counts.csv` up to date with the manifest, which does not know what was skipped."""
    counts = labels.count_by_group(dataset.manifest, dataset.manifest[:0]).set_index("group")
    stored = read_own_table(dataset.root / COUNTS).set_index("group")["skipped"].astype(int)
    counts = counts.drop(columns="skipped").join(stored, how="outer").fillna(0).astype(int)
    write_table(counts.reset_index(), dataset.root / COUNTS)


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
    manifest = manifest.assign(**scores.add_prefix("p_"))
    manifest = manifest.assign(**{PREPARED: spelt_out(manifest["hair"]), REVIEWED: ""})
    if (earlier := inputs.earlier) is not None:
        is_set = is_reviewed(earlier)
        manifest.loc[is_set, [*earlier]] = earlier[is_set]
    # The count of corrections is taken afresh whenever a dataset is opened.
    notes = [note for note in source.notes if not is_review_note(note)]
    notes += [labels.HAIR_NOTE] * bool(is_ours.any()) + [labels.SEX_NOTE] * bool(is_guessed.any())
    return manifest, list(dict.fromkeys(notes))


def _same_photos(source: Dataset, is_kept: np.ndarray) -> dict[str, pd.Series]:
    """A column that names the first of each set of copies on all their rows, if there are any."""
    first, _ = first_showings(source)
    is_copied = np.bincount(first, is_kept)[first] > 1
    paths = source.manifest["path"].take(first).reset_index(drop=True)
    return {SAME_PHOTO: paths.where(is_copied, "")} if is_copied.any() else {}


def _numbered(work: Path, name: str) -> Iterator[tuple[slice, np.ndarray]]:
    end = 0
    for block in read_parts(work, name):
        end += len(block)
        yield slice(end - len(block), end), block


def _masks(work: Path, is_kept: np.ndarray, is_bare: np.ndarray) -> Iterator[np.ndarray]:
    """The masks of the kept images. Ours are empty where neither label nor scores show hair."""
    blocks = zip(_numbered(work, "masks"), read_parts(work, "mask_is_ours"), strict=True)
    for (rows, masks), is_ours in blocks:
        masks[is_ours & is_bare[rows]] = 0
        yield masks[is_kept[rows]]


def _skipped(source: Dataset, reasons: pd.Series) -> pd.DataFrame:
    images = source.manifest.assign(reason=reasons)[reasons != ""]
    reason = "it is not an image of a known type in a person's folder"
    others = pd.DataFrame(
        {"path": list(source.left_out), "subject": "", "reason": reason}, dtype="str"
    )
    return pd.concat([others[:0], images.astype("str"), others], ignore_index=True)
