"""One number for how unequal the error rates of several cells are."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hairjax.scoring.error_counts import CellRates
from hairjax.scoring.inequality import FEWEST_ERRORS, Measures, inequality, measures
from hairjax.scoring.labels import ALL
from hairjax.scoring.rates import Columns

_NAMES = ("model", "attribute", "group", "pair", "a", "b")
_HELD_EQUAL = {
    "pair types": ("model", "attribute", "group"),
    "groups": ("model", "attribute", "pair", "a", "b"),
    "groups and pair types": ("model", "attribute"),
}


def fairness_metrics(fmr: ArrayLike, fnmr: ArrayLike, weight: float = 0.5) -> dict[str, float]:
    """Summaries of two or more cells' rates. A ratio is NaN where it would divide by zero.

    - `fdr`: the fairness discrepancy rate (arXiv 2011.02395); 1 is parity.
    - `inequity_rate`: the weighted product of the ratios of highest to lowest rate; 1 is parity.
    - `garbe`: the weighted sum of the Gini coefficients (arXiv 2203.05051); 0 is parity.
    - `fmr_max_over_geomean`, `fnmr_max_over_geomean`: 1 is parity.

    `weight` is that of false matches, against false non-matches.

    >>> round(fairness_metrics([1e-4, 2e-4, 3e-4], [0.01, 0.02, 0.03])["inequity_rate"], 3)
    3.0
    """
    of_fmr, of_fnmr = measures(np.array([fmr, fnmr], np.float64).T).T
    return _metrics(weight * of_fmr + (1 - weight) * of_fnmr, of_fmr, of_fnmr)


def fairness_rows(cells: Columns, rates: CellRates, target: float) -> Iterator[dict[str, Any]]:
    """A row for each set of one matcher's cells that is worth comparing."""
    is_defined = ~np.isnan(rates.fmr.size + rates.fnmr.size)
    for names, rows in _sets(cells):
        defined = rows[is_defined[rows]]
        if len(defined) < 2:
            continue
        own = CellRates(*(each.take(defined) for each in rates))
        row = names | {"target_fmr": target, "n_cells": len(defined)}
        for name, each in own._asdict().items():
            row |= {f"{name}_min": each.value.min(), f"{name}_max": each.value.max()}
        fmr, fnmr = map(inequality, own)
        parts = fmr.mean_with(fnmr), fmr, fnmr
        lows, highs = zip(*(part.ends() for part in parts), strict=True)
        low, high = _metrics(*lows), _metrics(*highs)
        for name, value in _metrics(*(part.value for part in parts)).items():
            ends = sorted([low[name], high[name]])
            row |= {name: value, f"{name}_low": ends[0], f"{name}_high": ends[1]}
        said = [f"{cells['group'][place]} {cells['pair'][place]}" for place in defined]
        yield row | {"caveat": _caveat(said, own, len(rows) - len(defined))}


def _metrics(both: Measures, of_fmr: Measures, of_fnmr: Measures) -> dict[str, float]:
    return {
        "fdr": float(np.maximum(1 - both[0], 0)),
        "inequity_rate": float(np.exp(both[2])),
        "garbe": float(np.minimum(both[1], 1)),
        "fmr_max_over_geomean": float(np.exp(of_fmr[3])),
        "fnmr_max_over_geomean": float(np.exp(of_fnmr[3])),
    }


def _sets(cells: Columns) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    has_groups = len(set(cells["group"])) > 1
    for across, equal in _HELD_EQUAL.items():
        alike = collections.defaultdict(list)
        for row, key in enumerate(zip(*(cells[name] for name in equal), strict=True)):
            if across == "groups" or cells["pair"][row] != ALL:
                alike[key].append(row)
        for key, rows in alike.items() if has_groups or across == "pair types" else ():
            names = dict.fromkeys(_NAMES, "") | dict(zip(equal, key, strict=True))
            yield names | {"across": across}, np.array(rows)


def _caveat(names: list[str], rates: CellRates, undefined: int) -> str:
    clean = [
        f"{names[place]} has 0 {errors} in {each.trials[place]:,.0f} pairs"
        for errors, each in zip(("false matches", "false non-matches"), rates, strict=True)
        for place in np.flatnonzero(each.errors == 0)
    ]
    parts = []
    if clean:
        more = f" ({len(clean) - 3} more such)" if len(clean) > 3 else ""
        parts.append(f"ratios undefined: {', '.join(clean[:3])}{more}")
    elif min(each.errors.min() for each in rates) < FEWEST_ERRORS:
        parts.append(f"an interval takes {FEWEST_ERRORS} errors in every cell")
    if undefined:
        parts.append(f"{undefined} of {len(names) + undefined} cells left out as undefined")
    return "; ".join(parts)
