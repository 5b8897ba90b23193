"""CelebA: its identity, attribute and partition lists."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hairjax.columns import brief, text_column
from hairjax.data.decoding import IMAGE_SUFFIXES
from hairjax.data.hair_rule import hair_labels
from hairjax.data.sources.listing import Listing, majority_by_subject
from hairjax.data.tables import column_name
from hairjax.data.text import read_lines
from hairjax.errors import HairjaxError

IDENTITIES, ATTRIBUTES, PARTITIONS = "identity_CelebA", "list_attr_celeba", "list_eval_partition"
NEEDED = ("male", "no_beard", "mustache", "5_o_clock_shadow")
NOTE = "Sex and hair come from CelebA's own attributes, whose facial-hair labels are often wrong."
_ENDS = (".txt", ".csv")
_SPLITS = {"0": "train", "1": "validation", "2": "test"}
_IMAGE_FOLDERS = (
    "img_align_celeba",
    "img_align_celeba/img_align_celeba",
    "Img/img_align_celeba",
    "img_celeba",
    "Img/img_celeba",
    "images",
    ".",
)


def find_list(folder: Path, name: str) -> Path | None:
    places = (folder / sub / f"{name}{end}" for sub in ("", "Anno", "Eval") for end in _ENDS)
    return next((place for place in places if place.exists()), None)


def list_celeba(folder: Path) -> Listing:
    """A row for each line of the identity list, with every attribute as a column of 1 and -1."""
    identities = find_list(folder, IDENTITIES)
    if identities is None:
        raise HairjaxError(
            f"{folder} has no {IDENTITIES}.txt, which alone names the subjects: get that list from "
            "CelebA's makers and put it there, or write a manifest.csv with path and subject"
        )
    rows = _read_list(identities, ["subject"])
    notes: tuple[str, ...] = ()
    if partitions := find_list(folder, PARTITIONS):
        rows = rows.join(_read_list(partitions, ["split"]).replace(_SPLITS))
    if attributes := find_list(folder, ATTRIBUTES):
        rows = rows.join(_read_list(attributes)).fillna("")
        rows, notes = with_sex_and_hair(rows, str(attributes)), (NOTE,)
    places = (sub for sub in _IMAGE_FOLDERS if (folder / sub / rows.index[0]).exists())
    rows.insert(0, "path", f"{next(places, _IMAGE_FOLDERS[0])}/" + rows.index)
    return Listing(rows, folder, notes=notes)


def with_sex_and_hair(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Add `sex`, by majority per subject, and men's `hair`, by the paper's rule."""
    flags = rows[list(NEEDED)].apply(lambda cells: cells.map({"1": 1, "-1": 0, "": np.nan}))
    if (is_wrong := flags.isna() & (rows[list(NEEDED)] != "")).any(axis=None):
        name = is_wrong.any().idxmax()
        raise HairjaxError(
            f"{source}: {name} holds {brief(rows[name][is_wrong[name]].iloc[0])}: write 1 or -1"
        )
    stated = flags["male"].map({1: "M", 0: "F"}).fillna("")
    sex = majority_by_subject(rows["subject"], stated, f"{source}: the attribute Male")
    hair = hair_labels(flags["no_beard"], 1 - flags["mustache"], flags["5_o_clock_shadow"])
    return rows.assign(sex=sex, hair=np.where(sex == "M", hair, ""))


def _read_list(path: Path, names: Sequence[str] = ()) -> pd.DataFrame:
    """Lines of a file name and its values, by file name. Without `names`, a header gives them."""
    lines = read_lines(path)
    ends = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
    is_row = re.compile(rf'"?[^\s,;"]+({ends})\b', re.IGNORECASE).match
    start = next((index for index, (_, line) in enumerate(lines) if is_row(line)), len(lines))
    if not names:
        header = _fields([line for _, line in lines[:start]]).to_pylist()
        headers = [[column_name(name) for name in fields] for fields in header]
        names = next((fields for fields in headers if set(NEEDED) <= set(fields)), [])
    cells = _fields([line for _, line in lines[start:]])
    counts = pc.list_value_length(cells).to_numpy()
    if not names or not len(counts):
        raise HairjaxError(f"{path} is not one of CelebA's lists: restore it as it was downloaded")
    if len(names) > 1 and len(names) == counts[0] and names[0] in ("image_id", "image", "file"):
        names = names[1:]  # The CSV copies name the file column, and the original does not.
    if (is_wrong := counts != len(names) + 1).any():
        raise HairjaxError(
            f"{path}, line {lines[start + is_wrong.argmax()][0]}: write a file name and "
            f"{len(names)} value(s)"
        )
    columns = [text_column(pc.list_element(cells, index)) for index in range(len(names) + 1)]
    if (is_repeated := columns[0].duplicated()).any():
        raise HairjaxError(
            f"{path} lists {brief(columns[0][is_repeated].iloc[0])} twice: keep one line for it"
        )
    return pd.DataFrame(dict(zip(names, columns[1:], strict=True))).set_axis(pd.Index(columns[0]))


def _fields(lines: list[str]) -> pa.ListArray:
    spaced = pa.array([re.sub('[,;"]', " ", line).strip() for line in lines], pa.large_string())
    return pc.utf8_split_whitespace(spaced)
