"""What to call a cell, leaving out whatever is the same for all of them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hairjax.scoring.gaps import DIFFERING

Row = Mapping[Any, Any]


def varying(dprime: pd.DataFrame) -> list[str]:
    """Those of `model` and `group` that need saying."""
    has_groups = (dprime["group"] != "all").any()
    return ["model"] * (dprime["model"].nunique() > 1) + ["group"] * bool(has_groups)


def pair_name(row: Row, prefix: str = "") -> str:
    a, b = row[f"{prefix}a"], row[f"{prefix}b"]
    return f"{a} with {b}" if "-" in a + b else row[f"{prefix}pair"]


def cell_name(row: Row, columns: list[str]) -> str:
    return " · ".join([*(row[column] for column in columns), pair_name(row)])


def gap_names(row: Row, columns: list[str]) -> tuple[str, str, str]:
    """The two things that a row of the gaps compares, and what they have in common."""
    sides = [
        {
            "model": row[f"{prefix}model"],
            "group": f"group {row[f'{prefix}group']}",
            "pair": f"{pair_name(row, prefix)} pairs",
        }
        for prefix in ("", "other_")
    ]
    differing = DIFFERING[row["comparison"]]
    common = [sides[0][column] for column in (*columns, "pair") if column != differing]
    return sides[0][differing], sides[1][differing], ", ".join(common)
