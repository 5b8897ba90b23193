"""`skipped.csv`: the files that `prepare` left out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hairjax.data.manifest import rows_meeting
from hairjax.data.tables import read_own_table
from hairjax.errors import HairjaxError

SKIPPED = "skipped.csv"
COPY_REASON = "it is a copy of "


def read_skipped(
    folder: Path, manifest: pd.DataFrame, filters: Sequence[Sequence[str]]
) -> pd.DataFrame | None:
    """People's photos that gave no face, with their `group`, that meet each set of conditions.

    None if the folder has no such table, or if that lacks a column which a condition names.
    """
    try:
        table = read_own_table(folder / SKIPPED)
        table = table[(table["subject"] != "") & ~table["reason"].str.startswith(COPY_REASON)]
    except (OSError, ValueError, KeyError):
        return None
    if "group" not in table:
        people = manifest.drop_duplicates("subject").set_index("subject")
        groups = table["subject"].map(people["group"]) if "group" in people else np.nan
        table = table.assign(group=groups).fillna({"group": ""})
    try:
        for conditions in filters if len(table) else ():
            table = table[rows_meeting(table, conditions, SKIPPED)]
    except HairjaxError:
        return None
    return table.reset_index(drop=True)
