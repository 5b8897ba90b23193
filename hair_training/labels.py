"""Facial-hair labels, by style or in FH37K's columns, as targets for training."""

from pathlib import Path

import numpy as np
import pandas as pd

from hairjax.annotate.hair.network import ATTRIBUTES
from hairjax.data.tables import column_name, read_table
from hairjax.data.user_labels import match_names
from hairjax.errors import HairjaxError

TARGETS = (*ATTRIBUTES, "cheeks")
"""What the network predicts, then `cheeks`: whether the beard is full, which guides the masks."""
NO_BEARD, NO_MUSTACHE, SHADOW, MALE, HIDDEN, CHEEKS = range(len(TARGETS))

_HAIR = ["no_beard", "no_mustache", "shadow", "hidden", "cheeks"]
STYLES = pd.DataFrame.from_dict(
    {
        "clean": [1, 1, 0, 0, 0],
        # Stubble is no mustache. If it were, a face halfway between clean and stubbled would have
        # all three attributes under the threshold, which the rule reads as FH.
        "stubble": [0, 1, 1, 0, 1],
        "mustache": [1, 0, 0, 0, 0],
        "mustache_stubble": [0, 0, 1, 0, 1],
        "beard_only": [0, 1, 0, 0, np.nan],
        "goatee": [0, 0, 0, 0, 0],
        "full": [0, 0, 0, 0, 1],
        "covered": [np.nan, np.nan, np.nan, 1, np.nan],
        "unreadable": [np.nan, np.nan, np.nan, 1, np.nan],
        "unclear": [np.nan] * 5,
    },
    orient="index",
    columns=_HAIR,
)

# For each target: FH37K's column, and the one that says that it cannot be seen.
_FH37K = {
    "no_beard": ("Clean_shaven", "Beard_area-Info_not_vis"),
    "no_mustache": ("Mustache-None", "Mustache-Info_not_vis"),
    "shadow": ("5_o_clock_shadow", "Bread_length-Info_not_vis"),
    "cheeks": ("Side_to_side", "Beard_area-Info_not_vis"),
}


def read_labels(path: Path, manifest: pd.DataFrame) -> pd.DataFrame:
    """The file's columns and `TARGETS` for each row of the manifest, matched by `image_id`.

    What is not known is NaN. An unlisted woman counts as clean-shaven.
    """
    table = read_table(path, required=["image_id"])
    table[_HAIR] = _by_style(table, path) if "style" in table else _from_fh37k(table, path)
    matches = match_names(table["image_id"], manifest, path)
    labels = table.reindex(matches).reset_index(drop=True)
    sex = manifest.get("sex", pd.Series("", manifest.index))
    labels["male"] = sex.map({"M": 1.0, "F": 0.0})
    labels.loc[(sex == "F") & (matches < 0), _HAIR] = STYLES.loc["clean"].to_numpy()
    return labels


def _by_style(table: pd.DataFrame, path: Path) -> np.ndarray:
    if unknown := sorted(set(table["style"]) - set(STYLES.index)):
        raise HairjaxError(f"{path} has the style {unknown[0]!r}: use {', '.join(STYLES.index)}")
    return STYLES.loc[table["style"]].to_numpy()


def _from_fh37k(table: pd.DataFrame, path: Path) -> np.ndarray:
    def column(name: str) -> pd.Series:
        if column_name(name) not in table:
            raise HairjaxError(f"{path} has no column {name}: give FH37K's columns, or `style`")
        values = pd.to_numeric(table[column_name(name)], errors="coerce")
        if not values.isin([0, 1]).all():
            raise HairjaxError(f"{path}: column {name} must hold only 0 and 1")
        return values

    # A part that is partly hidden can still be labelled 1. Its 0 says nothing.
    targets = {
        target: column(name).mask(column(hidden) > column(name))
        for target, (name, hidden) in _FH37K.items()
    }
    targets["hidden"] = targets["no_beard"].isna()
    return pd.DataFrame(targets)[_HAIR].to_numpy(float)
