"""Every test of an audit: gaps in d′, ratios of error rates, and scores within a person."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hairjax.scoring.error_counts import CellRates
from hairjax.scoring.gaps import DIFFERING
from hairjax.scoring.histogram import Histogram
from hairjax.scoring.jackknife import FEWEST_SUBJECTS, LEVEL, Estimate, holm
from hairjax.scoring.labels import ALL, Cell
from hairjax.scoring.proportions import compare_rates
from hairjax.scoring.rates import Columns
from hairjax.scoring.separation import Separation
from hairjax.scoring.tally import Tally

_CELL = ("model", "group", "pair", "a", "b")
_SPARE_HOLDERS = 2
_ENDS = ("low", "high", "p_value")


class Contrasts(NamedTuple):
    """Each two cells that differ in one respect, as rows of `dprime`."""

    comparison: np.ndarray
    one: Int[np.ndarray, " contrasts"]
    other: Int[np.ndarray, " contrasts"]

    def take(self, which: np.ndarray) -> "Contrasts":
        return Contrasts(*(column[which] for column in self))

    def names(self, cells: Columns) -> Columns:
        return {
            "attribute": cells["attribute"][self.one],
            "comparison": self.comparison,
            **{name: cells[name][self.one] for name in _CELL},
            **{f"other_{name}": cells[name][self.other] for name in _CELL},
        }


def contrasts_of(cells: Columns) -> Contrasts:
    found: list[tuple[str, int, int]] = []
    for comparison, differing in DIFFERING.items():
        free = ("pair", "a", "b") if differing == "pair" else (differing,)
        alike = collections.defaultdict(list)
        for row, key in enumerate(zip(*(cells[c] for c in _CELL if c not in free), strict=True)):
            if differing != "pair" or cells["pair"][row] != ALL:
                alike[key].append(row)
        pairs = (two for rows in alike.values() for two in itertools.combinations(rows, 2))
        found += [(comparison, *two) for two in pairs]
    names, one, other = np.array(found, object).reshape(-1, 3).T
    return Contrasts(names, one.astype(int), other.astype(int))


def gap_columns(cells: Columns, contrasts: Contrasts, found: Sequence[Separation]) -> Columns:
    """Each cell's d′ less the other's."""
    gaps = []
    for comparison, i, j in zip(*contrasts, strict=True):
        # Matchers share their pairs, so one who holds most of those sets the difference. He shifts
        # it little, which would pass for many subjects agreeing.
        most = found[i].holders + _SPARE_HOLDERS if comparison == "models" else np.inf
        gaps.append(_gap(found[i].estimate, found[j].estimate, most))
    return contrasts.names(cells) | _differences(gaps)


def ratio_columns(
    cells: Columns, contrasts: Contrasts, tallies: Sequence[Tally], rates: Sequence[CellRates]
) -> Columns:
    """Each cell's FMR and FNMR over the other's, at each threshold."""
    first, parts = tallies[0], []
    is_of_models = contrasts.comparison == "models"
    for target, (fmr, fnmr) in zip(first.targets, rates, strict=True):
        is_fitted = is_of_models & ~np.isnan(target)
        # Thresholds fitted to one FMR make the FMR of all pairs equal by design.
        is_fixed = (
            is_fitted & (cells["pair"][contrasts.one] == ALL) & (len(first.labels.groups) < 2)
        )
        doubt = np.zeros(len(is_fitted))
        if is_fitted.any():
            doubt[is_fitted] = _of_thresholds(contrasts.take(is_fitted), tallies, (fmr, fnmr))
        for metric, own, more, is_open in (
            ("fmr", fmr, 0 * doubt, ~is_fixed),
            ("fnmr", fnmr, doubt, True),
        ):
            is_defined = ~np.isnan(own.size[contrasts.one] + own.size[contrasts.other]) & is_open
            chosen = contrasts.take(is_defined)
            ratios = compare_rates(own, chosen.one, chosen.other, more[is_defined])
            about = {"metric": metric, "target_fmr": target}
            about = {name: np.full(len(chosen.one), value) for name, value in about.items()}
            parts.append(chosen.names(cells) | about | ratios._asdict())
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def within_columns(tallies: Mapping[str, Tally]) -> Columns:
    """Each person's mean score across two categories, less that within either. All weigh alike."""
    rows, means = [], []
    for model, each in tallies.items():
        labels = each.labels
        mixed_cells = [cell for cell in labels.cells if cell.a != cell.b]
        for cell in [] if each.is_independent else mixed_cells:
            sums = each.sums.genuine[:2, :, labels.subjects_of(cell.group)]
            sides = [labels.place(Cell(cell.group, side, side)) for side in (cell.a, cell.b)]
            mixed, same = sums[:, labels.place(cell)], sums[:, sides].sum(1)
            has_both = (mixed[0] > 0) & (same[0] > 0)
            mixed, same = mixed[:, has_both], same[:, has_both]
            means.append(_mean(each.scale.sign * (mixed[1] / mixed[0] - same[1] / same[0])))
            rows.append((model, *labels.describe(cell).values(), int(has_both.sum())))
    names = "model", "attribute", "group", "pair", "a", "b", "n_subjects"
    table = np.array(rows, object).reshape(-1, len(names))
    columns = dict(zip(names, table.T, strict=True))
    return columns | {"n_subjects": columns["n_subjects"].astype(int)} | _differences(means)


def judged(tables: Mapping[str, Columns]) -> dict[str, Columns]:
    """Add Holm's test at 5%, as one correction over the rows of all the tables."""
    p_values = [table["p_value"] for table in tables.values()]
    ends = np.cumsum([len(each) for each in p_values])
    adjusted = np.split(holm(np.concatenate(p_values)), ends[:-1])
    return {
        name: table | {"p_adjusted": own, "distinguishable": own < 1 - LEVEL}
        for (name, table), own in zip(tables.items(), adjusted, strict=True)
    }


def with_verdict_of(table: Columns, cleared: Columns) -> Columns:
    """Add what each row comes to without the suspects, and whether a finding then still stands."""
    value, parity = ("ratio", 1) if "ratio" in table else ("difference", 0)
    keys = [name for name, column in table.items() if column.dtype.kind in "OU"]
    keys += ["target_fmr"] * ("target_fmr" in table)

    def rows(columns: Columns) -> list[tuple]:
        return list(zip(*(columns[key].astype(str) for key in keys), strict=True))

    # A cell may be too thin without them, and then its rows are gone.
    places = {row: place for place, row in enumerate(rows(cleared))}
    found = np.array([places.get(row, -1) for row in rows(table)], int)
    without = np.append(cleared[value], np.nan)[found]
    is_clear = np.append(cleared["distinguishable"], False)[found] & table["distinguishable"]
    holds = is_clear & ((without > parity) == (table[value] > parity))
    return table | {"without_suspects": without, "holds_without_suspects": holds}


def _gap(one: Estimate, other: Estimate, most: float) -> Estimate:
    """As `one - other`, but quicker for shifts that are by the subjects' numbers."""
    subjects = np.concatenate([one.shifts.index, other.shifts.index])
    both = np.bincount(subjects, np.concatenate([one.shifts.to_numpy(), -other.shifts.to_numpy()]))
    fewest = min(one.genuine_subjects, other.genuine_subjects, most)
    shifts = pd.Series(both[np.bincount(subjects) > 0], copy=False)
    return Estimate(one.value - other.value, shifts, fewest)


def _mean(values: Float[np.ndarray, " subjects"]) -> Estimate:
    if len(values) < FEWEST_SUBJECTS:
        return Estimate(np.nan, pd.Series(np.full(len(values), np.nan)))
    return Estimate(float(values.mean()), pd.Series((values.mean() - values) / (len(values) - 1)))


def _differences(estimates: Sequence[Estimate]) -> Columns:
    numbers = np.array([(e.value, *e.interval(), e.p_value) for e in estimates], float)
    return dict(zip(("difference", *_ENDS), numbers.reshape(-1, 4).T, strict=True))


def _of_thresholds(contrasts: Contrasts, tallies: Sequence[Tally], rates: Any) -> np.ndarray:
    """The variance that fitting two matchers' thresholds adds to the log ratio of their FNMRs.

    A threshold fitted on a few false matches is off, and FNMR follows it along the DET curve.
    """
    fmr, cells = rates[0], len(tallies[0].labels.cells)
    types, models = tallies[0].labels.cells_per_group, np.arange(len(tallies))
    is_all = (np.arange(len(fmr.size)) % types == types - 1) & ~np.isnan(fmr.size)
    weights = np.where(np.arange(len(is_all)) // cells == models[:, None], fmr.errors + 1e-9, 0)
    weights = weights[:, is_all] / weights[:, is_all].sum(1, keepdims=True).clip(1e-300)
    overall = weights @ fmr.take(np.flatnonzero(is_all)).log_covariance @ weights.T
    matches = fmr.errors.reshape(len(tallies), -1, types)[..., -1].sum(1)
    slope = np.concatenate(
        [_slopes(each.histograms, types, n) for each, n in zip(tallies, matches, strict=True)]
    )
    (i, a), (j, b) = ((rows // cells, slope[rows]) for rows in (contrasts.one, contrasts.other))
    return np.maximum(a**2 * overall[i, i] + b**2 * overall[j, j] - 2 * a * b * overall[i, j], 0)


def _slopes(histograms: Sequence[Histogram], types: int, matches: float) -> np.ndarray:
    """How fast each cell's log FNMR falls as the log of the overall FMR rises."""
    overall = np.cumsum(sum(each.impostor for each in histograms[types - 1 :: types]))
    counts = max(matches, 2) * np.array([0.5, 2])
    bins = np.searchsorted(overall, counts).clip(max=len(overall) - 1)
    misses = np.array([[each.genuine[last + 1 :].sum() for last in bins] for each in histograms])
    return np.log((misses[:, 0] + 0.5) / (misses[:, 1] + 0.5)) / np.log(4)
