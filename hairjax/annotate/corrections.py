"""Hair labels that a person has set: taking them from a file, and keeping them on relabelling."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax.annotate import labels
from hairjax.annotate.hair import HairModel
from hairjax.columns import brief, text_column
from hairjax.data import Dataset
from hairjax.data.hair_rule import PAPER_THRESHOLD
from hairjax.data.reviews import PREPARED, REVIEWED, is_reviewed, spelt_out
from hairjax.data.side_files import pack_masks
from hairjax.data.tables import numbers, read_table, write_table
from hairjax.data.user_labels import match_names
from hairjax.errors import HairjaxError
from hairjax.spelling import tidy_column

logger = logging.getLogger(__name__)

_BLOCK = 1024
_OTHER_THRESHOLD_EXPLAINS = 4  # Labels, at the least, before it is believed to have been used.


def read_corrections(path: Path) -> pd.DataFrame:
    """`path`, `hair` and `subject`, which is "" where the file does not say."""
    table = read_table(path, ("path", "hair"))
    if table.empty:
        raise HairjaxError(f"{path} lists no corrections: make some in review.html, and save again")
    table = pd.DataFrame(
        {
            "path": text_column(table["path"]).str.replace("\\", "/"),
            **{n: tidy_column(n, labels.stated(table, n), str(path)) for n in ("hair", "subject")},
        }
    ).drop_duplicates(ignore_index=True)
    if (is_twice := table["path"].duplicated()).any():
        raise HairjaxError(
            f"{path} gives {brief(table['path'][is_twice].iat[0])} two labels: keep one row for it"
        )
    return table


def apply_corrections(dataset: Dataset, path: Path, model: HairModel) -> None:
    """Change a prepared folder's masks and manifest. Doing it again changes nothing more."""
    corrections, manifest = read_corrections(path), with_review_columns(dataset)
    rows = _rows_of(corrections, manifest, path)
    is_new = np.zeros(len(manifest), bool)
    is_new[rows] = manifest["hair"].to_numpy()[rows] != corrections["hair"].to_numpy()
    manifest.loc[rows, "hair"] = corrections["hair"].to_numpy()
    manifest.loc[rows, REVIEWED] = "yes"
    fit_masks(dataset, manifest["hair"], is_reviewed(manifest), model)
    write_table(manifest, dataset.source)
    logger.info(
        f"{path} changes {is_new.sum():,} hair label(s), and confirms {len(rows) - is_new.sum():,}"
    )


def fit_masks(
    dataset: Dataset, hair: pd.Series, is_chosen: Bool[np.ndarray, " images"], model: HairModel
) -> None:
    """In the dataset's own file, clear the chosen masks of CS faces and give FH faces one."""
    if "masks" not in dataset.side_files or not is_chosen.any():
        return
    file = dataset.side_files["masks"]
    is_chosen, has_hair = is_chosen & (file.rows >= 0), dataset.hair_area > 0
    stored = np.lib.format.open_memmap(file.path, mode="r+")
    lacking = np.flatnonzero(is_chosen & (hair == "FH") & ~has_hair)
    for start in range(0, len(lacking), _BLOCK):
        block = lacking[start : start + _BLOCK]
        masks = model.predict(dataset.images(block), every_mask=True).mask
        stored[file.rows[block]] = pack_masks(masks)
    stored[file.rows[is_chosen & (hair == "CS")]] = 0
    stored.flush()


def with_review_columns(dataset: Dataset) -> pd.DataFrame:
    """The manifest, with `hair` and the two columns that tell a correction from prepare's label."""
    manifest = dataset.manifest.assign(hair=labels.stated(dataset.manifest, "hair"))
    if PREPARED not in manifest:
        is_ours = labels.HAIR_NOTE in dataset.notes and has_scores(manifest)
        is_ours &= "hair" in dataset.manifest
        manifest[PREPARED] = spelt_out(_as_labelled(manifest) if is_ours else manifest["hair"])
    manifest[REVIEWED] = labels.stated(manifest, REVIEWED)
    return manifest


def has_scores(manifest: pd.DataFrame) -> bool:
    """Whether `prepare` wrote this table."""
    return all(f"p_{name}" in manifest for name in labels.SCORES)


def stored_scores(manifest: pd.DataFrame) -> pd.DataFrame:
    absent = pd.Series(np.nan, manifest.index)
    columns = {name: manifest.get(f"p_{name}", absent) for name in labels.SCORES}
    return pd.DataFrame({name: numbers(cells, "the manifest") for name, cells in columns.items()})


def _as_labelled(manifest: pd.DataFrame) -> pd.Series:
    """What hairjax 0.1 gave each face before any edit. It stored its scores but no threshold."""
    scores, hair = stored_scores(manifest), manifest["hair"]
    # It labelled no woman, and a man whom it took for one has no label on any image.
    people = manifest["subject"]
    was_woman = (hair == "").groupby(people).transform("all") & (
        labels.sex_by_subject(manifest[["subject"]], scores["male"]) == "F"
    )
    is_passed_over = (hair == "") & (was_woman | (labels.stated(manifest, "sex") == "F"))
    scores, stated = scores[~is_passed_over], hair[~is_passed_over].to_numpy(str)

    def misfit(threshold: float) -> int:
        edits = np.count_nonzero(labels.by_rule(scores, threshold) != stated)
        return int(edits + _OTHER_THRESHOLD_EXPLAINS * (threshold != PAPER_THRESHOLD))

    threshold = min([PAPER_THRESHOLD, *(percent / 100 for percent in range(1, 100))], key=misfit)
    prepared = hair.copy()
    prepared[~is_passed_over] = labels.by_rule(scores, threshold)
    return prepared


def _rows_of(
    corrections: pd.DataFrame, manifest: pd.DataFrame, path: Path
) -> Int[np.ndarray, " n"]:
    rows = pd.Index(manifest["path"]).get_indexer(corrections["path"])
    if (rows < 0).any():  # They were made on another preparation of these images.
        matches = match_names(corrections["path"], manifest, path)
        rows[matches[matches >= 0]] = np.flatnonzero(matches >= 0)
    subjects = corrections["subject"].to_numpy()
    is_other = (subjects != "") & (subjects != manifest["subject"].to_numpy()[rows])
    if (is_foreign := (rows < 0) | is_other).any():
        raise HairjaxError(
            f"{path} names {is_foreign.sum():,} image(s) that the dataset lacks or gives another "
            f"subject, such as {brief(corrections['path'][is_foreign].iat[0], 200)}: give the "
            "dataset that it was saved from, or remove those rows"
        )
    return rows
