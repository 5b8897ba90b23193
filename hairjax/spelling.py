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
from jaxtyping import Bool, Int

from hairjax.columns import Coded, brief, coded, factorized, text_array
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

# What spreadsheets in any language, R, pandas, databases and people write for no value.
_NO_VALUE = (
    r"#n/?[adv]|#[¡¿]?[\p{L}/0]+[!?]|n/a|n\.a\.?|<na>|\\n|\(blank\)|-+|[?.–—]"
    r"|unknown|missing|not[ _]?(available|known|stated|specified)|unspecified"
)
NO_LABEL = rf"(?i)^({_NO_VALUE}|na|nan|null)$"
# Na, Nan and Null are names. `NA` may be initials, which only a manifest's paths can tell.
_NO_NAME = r"none|undefined|unidentified|unlabell?ed|unknown[ _]?(person|subject|id)"
_NO_SUBJECT = rf"^((?i:{_NO_VALUE}|{_NO_NAME})|nan|NaN|null|NULL|-1(\.0+)?)$"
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
) -> dict[str, Coded]:
    """The columns `subject`, `category`, `group` and `sex`, with "" for no label."""
    source, images = "the labels", len(subject)
    if not images:
        raise HairjaxError("there are no images to audit: give at least two")

    def tidy(name: str, values: Any) -> Coded:
        if values is None:
            return Coded(np.zeros(images, np.int32), text_array([""]))
        if len(values) != images:
            raise HairjaxError(
                f"{name} has {len(values):,} values for {images:,} images: give one for each image"
            )
        return _tidied(name, values, source)

    given = {"subject": subject, "group": group, "sex": sex}
    table = {name: tidy(name, values) for name, values in given.items()}
    people = table["subject"]
    if (is_nameless := people.says("")).any():
        raise HairjaxError(f"row {is_nameless.argmax()} has no subject: give every image one")
    refuse_case_twins(people.labels, "subjects", source)
    table["category"] = tidy(attribute, category)
    for name in ("group", "sex", *["category"] * (attribute in ("sex", "group"))):
        table[name], is_torn = _spread(people, name, table[name], source)
        if is_torn.any():  # Only sex can disagree, and that subject's is then unknown.
            table[name] = coded(table[name].text().mask(is_torn, ""))
    return table


def tidy_column(name: str, values: Any, source: str) -> pd.Series:
    """Spell a column of labels uniformly: `Male` is `M`, `N/A` is "", and `1.0` beside `1` is 1."""
    return _tidied(name, values, source).text()


def _tidied(name: str, values: Any, source: str) -> Coded:
    codes, labels = written = coded(values)
    if pc.any(pc.match_substring_regex(labels, "[^ -~]|^ | $|  ")).as_py():
        labels = _mapped(labels, _as_it_looks)
    if name == "split":
        return _renamed(written, pc.utf8_lower(labels))
    if name == "subject":
        _refuse_lost_subjects(codes, labels, source)
    else:
        labels = pc.if_else(pc.match_substring_regex(labels, NO_LABEL), "", labels)
    if name in _SPELLINGS:
        labels = _mapped(labels, lambda label: _spelt(name, label, source))
    elif name != "subject":
        refuse_case_twins(labels, "groups" if name == "group" else f"{name} labels", source)
    return _renamed(written, _whole_numbers_joined(labels))


def _renamed(column: Coded, labels: pa.Array) -> Coded:
    if labels is column.labels:
        return column
    places, distinct = factorized(labels)
    return Coded(places[column.codes], distinct)


def same_label(cells: Any, label: str) -> Bool[np.ndarray, " rows"]:
    """Which cells say `label`, be it as `1.0` for `1` or as `N/A` for nothing."""
    codes, labels = factorized(cells)
    labels = pa.concat_arrays([labels, text_array([label.strip(), _as_it_looks(label)])])
    labels = pc.replace_substring_regex(labels, _DECIMAL, r"\1")
    if not label.strip():
        labels = pc.replace_substring_regex(labels, NO_LABEL, "")
    return np.asarray(pc.is_in(labels, labels[-2:]))[codes]


def reconcile_subjects(table: pd.DataFrame, source: str) -> None:
    """Fill in `group` and `sex`, which a sheet's merged cells state on one row of a person only."""
    people = coded(table["subject"])
    for name in table.columns.intersection(["group", "sex"]):
        stated = coded(table[name])
        if (filled := _spread(people, name, stated, source)[0]) is not stated:
            table[name] = filled.text()


def of_both_sexes(table: pd.DataFrame) -> tuple[str, ...]:
    """The subjects of a tidy table who are M in some rows and F in others."""
    if "sex" not in table:
        return ()
    subject, sex = text_array(table["subject"]), text_array(table["sex"])
    men, women = (subject.filter(pc.equal(sex, each)).unique() for each in "MF")
    return tuple(men.filter(pc.is_in(men, women)).to_pylist())


def refuse_case_twins(labels: Any, noun: str, source: str) -> None:
    """`Yes` and `yes` would be counted apart, and so would `Ann Lee` and her folder `Ann_Lee`."""
    distinct = text_array(labels).unique()
    plain = pc.replace_substring(distinct, " ", "_") if noun == "subjects" else distinct
    codes, folded = factorized(pc.utf8_lower(plain))
    if len(folded) < len(distinct):
        twins = distinct.filter(codes == np.bincount(codes).argmax())[:2]
        raise HairjaxError(
            f"{source}: the {noun} {' and '.join(map(brief, twins))} differ only in case or "
            "spacing: spell them alike if they are the same, or tell them apart by more"
        )


def refuse_na_among_names(names: pd.Index, images: Int[np.ndarray, " names"] | None = None) -> None:
    """With no paths to go by, `NA` is a person among other initials, or with few images."""
    if "NA" not in names or (images is not None and images[names == "NA"] <= np.median(images)):
        return
    if names.drop("NA").str.fullmatch(r"[A-Z]{2,3}").mean() < 0.5:
        raise HairjaxError(
            "a subject is 'NA', which names no one: fill in who they are or remove them, and spell "
            "the initials NA otherwise"
        )


def name_rows(is_named: Bool[np.ndarray, " rows"]) -> str:
    """A few rows for a message, counted from 1 below the header."""
    rows = np.flatnonzero(is_named) + 1
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"data row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more}"


def _spread(
    people: Coded, name: str, column: Coded, source: str
) -> tuple[Coded, Bool[np.ndarray, " rows"]]:
    """Fill each subject's empty cells, and mark the rows of subjects whose cells disagree."""
    (person, names), (codes, labels), is_stated = people, column, ~column.says("")
    stated, one_code = person[is_stated], np.full(len(names), -1, codes.dtype)
    one_code[stated] = codes[is_stated]
    is_torn = np.zeros(len(names), bool)
    is_torn[stated[codes[is_stated] != one_code[stated]]] = True
    if name == "group" and is_torn.any():
        groups = labels.take(pd.unique(codes[is_stated & (person == is_torn.argmax())]))
        raise HairjaxError(
            f"{source}: the subject {brief(names[is_torn.argmax()])} is in the groups "
            f"{brief(groups[0])} and {brief(groups[1])} ({is_torn.sum():,} such in all): give each "
            "subject one group, and give different people different names"
        )
    one_code[is_torn] = -1
    if (is_filled := ~is_stated & (one_code[person] >= 0)).any():
        column = Coded(np.where(is_filled, one_code[person], codes), labels)
        logger.info(f"{source}: {is_filled.sum():,} row(s) take their subject's {name}")
    return column, is_torn[person]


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
