"""What each column of a score table holds, going by its header and its first rows."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from hairjax.columns import brief, factorized, text_column
from hairjax.data.decoding import IMAGE_SUFFIXES
from hairjax.data.tables import column_name
from hairjax.errors import HairjaxError

_SIDES = (
    (r"(.*?)_?1", "{}2 {}_2"),
    (r"(?:(.*)_)?a", "{}_b"),
    (r"(?:(.*)_)?(?:probe|query|left|first)", "{}_*"),
    (r"(?:probe|query|left|first)_(.*)", "*_{}"),
    (r"(.*)", "other_{}"),
)
_SECOND = (
    "reference",
    "ref",
    "gallery",
    "enrolled",
    "enrol",
    "enroll",
    "target",
    "right",
    "second",
)

# A manifest's columns, and the other names that tables give them. `att` and `g` are BFW's.
_STEMS = {
    "path": (
        *("", "p", "img", "image", "file", "filename", "photo", "face", "sample", "template"),
        *("image_path", "img_path", "image_name", "img_name", "image_id", "img_id", "template_id"),
    ),
    "subject": ("subject_id", "identity", "person", "person_id"),
    "sex": ("gender", "g"),
    "group": ("att",),
    "hair": (),
}
_IMAGE_OR_SUBJECT = ("id", "name")
_LABELS = (
    *("label", "genuine", "is_genuine", "same", "is_same", "issame", "same_person", "mated"),
    *("is_mated", "ground_truth", "truth", "y_true", "target", "type", "pair_type", "class"),
)
_PAIR_TYPES, _PAIR_TYPE = ("hair", "pair", "pair_type", "type"), r"(?i)(cs|fh)\W+(cs|fh)"
_MAYBE_DECISIONS = ("match", "is_match")
_IS_GENUINE = dict.fromkeys(
    ["1", "true", "yes", "y", "genuine", "same", "mated", "match", "positive", "target"], True
) | dict.fromkeys(
    [
        *("0", "-1", "false", "no", "n", "impostor", "imposter", "different", "diff", "nonmated"),
        *("nonmatch", "nomatch", "mismatch", "negative", "nontarget"),
    ],
    False,
)
_SCORE_WORDS = r"(?:^|_)(?:scores?|similarity|sim|distance|dist|cosine|cos)(?:$|_|\d)"
_COUNTERS = r"(?:.*_)?(?:fold|index|idx|id|row|pair|no|number)|unnamed.*"
# Loose, so that a column with thousands separators or % is refused, and not overlooked.
_NUMBER = r"[-+−]?[\d.,' \xa0]+(?:[eE][-+]?\d+)?%?"

LIKELY = (
    *_LABELS,
    *("score", "similarity", "distance", "dist", "group"),
    *(
        f"{stem}{side}"
        for name in ("path", "subject")
        for stem in (name, *filter(None, _STEMS[name]), *_IMAGE_OR_SUBJECT)
        for side in ("1", "_1", "_a")
    ),
    "probe",
)
"""Names that tell the header from a title above it."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """The columns of a score table.

    Attributes:
        sides: for each column of a manifest, the two that give it for the two images of a pair.
            They are one and the same where the table gives it for the pair as a whole.
        label: the one that says whether a pair is genuine.
        scores: each matcher's, and the matcher's name.
        passed_over: others that hold numbers.
        has_pair_type: whether the column of `hair` gives both sides, as in CS-FH.
    """

    sides: dict[str, tuple[str, str]]
    label: str | None
    scores: dict[str, str]
    passed_over: tuple[str, ...]
    has_pair_type: bool

    def cells(self, rows: pd.DataFrame, name: str, side: int) -> pd.Series:
        """What the rows say of their first or of their second images."""
        cells = text_column(rows[self.sides[name][side]])
        if name == "hair" and self.has_pair_type:
            return cells.str.replace((r"\W.*", r".*\W")[side], "", regex=True)
        return cells

    def is_of_the_pair(self, name: str) -> bool:
        return name in self.sides and len(set(self.sides[name])) == 1


def find_layout(
    head: pd.DataFrame,
    spelt: Sequence[str],
    source: str,
    score_columns: Sequence[str],
    also: Sequence[str],
    has_dataset: bool,
) -> Layout:
    """`spelt` is the header as the user wrote it, and `also` names more labels to look for."""
    head = pd.DataFrame({name: text_column(cells) for name, cells in head.items()})
    chosen = [column_name(name) for name in score_columns]
    if missing := [name for name in chosen if name not in head]:
        raise HairjaxError(
            f"{source} has no column {brief(missing[0])}: choose --score-column from "
            f"{brief(', '.join(spelt), 200)}"
        )
    paired = _paired([name for name in head if name not in chosen])
    sides = {}
    for name in dict.fromkeys([*_STEMS, *also]):
        stems = (name, *_STEMS.get(name, ()))
        if found := [paired[stem] for stem in stems if stem in paired]:
            sides[name] = found[0]
        elif name not in ("path", "subject"):
            whole = [stem for stem in stems if stem in head and stem not in chosen]
            if whole:
                sides[name] = whole[0], whole[0]
    typed = [n for n in _PAIR_TYPES if n in head and head[n].str.fullmatch(_PAIR_TYPE).any()]
    has_pair_type = bool(typed) and len(set(sides.get("hair", ()))) < 2
    if has_pair_type:
        sides["hair"] = typed[0], typed[0]
    label = _label_column(head, [name for name in _LABELS if name not in chosen], sides)
    for two in (paired[stem] for stem in _IMAGE_OR_SUBJECT if stem in paired):
        is_subject = "path" in sides or (not has_dataset and _are_subjects(head, two, label))
        sides.setdefault("subject" if is_subject else "path", two)
    if not (label or "path" in sides or "subject" in sides):
        label = _label_column(head, _MAYBE_DECISIONS, sides)
        if not label:
            raise HairjaxError(
                f"{source} does not say which pairs are genuine (its header reads "
                f"{brief(', '.join(spelt), 120)}): give it the columns path1 and path2, subject1 "
                "and subject2, or label (1 for genuine, 0 for impostor)"
            )
    taken = {label, *(column for two in sides.values() for column in two)}
    numeric = [name for name in head if name not in taken and _holds_numbers(name, head[name])]
    scores = list(dict.fromkeys(chosen)) or _score_columns(head, numeric, taken)
    if not scores:
        raise HairjaxError(
            f"{source} has no column that looks like scores (its header reads "
            f"{brief(', '.join(spelt), 120)}): name one with --score-column"
        )
    for name in scores:
        _refuse_thousands(head[name], source)
    as_spelt = {column_name(name): name.strip() for name in spelt}
    others = () if chosen else tuple(as_spelt[name] for name in numeric if name not in scores)
    return Layout(sides, label, {name: as_spelt[name] for name in scores}, others, has_pair_type)


def are_genuine(labels: pd.Series, source: str) -> Bool[np.ndarray, " rows"]:
    codes, distinct = factorized(labels)
    meanings = [_meaning(label) for label in distinct.to_pylist()]
    if None in meanings:
        raise HairjaxError(
            f"{source}: the column {labels.name!r} holds {brief(distinct[meanings.index(None)])}: "
            "write 1 or genuine, and 0 or impostor"
        )
    return np.array(meanings, bool)[codes]


def _meaning(label: str) -> bool | None:
    return _IS_GENUINE.get(re.sub(r"[.,]0+$|[\s_]|(?<=\w)-", "", label.lower()))


def _paired(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Columns that come in twos, such as img_1 and img_2, by what their names share."""
    found: dict[str, tuple[str, str]] = {}
    for name in names:
        for pattern, partners in _SIDES:
            if match := re.fullmatch(pattern, name):
                stem = match[1] or ""
                others = (p.replace("*", word) for p in partners.split() for word in _SECOND)
                others = (other.format(stem).strip("_") for other in others)
                if other := next((other for other in others if other in names), None):
                    found.setdefault(stem, (name, other))
    return found


def _label_column(
    head: pd.DataFrame, names: Sequence[str], sides: dict[str, tuple[str, str]]
) -> str | None:
    """Most rows must read as labels, so that a slip in one is refused later and not passed over."""
    taken = {column for two in sides.values() for column in two}
    for name in names:
        if name in head and name not in taken and head[name].map(_meaning).notna().mean() > 0.5:
            return name
    return None


def _are_subjects(head: pd.DataFrame, two: tuple[str, str], label: str | None) -> bool:
    """Bare ids are those of people only where the labels bear that out."""
    one, other = (head[name] for name in two)
    if label is None or one.str.lower().str.endswith(IMAGE_SUFFIXES).any():
        return False
    is_genuine = head[label].map(_meaning).eq(True)
    return bool((one == other)[is_genuine].mean() > 0.9)


def _holds_numbers(name: str, cells: pd.Series) -> bool:
    with_digits = cells[cells.str.contains(r"\d")]
    return not re.fullmatch(_COUNTERS, name) and with_digits.str.fullmatch(_NUMBER).mean() > 0.5


def _refuse_thousands(cells: pd.Series, source: str) -> None:
    """Beside 987, 1,234 is unlikely to be a fraction if no other has more or fewer decimals."""
    marked = cells[cells.str.contains(r"\d[.,]\d")]
    is_grouped = len(marked) and marked.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}").all()
    if is_grouped and cells.str.fullmatch(r"-?\d{3}").any():
        raise HairjaxError(
            f"{source}: {cells.name} holds {brief(marked.iloc[0])} among whole numbers: write "
            "them without a thousands separator"
        )


def _score_columns(head: pd.DataFrame, numeric: list[str], taken: set[str | None]) -> list[str]:
    """Those that are called scores; else those with fractions; else the only one with numbers."""
    named = [name for name in head if name not in taken and re.search(_SCORE_WORDS, name)]
    named = [name for name in named if name in numeric or not head[name].str.contains(r"\w").any()]
    fractional = [name for name in numeric if head[name].str.contains(r"[.,]\d*[1-9]|[eE]-").any()]
    return named or fractional or (numeric if len(numeric) == 1 else [])
