"""Telling folders of people from folders of expressions, splits, or everyone at once."""

import re
from pathlib import Path

import pandas as pd

from hairjax.columns import brief
from hairjax.errors import HairjaxError

_FEW_FOLDERS = 12
_MOST_IMAGES_OF_A_LONE_PERSON = 40
_WORDS_FOR_NO_PERSON = re.compile(
    r"(img|image|photo|pic|picture|face|crop|file|frame|sample|download|original|mugshot|selfie)s?"
    r"|data|dataset|raw|align|aligned|cropped|resized|all|jpe?g|png|dcim|camera|celeba|hq|new|old"
    r"|train|training|test|testing|val|valid|validation|dev|gallery|probes?|query|enroll?|real|fake"
    r"|neutral|smile|smiling|happy|happiness|sad|sadness|angry|anger|fear|fearful|disgust|disgusted"
    r"|surprised?|contempt|open|closed|mouth|front|frontal|profile|left|right|side|before|after"
    r"|males?|females?|men|women|man|woman|african|asian|caucasian|indian|black|white|hispanic"
    r"|beards?|bearded|mo?ustache|clean|shaven|cleanshaven|shaved|facial|hair|cs|fh|stubble"
    r"|with|without|no|not|mask|masked|unmasked|glasses|\d+(x\d+)?"
)
_NUMBERED_PARTS = re.compile(
    r"(part|batch|session|day|fold|split|set|cam|camera|dis[ck]|chunk|shard)[\W_]?\d+"
    r"|(age[\W_]?)?\d\d?(-\d?[049]|\+)|(19|20)\d\d[-_.]\d\d[-_.]\d\d"
)
_ADVICE = (
    "put each person's images in a folder named after them, or write a manifest.csv with the "
    "columns path and subject"
)


def refuse_other_folders(top: Path, rows: pd.DataFrame, loose: int) -> None:
    """Refuse `rows`, whose subjects are the folders in `top`, if those are evidently not people."""
    if loose > len(rows):
        raise HairjaxError(f"most images in {top} lie in no person's folder: {_ADVICE}")
    folders = rows["subject"].unique()
    if len(folders) <= _FEW_FOLDERS and (reason := _doubt(rows, [*folders])):
        raise HairjaxError(
            f"the folder{'s' * (len(folders) > 1)} {', '.join(map(brief, folders[:3]))} in {top} "
            f"cannot be taken for the subjects, as {reason}: {_ADVICE}"
        )


def _doubt(rows: pd.DataFrame, folders: list[str]) -> str:
    if 2 * sum(map(_names_no_one, folders)) > len(folders):
        return "that is no person's name"
    if len(folders) <= 2 and len(rows) > _MOST_IMAGES_OF_A_LONE_PERSON * len(folders):
        return f"{len(rows):,} images would then show only {len(folders)}"
    # Ann_Lee_0001 or ann: a name that is more than a camera's prefix or a counter.
    stems = rows["path"].str.replace(r"^.*/|[\W_]*\d*\.\w+$", "", regex=True)
    names = rows.assign(name=stems)[stems.str.contains(r"[^\W\d_]{3}")]
    folders_per_name = names.groupby("name")["subject"].nunique()
    is_shared = (folders_per_name > 1) & ~folders_per_name.index.map(_names_no_one).to_numpy(bool)
    is_full_name = folders_per_name.index.str.fullmatch(r"[A-Z][a-z]+(?:[_ ][A-Z][a-z]+)+")
    if (is_shared | is_full_name).sum() > 2 * len(folders) + 1:
        return "the files' names, and not the folders', seem to tell people apart"
    return ""


def _names_no_one(name: str) -> bool:
    """`smiling_front`, `images_112`, `part1` or `20-29`, but not `007` or `male_01`."""
    if _NUMBERED_PARTS.fullmatch(name.lower()):
        return True
    words = re.findall(r"[^\W_]+", name.lower())
    is_numbered = bool(re.search(r"\d", name)) and not re.search(r"112|128|224|256|\dx\d", name)
    has_word = bool(re.search(r"[^\W\d_]", name))
    return has_word and not is_numbered and all(map(_WORDS_FOR_NO_PERSON.fullmatch, words))
