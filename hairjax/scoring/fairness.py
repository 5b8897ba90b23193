"""One number for how unequal the error rates of several cells are."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hairjax.scoring.labels import ALL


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
    rates, weights = np.array([fmr, fnmr], np.float64), np.array([weight, 1 - weight])
    positive = np.where(rates > 0, rates, np.nan)
    differences = np.abs(rates[:, :, None] - rates[:, None, :]).sum((1, 2))
    totals = np.where(rates.any(1), rates.sum(1), np.nan)
    worst = positive.max(1) / np.exp(np.log(positive).mean(1))
    return {
        "fdr": float(1 - weights @ np.ptp(rates, axis=1)),
        "inequity_rate": float(np.prod((positive.max(1) / positive.min(1)) ** weights)),
        "garbe": float(weights @ (differences / (2 * (rates.shape[1] - 1) * totals))),
        "fmr_max_over_geomean": float(worst[0]),
        "fnmr_max_over_geomean": float(worst[1]),
    }


def fairness_table(rates: pd.DataFrame) -> pd.DataFrame:
    """A row for each set of cells in one model's table of rates that is worth comparing."""
    rows = []
    for names, cells in _sets(rates):
        defined = cells.dropna(subset=["fmr", "fnmr"])
        if len(defined) < 2:
            continue
        extremes = {
            f"{rate}_{end}": defined[rate].agg(end)
            for rate in ("fmr", "fnmr")
            for end in ("min", "max")
        }
        metrics = fairness_metrics(defined["fmr"], defined["fnmr"])
        caveat = _caveat(defined, len(cells) - len(defined))
        rows.append({**names, "n_cells": len(defined), **extremes, **metrics, "caveat": caveat})
    return pd.DataFrame(rows)


def _sets(rates: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    shared = {**rates.iloc[0][["model", "attribute"]], "group": "", "pair": "", "a": "", "b": ""}
    counts = ["n_genuine", "n_impostor", "false_matches", "false_non_matches"]
    rates = rates[["group", "pair", "a", "b", "fmr", "fnmr", *counts]]
    typed = rates[rates["pair"] != ALL]
    for group, cells in typed.groupby("group", sort=False):
        yield {**shared, "across": "pair types", "group": group}, cells
    if rates["group"].nunique() > 1:
        for (pair, a, b), cells in rates.groupby(["pair", "a", "b"], sort=False):
            yield {**shared, "across": "groups", "pair": pair, "a": a, "b": b}, cells
        yield {**shared, "across": "groups and pair types"}, typed


def _caveat(cells: pd.DataFrame, undefined: int) -> str:
    errors = {"false_matches": "n_impostor", "false_non_matches": "n_genuine"}
    clean = [
        f"{cell['group']} {cell['pair']} has 0 {name.replace('_', ' ')} in {cell[pairs]:,} pairs"
        for name, pairs in errors.items()
        for cell in (cells.iloc[place] for place in np.flatnonzero(cells[name] == 0))
    ]
    parts = []
    if clean:
        more = f" ({len(clean) - 3} more such)" if len(clean) > 3 else ""
        parts.append(f"ratios undefined: {', '.join(clean[:3])}{more}")
    if undefined:
        parts.append(f"{undefined} of {len(cells) + undefined} cells left out as undefined")
    return "; ".join(parts)
