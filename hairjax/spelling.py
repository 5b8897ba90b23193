"""One spelling for each label, and one sex and group for each person.

A manifest and the columns that a program hands to `scoring` both pass through here, so that they
give the same result. `source` names the table in a message.
"""

import logging
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from hairjax.columns import brief, factorized, text_array, text_column
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

# What spreadsheets in any language, R, pandas, databases and people write for no value.
_NO_VALUE = (
    r"#n/?[adv]|#[¡¿]?[\p{L}/0]+[!?]|n/a|n\.a\.?|<na>|\\n|\(blank\)|-+|[?.–—]"
    r"|unknown|missing|not[ _]?(available|known|stated|specified)|unspecified"
)
NO_LABEL = rf"(?i)^({_NO_VALUE}|na|nan|null)$"
# Na, Nan and Null are names. `NA` may be initials, which only a manifest's paths can tell.
_NO_SUBJECT = rf"^((?i:{_NO_VALUE})|nan|NaN|null|NULL|None|-1(\.0+)?)$"
_DECIMAL = r"^(-?\d+)(?:[.,]0{1,2}|\.0+)$"
_SPELLINGS = {
    "sex": dict.fromkeys(["m", "male", "man"], "M")
    | dict.fromkeys(["f", "female", "woman"], "F")
    | dict.fromkeys(["", "u", "x", "other", "nonbinary"], ""),
    "hair": dict.fromkeys(["cs", "cleanshaven"], "CS")
    | dict.fromkeys(["fh", "facialhair"], "FH")
    | dict.fromkeys(["", "neither"], ""),
}


def tidy_labels(
    subject: Any, category: Any, group: Any = None, sex: Any = None, attribute: str = "hair"
) -> pd.DataFrame:
    """The text columns `subject`, `category`, `group` and `sex`, with "" for no label."""
    source, images = "the labels", len(subject)
    if not images:
        raise HairjaxError("there are no images to audit: give at least two")

    def tidy(name: str, values: Any) -> pd.Series:
        if values is None:
            return text_column(pa.nulls(images))
        if len(values) != images:
            raise HairjaxError(
                f"{name} has {len(values):,} values for {images:,} images: give one for each image"
            )
        return tidy_column(name, values, source)

    given = {"subject": subject, "group": group, "sex": sex}
    table = pd.DataFrame({name: tidy(name, values) for name, values in given.items()})
    if (is_nameless := table["subject"] == "").any():
        raise HairjaxError(f"row {is_nameless.idxmax()} has no subject: give every image one")
    refuse_case_twins(text_array(table["subject"]), "subjects", source)
    reconcile_subjects(table, source)
    table["category"] = tidy(attribute, category)
    if attribute in ("sex", "group"):
        _spread(table, "category", source)
    return table


def tidy_column(name: str, values: Any, source: str) -> pd.Series:
    """Spell a column of labels uniformly: `Male` is `M`, `N/A` is "", and `1.0` beside `1` is 1."""
    codes, labels = factorized(_as_text(values))
    if pc.any(pc.match_substring_regex(labels, "[^ -~]|^ | $|  ")).as_py():
        labels = _mapped(labels, _as_it_looks)
    if name == "split":
        return text_column(pc.utf8_lower(labels).take(codes))
    if name == "subject":
        _refuse_lost_subjects(codes, labels, source)
    else:
        labels = pc.if_else(pc.match_substring_regex(labels, NO_LABEL), "", labels)
    if name in _SPELLINGS:
        labels = _mapped(labels, lambda label: _spelt(name, label, source))
    elif name != "subject":
        refuse_case_twins(labels, "groups" if name == "group" else f"{name} labels", source)
    return text_column(_whole_numbers_joined(labels).take(codes))


def same_label(cells: Any, label: str) -> Bool[np.ndarray, " rows"]:
    """Which cells say `label`, be it as `1.0` for `1` or as `N/A` for nothing."""
    codes, labels = factorized(cells)
    labels = pa.concat_arrays([labels, text_array([label.strip(), _as_it_looks(label)])])
    labels = pc.replace_substring_regex(labels, _DECIMAL, r"\1")
    if not label.strip():
        labels = pc.replace_substring_regex(labels, NO_LABEL, "")
    return np.asarray(pc.is_in(labels, labels[-2:]))[codes]


def reconcile_subjects(table: pd.DataFrame, source: str) -> pd.Series:
    """Fill in `group` and `sex`, which a sheet's merged cells state on one row of a person only.

    Returns the subjects who are M in some rows and F in others. Those rows stay as they are.
    """
    if (is_torn := _spread(table, "group", source)).any():
        torn = table["subject"][is_torn].unique()
        groups = table["group"][(table["subject"] == torn[0]) & (table["group"] != "")].unique()
        raise HairjaxError(
            f"{source}: the subject {brief(torn[0])} is in the groups {brief(groups[0])} "
            f"and {brief(groups[1])} ({len(torn):,} such in all): give each subject one group, "
            "and give different people different names"
        )
    return table["subject"][_spread(table, "sex", source)].drop_duplicates()


def name_rows(is_named: Bool[np.ndarray, " rows"]) -> str:
    """A few rows for a message, counted from 1 below the header."""
    rows = np.flatnonzero(is_named) + 1
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"data row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more}"


def _spread(table: pd.DataFrame, column: str, source: str) -> Bool[np.ndarray, " rows"]:
    """Fill each subject's empty cells, and mark the rows of subjects whose cells disagree."""
    if column not in table or not (is_stated := (table[column] != "").to_numpy()).any():
        return np.zeros(len(table), bool)
    (people, names), (codes, labels) = factorized(table["subject"]), factorized(table[column])
    stated, one_code = people[is_stated], np.full(len(names), -1, codes.dtype)
    one_code[stated] = codes[is_stated]
    is_torn = np.zeros(len(names), bool)
    is_torn[stated[codes[is_stated] != one_code[stated]]] = True
    one_code[is_torn] = -1
    if (is_filled := ~is_stated & (one_code[people] >= 0)).any():
        table[column] = text_column(labels.take(np.where(is_filled, one_code[people], codes)))
        logger.info(f"{source}: {is_filled.sum():,} row(s) take their subject's {column}")
    return is_torn[people]


def _as_text(values: Any) -> pa.Array:
    """A program's column may mix numbers, text, None and NaN, which Arrow does not take."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return text_array(values)
    column = pd.Series(values if isinstance(values, list | pd.Series) else np.asarray(values))
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind in "iu":
        return text_array(column)
    codes, distinct = pd.factorize(column)
    texts = [re.sub(r"^(-?\d+)\.0$", r"\1", text) for text in pd.Index(distinct).astype(str)]
    return text_array([*texts, ""]).take(codes % (len(texts) + 1))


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


def _whole_numbers_joined(labels: pa.Array) -> pa.Array:
    """pandas writes 1.0 in a column with a gap and 1 in one without, and tables get stacked."""
    if not pc.any(pc.match_substring_regex(labels, _DECIMAL)).as_py():
        return labels
    whole = pc.replace_substring_regex(labels, _DECIMAL, r"\1")
    return labels if len(whole.unique()) == len(labels.unique()) else whole


def _refuse_lost_subjects(codes: np.ndarray, labels: pa.Array, source: str) -> None:
    """A word that stands where names were lost would merge all those people into one."""
    if (is_lost := np.asarray(pc.match_substring_regex(labels, _NO_SUBJECT))).any():
        raise HairjaxError(
            f"{source}: the subject is {brief(labels[is_lost.argmax()])} in "
            f"{name_rows(is_lost[codes])}, which names no one: fill in who they are, or remove them"
        )
    rounded = labels.filter(pc.match_substring_regex(labels, r"^\d([.,]\d+)?[Ee]\+\d+$"))
    if len(rounded):
        raise HairjaxError(
            f"{source}: a spreadsheet rounded the subject {brief(rounded[0])}, which may merge "
            "people: format that column as text, and fill it in again"
        )


def refuse_case_twins(labels: pa.Array, noun: str, source: str) -> None:
    """`Yes` and `yes` would be counted apart."""
    distinct = text_array(labels).unique()
    codes, folded = factorized(pc.utf8_lower(distinct))
    if len(folded) < len(distinct):
        twins = distinct.filter(codes == np.bincount(codes).argmax())[:2]
        raise HairjaxError(
            f"{source}: the {noun} {' and '.join(map(brief, twins))} differ only in case: spell "
            "them alike if they are the same, or tell them apart by more"
        )
