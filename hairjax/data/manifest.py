"""The manifest: one row per image. Its spelling is made uniform and its faults are refused."""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from hairjax.data.tables import column_name, read_table, text_array, text_column
from hairjax.data.text import brief
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

REQUIRED = ("path", "subject")
ALIASES = {"gender": "sex"}

_BLANK = dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null", "unknown", "?"], "")
_SPELLINGS = {
    "sex": _BLANK
    | dict.fromkeys(["m", "male", "man"], "M")
    | dict.fromkeys(["f", "female", "woman"], "F")
    | dict.fromkeys(["u", "x", "other", "nonbinary"], ""),
    "hair": _BLANK
    | dict.fromkeys(["cs", "cleanshaven"], "CS")
    | dict.fromkeys(["fh", "facialhair"], "FH")
    | {"neither": ""},
}


def read_manifest(path: Path) -> pd.DataFrame:
    return tidy_manifest(read_table(path, REQUIRED, ALIASES), str(path))


def tidy_manifest(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Give `frame` uniform spelling, and refuse what would make a result silently wrong."""
    if frame.empty:
        raise HairjaxError(f"{source} lists no images: add a row for each image")
    frame = frame.reset_index(drop=True)
    frame["path"] = text_column(_uniform_paths(text_array(frame["path"])))
    for name in ("subject", "sex", "group", "hair", "split"):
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
    _reconcile_subjects(frame, source)
    return frame


def tidy_column(name: str, values: object, source: str) -> pd.Series:
    """Spell one text column of the manifest uniformly: `Male` is `M`, `clean-shaven` is `CS`."""
    codes, labels = _factorized(values)
    if pc.any(pc.match_substring_regex(labels, "[^ -~]|^ | $|  ")).as_py():
        labels = _mapped(labels, _as_it_looks)
    if name in _SPELLINGS:
        labels = _mapped(labels, lambda label: _spelt(name, label, source))
    elif name == "split":
        labels = pc.utf8_lower(labels)
    elif name == "group":
        refuse_case_twins(labels, "groups", source)
    elif name == "subject":
        if twins := _differing_by_case(labels):
            logger.warning(f"{source}: the subjects {twins} count as two people")
        rounded = labels.filter(pc.match_substring_regex(labels, r"^\d([.,]\d+)?E\+\d+$"))
        if len(rounded):
            raise HairjaxError(
                f"{source}: a spreadsheet rounded the subject {brief(rounded[0])}, which may merge "
                "people: format that column as text, and fill it in again"
            )
    return text_column(labels.take(codes))


def refuse_case_twins(labels: object, noun: str, source: str) -> None:
    """`Yes` and `yes` would be counted apart."""
    if twins := _differing_by_case(text_array(labels)):
        raise HairjaxError(
            f"{source} has the {noun} {twins}: spell them alike if they are the same, or tell "
            "them apart by more than case"
        )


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
    """Rows that meet `COLUMN=VALUE` conditions: any of one column's values, on every column."""
    by_column: dict[str, np.ndarray] = {}
    for condition in conditions:
        typed, equals, value = condition.partition("=")
        if not equals:
            raise HairjaxError(f"{brief(condition)} is not a condition: write COLUMN=VALUE")
        name = find_column(manifest, typed, source)
        if name in ("subject", "sex", "group", "hair", "split"):
            value = tidy_column(name, [value], f"the condition {brief(condition)}")[0]
        cells = text_array(manifest[name])
        matches = np.asarray(pc.equal(cells, value.strip()))
        if not matches.any():
            seen = ", ".join(brief(label, 30) for label in cells.unique()[:8])
            raise HairjaxError(f"no row of {source} has {brief(condition)}: try one of {seen}")
        by_column[name] = by_column.get(name, False) | matches
    keep = np.logical_and.reduce([np.ones(len(manifest), bool), *by_column.values()])
    if not keep.any():
        raise HairjaxError(f"no row of {source} meets all of {list(conditions)}: drop a condition")
    return keep


def _factorized(values: object) -> tuple[np.ndarray, pa.Array]:
    encoded = text_array(values).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


def _mapped(labels: pa.Array, function: Callable[[str], str]) -> pa.Array:
    return pa.array([function(label.as_py()) for label in labels], pa.large_string())


def _as_it_looks(label: str) -> str:
    """One spelling for labels that look alike: macOS splits accents, and pasting adds spaces."""
    spaced = " ".join(unicodedata.normalize("NFKC", label).split())
    return re.sub("[\x00-\x1f\u200b\ufeff]", "", spaced).strip()


def _spelt(name: str, label: str, source: str) -> str:
    spelt = _SPELLINGS[name].get(re.sub(r"[\s_\-]", "", label.lower()))
    if spelt is None:
        allowed = "M or F" if name == "sex" else "CS (clean-shaven) or FH (beard and mustache)"
        raise HairjaxError(
            f"{source}: unknown {name} label {brief(label)}: write {allowed}, or leave it empty"
        )
    return spelt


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
    codes, distinct = _factorized(paths)
    if len(distinct) < len(paths):
        repeated = np.flatnonzero(np.bincount(codes) > 1)
        raise HairjaxError(
            f"{source} lists {brief(distinct[repeated[0]], 200)} more than once "
            f"({len(repeated):,} repeated in all), which inflates genuine scores: "
            "keep one row for each image"
        )


def _differing_by_case(labels: pa.Array) -> str:
    """Two labels that differ only in case, quoted for a message, or ""."""
    distinct = labels.unique()
    codes, folded = _factorized(pc.utf8_lower(distinct))
    if len(folded) == len(distinct):
        return ""
    return " and ".join(map(brief, distinct.filter(codes == np.bincount(codes).argmax())[:2]))


def _reconcile_subjects(frame: pd.DataFrame, source: str) -> None:
    """Group and sex belong to a person, and a sheet's merged cells state them on one row only."""
    if "group" not in frame and "sex" not in frame:
        return
    people, names = _factorized(frame["subject"])

    def spread(column: str) -> np.ndarray:
        """Fill each subject's empty cells, and return the subjects whose rows disagree."""
        if column not in frame:
            return np.empty(0, int)
        is_stated = (frame[column] != "").to_numpy()
        codes, labels = _factorized(frame[column])
        stated, one_code = people[is_stated], np.full(len(names), -1, codes.dtype)
        one_code[stated] = codes[is_stated]
        torn = np.unique(stated[codes[is_stated] != one_code[stated]])
        one_code[torn] = -1
        if (is_filled := ~is_stated & (one_code[people] >= 0)).any():
            frame[column] = text_column(labels.take(np.where(is_filled, one_code[people], codes)))
            logger.info(f"{source}: {is_filled.sum():,} row(s) take their subject's {column}")
        return torn

    if len(torn := spread("group")):
        groups = frame["group"][(people == torn[0]) & (frame["group"] != "")].unique()
        raise HairjaxError(
            f"{source}: the subject {brief(names[torn[0]])} is in the groups {brief(groups[0])} "
            f"and {brief(groups[1])} ({len(torn):,} such in all): give each subject one group, "
            "and give different people different names"
        )
    if len(torn := spread("sex")):
        logger.warning(
            f"{source}: {len(torn):,} subject(s), such as {brief(names[torn[0]])}, are M in some "
            "rows and F in others; each image is taken as its row says"
        )
