"""The manifest: one row per image. Its spelling is made uniform and its faults are refused."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from hairjax.columns import brief, factorized, text_array, text_column
from hairjax.data.tables import column_name, read_table
from hairjax.errors import HairjaxError
from hairjax.spelling import name_rows, reconcile_subjects, same_label, tidy_column

REQUIRED = ("path", "subject")
ALIASES = {"gender": "sex"}
_SPELT = ("subject", "sex", "group", "hair", "split")


def read_manifest(path: Path) -> pd.DataFrame:
    return tidy_manifest(read_table(path, REQUIRED, ALIASES), str(path))


def tidy_manifest(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Give `frame` uniform spelling, and refuse what would make a result silently wrong."""
    if frame.empty:
        raise HairjaxError(f"{source} lists no images: add a row for each image")
    frame = frame.reset_index(drop=True)
    frame["path"] = text_column(_uniform_paths(text_array(frame["path"])))
    for name in _SPELT:
        if name in frame:
            frame[name] = tidy_column(name, frame[name], source)
    for name, other in (REQUIRED, REQUIRED[::-1]):
        if (is_empty := frame[name] == "").any():
            raise HairjaxError(
                f"{source}: the row with {other} {brief(frame[other][is_empty.idxmax()])} has no "
                f"{name}: fill it in, or remove the row"
            )
    if "row" in frame:
        frame["row"] = row_numbers(frame["row"], source)
    _refuse_repeated_paths(text_array(frame["path"]), source)
    _refuse_na_for_no_name(frame, source)
    reconcile_subjects(frame, source)
    return frame


def row_numbers(column: pd.Series, source: str) -> Int[np.ndarray, " n"]:
    """A column that indexes a side file, with -1 where it is empty."""
    if column.dtype.kind == "i" and column.min() >= -1:
        return column.to_numpy(np.int64)
    text = text_array(column)
    wrong = text.filter(pc.invert(pc.match_substring_regex(text, r"^((\d{1,15}|-1)([.,]00?)?)?$")))
    if len(wrong):
        raise HairjaxError(
            f"{source}: the column {column.name!r} holds {brief(wrong[0])}: it indexes the side "
            "files, so write plain whole numbers from 0, or rename the column"
        )
    if pc.any(pc.match_substring_regex(text, "[.,]")).as_py():
        text = pc.replace_substring_regex(text, "[.,].*", "")
    return pc.if_else(pc.equal(text, ""), "-1", text).cast(pa.int64()).to_numpy()


def find_column(manifest: pd.DataFrame, name: str, source: str) -> str:
    """The manifest's name for a column that the user typed."""
    for candidate in (name, column_name(name), ALIASES.get(column_name(name))):
        if candidate in manifest:
            return str(candidate)
    raise HairjaxError(
        f"{source} has no column {brief(name)}: choose from {brief(', '.join(manifest), 200)}"
    )


def matching_rows(
    manifest: pd.DataFrame, conditions: Sequence[str], source: str
) -> Bool[np.ndarray, " n"]:
    """`rows_meeting`, refusing a condition that no row meets, since it is probably mistyped."""
    for condition in conditions:
        name, matches = _meeting(manifest, condition, source)
        if not matches.any():
            seen = ", ".join(brief(cell, 30) for cell in text_array(manifest[name]).unique()[:8])
            raise HairjaxError(f"no row of {source} has {brief(condition)}: try one of {seen}")
    if not (keep := rows_meeting(manifest, conditions, source)).any():
        raise HairjaxError(f"no row of {source} meets all of {list(conditions)}: drop a condition")
    return keep


def rows_meeting(
    manifest: pd.DataFrame, conditions: Sequence[str], source: str
) -> Bool[np.ndarray, " n"]:
    """Rows that meet `COLUMN=VALUE` conditions: any of one column's values, on every column."""
    by_column: dict[str, np.ndarray] = {}
    for condition in conditions:
        name, matches = _meeting(manifest, condition, source)
        by_column[name] = by_column.get(name, False) | matches
    return np.logical_and.reduce([np.ones(len(manifest), bool), *by_column.values()])


def _meeting(manifest: pd.DataFrame, condition: str, source: str) -> tuple[str, np.ndarray]:
    typed, equals, value = condition.partition("=")
    if not equals:
        raise HairjaxError(f"{brief(condition)} is not a condition: write COLUMN=VALUE")
    name = find_column(manifest, typed, source)
    if name in _SPELT and name != "subject":
        value = tidy_column(name, [value], f"the condition {brief(condition)}")[0]
    return name, same_label(manifest[name], value)


def _uniform_paths(paths: pa.Array) -> pa.Array:
    """One spelling per file, so that a repeated image shows."""
    if pc.any(pc.match_substring_regex(paths, r"\\|\./|//")).as_py():
        paths = pc.replace_substring(paths, "\\", "/")
        paths = pc.replace_substring_regex(paths, r"([^/])/(\.?/)+", r"\1/")
        paths = pc.replace_substring_regex(paths, r"^(\./)+", "")
    return paths


def _refuse_repeated_paths(paths: pa.Array, source: str) -> None:
    # A sorted table, the usual kind, needs no hash table of its paths.
    if len(paths) == 1 or pc.all(pc.less(paths[:-1], paths[1:])).as_py():
        return
    codes, distinct = factorized(paths)
    if len(distinct) < len(paths):
        repeated = np.flatnonzero(np.bincount(codes) > 1)
        raise HairjaxError(
            f"{source} lists {brief(distinct[repeated[0]], 200)} more than once "
            f"({len(repeated):,} repeated in all), which inflates genuine scores: "
            "keep one row for each image"
        )


def _refuse_na_for_no_name(frame: pd.DataFrame, source: str) -> None:
    """`NA` is R's word for no value, unless its images are filed as one person's."""
    if (is_na := frame["subject"] == "NA").sum() < 2:
        return
    folders = frame["path"].str.replace(r"[^/]*$", "", regex=True)
    own = folders[is_na].unique()
    has_own_folder = len(own) == 1 and (folders == own[0]).sum() == is_na.sum()
    if not (has_own_folder or frame["path"][is_na].str.contains(r"(?:^|[/_-])NA[^A-Za-z]").all()):
        raise HairjaxError(
            f"{source}: the subject is 'NA' in {name_rows(is_na.to_numpy())}, which names no one: "
            "fill in who they are or remove them, and spell the initials NA otherwise"
        )
