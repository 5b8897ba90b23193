"""Differences of d′ between pair types, between groups and between models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from hairjax.scoring.jackknife import LEVEL, Estimate, holm
from hairjax.scoring.labels import ALL

_CELL = ["model", "group", "pair", "a", "b"]
DIFFERING = {"pair types": "pair", "groups": "group", "models": "model"}
"""For each `comparison`, the column in which its two cells differ."""
_HELD_EQUAL = {
    "pair types": ["model", "group"],
    "groups": ["model", "a", "b"],
    "models": ["group", "a", "b"],
}
_COLUMNS = ["attribute", "comparison", *_CELL, *(f"other_{name}" for name in _CELL)]
_NUMBERS = ["difference", "low", "high", "p_value"]


def gaps_table(dprime: pd.DataFrame, estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Each cell's d′ less that of every other that differs from it in one respect.

    `distinguishable` is Holm's test at 5% over the whole table. The intervals are each 95%.
    """
    rows, cells = [], dprime[_CELL].to_numpy()
    defined, attribute = dprime[dprime["dprime"].notna()], dprime["attribute"].iloc[0]
    for comparison, equal in _HELD_EQUAL.items():
        comparable = defined[defined["pair"] != ALL] if comparison == "pair types" else defined
        for _, alike in comparable.groupby(equal, sort=False):
            for one, other in itertools.combinations(alike.index, 2):
                gap = estimates[one] - estimates[other]
                numbers = gap.value, *gap.interval(), gap.p_value
                rows.append((attribute, comparison, *cells[one], *cells[other], *numbers))
    table = pd.DataFrame(rows, columns=_COLUMNS + _NUMBERS).astype(dict.fromkeys(_NUMBERS, float))
    table["p_adjusted"] = holm(table["p_value"].to_numpy())
    table["distinguishable"] = table["p_adjusted"] < 1 - LEVEL
    return table


class Gap(NamedTuple):
    """The paper's gap: the d′ of the `highest` pair type less that of the `lowest`."""

    size: Any
    highest: str
    lowest: str


def widest_gap(by_pair: Mapping[str, Any]) -> Gap | None:
    """From one group's d′ values or estimates. None unless two pair types have one."""
    typed = [pair for pair, value in by_pair.items() if pair != ALL and not math.isnan(value)]
    if len(typed) < 2:
        return None
    lowest, *_, highest = sorted(typed, key=lambda pair: float(by_pair[pair]))
    return Gap(by_pair[highest] - by_pair[lowest], highest, lowest)
