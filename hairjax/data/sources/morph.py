"""MORPH: subject, sex and age from the file names, and race from its metadata table."""

import re
from pathlib import Path

import pandas as pd

from hairjax.columns import brief, text_column
from hairjax.data.decoding import IMAGE_SUFFIXES
from hairjax.data.sources.folders import list_folder, walk
from hairjax.data.sources.listing import Listing, majority_by_subject
from hairjax.data.tables import has_columns, read_table
from hairjax.errors import HairjaxError
from hairjax.spelling import NO_LABEL

NAME = r"(?i)(?:^|/)(?P<subject>\d+)_(?P<picture>\d+)(?P<sex>[MF])(?P<age>\d+)\.\w+$"
COLUMNS = ("id_num", "race")
# The start of a group's name, which ends in the sex: AAM and CM are the paper's.
_RACES = {"b": "AA", "w": "C", "a": "A", "h": "H", "i": "I", "o": "O", "u": "", "": ""}
_RACES |= {"black": "AA", "white": "C", "asian": "A", "hispanic": "H", "indian": "I"}
_RACES |= {"other": "O"}


def has_morph_names(folder: Path) -> bool:
    """Whether the images at the top of `folder`, or else in its first folder, are named so."""
    images, folders, _ = list_folder(folder)
    if not images and folders:
        images = list_folder(folder / folders[0])[0]
    return 2 * sum(bool(re.search(NAME, name)) for name in images) > len(images)


def find_metadata(folder: Path) -> Path | None:
    """The metadata table in `folder`, or one named for MORPH in the folder above."""
    tables = [folder / name for name in list_folder(folder)[2] if name.lower().endswith(".csv")]
    above = sorted(folder.resolve().parent.glob("[Mm][Oo][Rr][Pp][Hh]*.[Cc][Ss][Vv]"))
    for candidates in (tables, above):
        found = [table for table in candidates if has_columns(table, COLUMNS)]
        if len(found) > 1:
            raise HairjaxError(
                f"both {found[0]} and {found[1].name} look like MORPH's metadata: "
                "give the one to use as the source"
            )
        if found:
            return found[0]
    return None


def list_morph(folder: Path, metadata: Path | None) -> Listing:
    """A row for each image under `folder`, at any depth."""
    files = text_column([name for name in walk(folder) if not name.endswith((".csv", ".pts"))])
    parts = files.str.extract(NAME)
    is_listed = files.str.lower().str.endswith(IMAGE_SUFFIXES) & parts["subject"].notna()
    if not is_listed.any():
        raise HairjaxError(
            f"{folder} holds no image named like 123456_01M25.JPG: put MORPH's images under it"
        )
    paths, parts = files[is_listed], parts[is_listed]
    if (is_copy := parts.duplicated()).any():
        raise HairjaxError(
            f"{folder} holds {brief(Path(paths[is_copy].iloc[0]).stem)} twice, which inflates "
            "genuine scores: give the folder that holds one copy of the images"
        )
    rows = pd.DataFrame({"path": paths, "subject": parts["subject"], "age": parts["age"]})
    rows["sex"] = majority_by_subject(
        rows["subject"], parts["sex"].str.upper(), f"{folder}: the sex"
    )
    notes: tuple[str, ...] = ()
    if metadata is None:
        notes = ("There are no groups, as no table with id_num and race lies beside the images.",)
    else:
        race = _races(metadata, rows["subject"])
        rows["group"] = (race + rows["sex"]).where((race != "") & (rows["sex"] != ""), "")
        if unknown := (rows["group"] == "").sum():
            notes = (f"{unknown:,} image(s) have no group: their race or sex is not known.",)
    return Listing(rows, folder, notes=notes, left_out=tuple(files[~is_listed]))


def _races(metadata: Path, subjects: pd.Series) -> pd.Series:
    table = read_table(metadata, COLUMNS)
    stated = text_column(table["race"])
    race = stated.str.lower().str.replace(NO_LABEL, "", regex=True).map(_RACES)
    if race.isna().any():
        raise HairjaxError(
            f"{metadata}: unknown race {brief(stated[race.isna()].iloc[0])}: "
            "write B, W, A, H, I, O or U"
        )
    numbers = text_column(table["id_num"]).str.replace(r"[.,]00?$", "", regex=True)
    if not (is_number := numbers.str.fullmatch(r"\d+")).all():
        raise HairjaxError(
            f"{metadata}: id_num holds {brief(numbers[~is_number].iloc[0])}: write digits only"
        )
    # File names pad the number with zeros, and the table does not.
    numbers = numbers.str.lstrip("0")
    race = majority_by_subject(numbers, race, f"{metadata}: the race").set_axis(numbers)
    found = subjects.str.lstrip("0").map(race[~race.index.duplicated()])
    if found.isna().all():
        raise HairjaxError(f"{metadata} names none of the images' subjects: use their own table")
    return found.fillna("").astype("str")
