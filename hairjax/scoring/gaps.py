"""The paper's gap between pair types, and the ways in which two cells are compared."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from hairjax.scoring.labels import ALL

DIFFERING = {"pair types": "pair", "groups": "group", "models": "model"}
"""For each `comparison`, the column in which its two cells differ."""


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
