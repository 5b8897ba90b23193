"""Feature lists, as the paper's lab keeps them: text files of paths to one `.npy` per image."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hairjax.columns import brief, text_column
from hairjax.data.sources import morph
from hairjax.data.sources.listing import Listing
from hairjax.data.text import first_line, read_lines
from hairjax.errors import HairjaxError

SUBJECT_RULES = ("folder", "prefix")
_HAIR = re.compile(
    r"(?i)(?:^|[\s_-])(?:(?P<CS>cs|clean[\s_-]?shaven)|(?P<FH>fh|facial[\s_-]?hair))(?=$|[\s_-])"
)


def is_feature_list(path: Path) -> bool:
    if path.suffix.lower() in (".txt", ".lst"):
        with contextlib.suppress(HairjaxError):  # Any stray file in a folder is asked.
            return bool(re.fullmatch(r'"?[^\t]*\.npy"?', first_line(path)))
    return False


def list_features(lists: Sequence[Path], rule: str | None) -> Listing:
    """A row per feature file. Of several lists, each one's name gives its `group` and `hair`.

    Args:
        rule: whether the subject is a file's "folder" or the "prefix" of its name, up to the
            first underscore. Needed only where the paths allow both.
    """
    rows = pd.concat(map(_read_list, lists), ignore_index=True)
    rows = rows.drop(columns=[name for name in ("group", "hair") if (rows[name] == "").all()])
    if len(lists) == 1:
        rows = rows.drop(columns="group", errors="ignore")
    source = lists[0] if len(lists) == 1 else lists[0].parent
    rows.insert(1, "subject", _subjects(rows["path"], rule, source))
    names = rows["path"].str.extract(morph.NAME)
    if names["sex"].notna().all():
        rows["sex"] = names["sex"]
    return Listing(rows, lists[0].parent)


def _read_list(path: Path) -> pd.DataFrame:
    lines = [(number, line.strip('"').replace("\\", "/")) for number, line in read_lines(path)]
    for number, line in lines:
        if not line.endswith(".npy"):
            raise HairjaxError(f"{path}, line {number}: {brief(line)} is not a .npy file: mend it")
    hair = _HAIR.search(path.stem)
    return pd.DataFrame(
        {
            "path": text_column([line for _, line in lines]),
            "group": _HAIR.sub("", path.stem).strip(" _-"),
            "hair": hair.lastgroup if hair else "",
        }
    )


def _subjects(paths: pd.Series, rule: str | None, source: Path) -> pd.Series:
    parts = paths.str.extract(r"(?:(?P<folder>[^/]*)/)?(?P<name>[^/]*)\.npy$").fillna("")
    parts["prefix"] = parts["name"].str.replace("_.*", "", regex=True)
    if rule is not None:
        return parts[rule]
    if paths.str.extract(morph.NAME).notna().all(axis=None):
        return parts["prefix"]
    unnumbered = parts["name"].str.replace(r"_\d+$", "", regex=True)
    if (unnumbered == parts["folder"]).all():  # LFW: Ann_Lee/Ann_Lee_0001
        return parts["folder"]
    folders, prefixes = parts["folder"].nunique(), parts["prefix"].nunique()
    if folders == prefixes == len(parts[["folder", "prefix"]].drop_duplicates()):
        return parts["folder"]
    if folders == 1 and (unnumbered == parts["prefix"]).all() and prefixes < len(parts):
        return parts["prefix"]
    raise HairjaxError(
        f"{source}: in {brief(paths[0])} the subject could be the folder or the name up to its "
        f"first underscore: give the source as {source}#folder or {source}#prefix"
    )
