"""What to call a cell, leaving out whatever is the same for all of them."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from hairjax.scoring import Audit
from hairjax.scoring.gaps import DIFFERING

Row = Mapping[Any, Any]

CELL = ("model", "group", "pair", "a", "b")

_PLAIN = {
    "CS-CS": "Both clean-shaven (CS-CS)",
    "CS-FH": "One bearded (CS-FH)",
    "FH-FH": "Both bearded (FH-FH)",
}


def varying(dprime: pd.DataFrame) -> list[str]:
    """Those of `model` and `group` that need saying."""
    has_groups = (dprime["group"] != "all").any()
    return ["model"] * (dprime["model"].nunique() > 1) + ["group"] * bool(has_groups)


def has_pair_types(audit: Audit) -> bool:
    """Whether any image has a label. Otherwise only the cells of all pairs are worth showing."""
    return bool(next(iter(audit.tallies.values())).labels.images_per_subject[:-1].any())


def score_digits(audit: Audit, model: str) -> int:
    """The digits after the point that suit the spread of a matcher's scores."""
    spread = audit.dprime["impostor_std"][audit.dprime["model"] == model].max()
    return max(0, 2 - round(math.log10(spread))) if spread > 1e-12 else 3


def pair_name(row: Row, prefix: str = "") -> str:
    a, b = row[f"{prefix}a"], row[f"{prefix}b"]
    return f"{a} with {b}" if "-" in a + b else row[f"{prefix}pair"]


def cell_name(row: Row, columns: list[str]) -> str:
    return " · ".join([*(row[column] for column in columns), pair_name(row)])


def plain_name(audit: Audit, row: Row) -> str:
    """A cell as a client would call it."""
    pair = _PLAIN[row["pair"]] if row["attribute"] == "hair" and row["a"] else pair_name(row)
    parts = [f"Group {row['group']}"] * ("group" in varying(audit.dprime))
    return " · ".join(parts + [pair] * bool(row["a"]))


def gap_names(row: Row, columns: list[str]) -> tuple[str, str, str]:
    """The two things that a row of the gaps or ratios compares, and what they have in common."""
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


def turned(row: Row) -> Row:
    """A comparison with its two cells' names exchanged."""
    ours = {name: row[f"other_{name}"] for name in CELL}
    return {**row, **ours, **{f"other_{name}": row[name] for name in CELL}}


def inverted(row: Row) -> Row:
    """A row of the ratios, taken the other way round."""
    sources = {"ratio": "ratio", "low": "high", "high": "low"}
    return {**turned(row), **{k: 1 / row[v] if row[v] else math.inf for k, v in sources.items()}}
