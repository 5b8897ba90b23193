"""One number for how unequal the error rates of several cells are."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike

from hairjax.scoring.error_counts import CellRates
from hairjax.scoring.inequality import Measures, inequality, measures
from hairjax.scoring.labels import ALL
from hairjax.scoring.proportions import Rates
from hairjax.scoring.rates import Columns

# With fewer in any cell, an interval does not hold its level. People are counted as by Kish.
_FEWEST_ERRORS, _FEWEST_PEOPLE = 15, 16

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
    metrics = _metrics(weight * of_fmr + (1 - weight) * of_fnmr, of_fmr, of_fnmr)
    return {name: float(value) for name, value in metrics.items()}


def fairness_rows(cells: Columns, rates: CellRates, target: float) -> Iterator[dict[str, Any]]:
    """A row for each set of one matcher's cells that is worth comparing."""
    is_defined = ~np.isnan(rates.fmr.size + rates.fnmr.size)
    sets = [(names, rows[is_defined[rows]], len(rows)) for names, rows in _sets(cells)]
    sets = [each for each in sets if len(each[1]) > 1]
    numbers: dict[int, dict[str, float]] = {}
    for size in {len(rows) for _, rows, _ in sets}:
        places = [place for place, (_, rows, _) in enumerate(sets) if len(rows) == size]
        columns = _numbers(rates, np.array([sets[place][1] for place in places]))
        numbers |= {at: {name: x[i] for name, x in columns.items()} for i, at in enumerate(places)}
    for place, (names, rows, total) in enumerate(sets):
        about = {"target_fmr": target, "n_cells": len(rows)}
        yield names | about | numbers[place] | {"caveat": _caveat(cells, rates, rows, total)}


def _numbers(rates: CellRates, sets: Int[np.ndarray, "sets cells"]) -> Columns:
    columns: Columns = {}
    for name, each in rates._asdict().items():
        values = each.value[sets]
        columns |= {f"{name}_min": values.min(1), f"{name}_max": values.max(1)}
    fmr, fnmr = (inequality(each, sets, _is_thick(rates, each)[sets].all(1)) for each in rates)
    parts = fmr.mean_with(fnmr), fmr, fnmr
    near, far = (_metrics(*end) for end in zip(*(part.ends() for part in parts), strict=True))
    for name, value in _metrics(*(part.value for part in parts)).items():
        low, high = (far, near) if name == "fdr" else (near, far)
        columns |= {name: value, f"{name}_low": low[name], f"{name}_high": high[name]}
    return columns


def _is_thick(rates: CellRates, own: Rates) -> Bool[np.ndarray, " cells"]:
    return (own.errors >= _FEWEST_ERRORS) & (2 * rates.fmr.units >= _FEWEST_PEOPLE)


def _metrics(both: Measures, of_fmr: Measures, of_fnmr: Measures) -> Columns:
    return {
        "fdr": np.maximum(1 - both[0], 0),
        "inequity_rate": np.exp(both[2]),
        "garbe": np.minimum(both[1], 1),
        "fmr_max_over_geomean": np.exp(of_fmr[3]),
        "fnmr_max_over_geomean": np.exp(of_fnmr[3]),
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


def _caveat(cells: Columns, rates: CellRates, rows: np.ndarray, total: int) -> str:
    clean = [
        f"{cells['group'][row]} {cells['pair'][row]} has 0 {errors} in {own.trials[row]:,.0f} pairs"
        for errors, own in zip(("false matches", "false non-matches"), rates, strict=True)
        for row in rows[own.errors[rows] == 0]
    ]
    parts = []
    if clean:
        more = f" ({len(clean) - 3} more such)" if len(clean) > 3 else ""
        parts.append(f"ratios undefined: {', '.join(clean[:3])}{more}")
    elif not all(_is_thick(rates, each)[rows].all() for each in rates):
        parts.append("a cell has too few errors or people for an interval")
    if len(rows) < total:
        parts.append(f"{total - len(rows)} of {total} cells left out as undefined")
    return "; ".join(parts)
