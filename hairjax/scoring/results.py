"""The tables of an audit, from each matcher's counts and sums."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hairjax.notes import Note, warning
from hairjax.scoring import comparisons
from hairjax.scoring.error_counts import CellRates, cell_rates
from hairjax.scoring.error_tables import cell_names, error_tables
from hairjax.scoring.histogram import Histogram
from hairjax.scoring.jackknife import LEVEL, Estimate
from hairjax.scoring.labels import ALL
from hairjax.scoring.rates import Columns
from hairjax.scoring.separation import Separation, separate
from hairjax.scoring.suspects import suspects_table
from hairjax.scoring.tally import Tally

_CHANCE = 0.5  # A matcher works if its d′ is this high, or else distinguishable from zero.
_INDEPENDENT = (
    "The subjects are unknown, so the intervals and tests treat pairs as independent. Where pairs "
    "share people, they are too narrow."
)


@dataclasses.dataclass(frozen=True)
class Audit:
    """The result tables, each as its CSV file. Those that were not computed are empty.

    Attributes:
        estimates: for each row of `dprime`, its value with the shift from leaving out each subject.
        notes: what a reader of the tables must know.
        tallies: each matcher's counts and sums by subject.
        rates: the rows of `dprime` at the first threshold, then at each further one.
        cell_rates: those rows at each threshold, for `proportions.compare_rates`.
        histograms: for each row of `rates`, the distributions of its scores.
        hardest: the lowest genuine and highest impostor scores, with their images' positions.
        target_fmr: what set the first threshold; None if that was given.
    """

    dprime: pd.DataFrame
    gaps: pd.DataFrame
    within: pd.DataFrame
    estimates: list[Estimate]
    notes: tuple[Note, ...]
    tallies: dict[str, Tally] = dataclasses.field(repr=False)
    rates: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    ratios: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    fairness: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    thresholds: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    between_groups: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    hardest: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    cell_rates: list[CellRates] = dataclasses.field(default_factory=list, repr=False)
    histograms: list[Histogram] = dataclasses.field(default_factory=list, repr=False)
    target_fmr: float | None = None


@dataclasses.dataclass(frozen=True)
class _Findings:
    separations: list[Separation]
    rates: list[CellRates]
    tests: dict[str, Columns]
    at_chance: list[str]


def audit_tallies(tallies: Mapping[str, Tally]) -> Audit:
    """The matchers must have been tallied with the same labels and operating point."""
    first, cells = next(iter(tallies.values())), cell_names(tallies)
    found = _find(tallies, cells)
    tests, names = found.tests, first.labels.subject_names
    if first.errors and not first.is_independent:
        cleared = {name: each.cleared or each for name, each in tallies.items()}
        has_suspects = any(each.cleared for each in tallies.values())
        again = _find(cleared, cells).tests if has_suspects else tests
        tests = {name: comparisons.with_verdict_of(tests[name], again[name]) for name in tests}
    tables: dict[str, Any] = tests | {"dprime": _dprime_columns(cells, found.separations)}
    extras: dict[str, Any] = {}
    if first.errors:
        tables |= error_tables(tallies, cells, tables["dprime"], found.rates)
        histograms = [each for tally in tallies.values() for each in tally.histograms]
        extras = {
            "suspects": suspects_table({name: each.suspects for name, each in tallies.items()}),
            "cell_rates": found.rates,
            "histograms": histograms * len(first.errors),
            "target_fmr": None if np.isnan(first.targets[0]) else first.targets[0],
        }
    estimates = [
        dataclasses.replace(each, shifts=_named(each.shifts, names))
        for each in (separation.estimate for separation in found.separations)
    ]
    return Audit(
        **{name: _frame(table, first.is_independent) for name, table in tables.items()},
        estimates=estimates,
        notes=(*first.labels.notes, *first.notes, *_notes(first, found)),
        tallies=dict(tallies),
        **extras,
    )


def dprime_table(tallies: Mapping[str, Tally]) -> pd.DataFrame:
    columns = _dprime_columns(cell_names(tallies), _separations(tallies))
    return _frame(columns, next(iter(tallies.values())).is_independent)


def _separations(tallies: Mapping[str, Tally]) -> list[Separation]:
    parts = (separate(t.labels, t.sums, t.scale, t.is_independent) for t in tallies.values())
    return list(itertools.chain(*parts))


def _dprime_columns(cells: Columns, separations: Sequence[Separation]) -> Columns:
    names = separations[0].numbers
    return cells | {name: np.array([s.numbers[name] for s in separations]) for name in names}


def _find(tallies: Mapping[str, Tally], cells: Columns) -> _Findings:
    each = list(tallies.values())
    separations = _separations(tallies)
    rates = [
        cell_rates(each[0].labels, errors, each[0].is_independent)
        for errors in zip(*(tally.errors for tally in each), strict=True)
    ]
    contrasts = comparisons.contrasts_of(cells)
    is_defined = ~np.isnan([separation.estimate.value for separation in separations])
    defined = contrasts.take(is_defined[contrasts.one] & is_defined[contrasts.other])
    tests = {
        "gaps": comparisons.gap_columns(cells, defined, separations),
        "within": comparisons.within_columns(tallies),
    }
    if rates:
        tests["ratios"] = comparisons.ratio_columns(cells, contrasts, each, rates)
    overall = {name: (cells["model"] == name) & (cells["pair"] == ALL) for name in tallies}
    at_chance = [
        name
        for name, rows in overall.items()
        if _is_at_chance([separations[row] for row in np.flatnonzero(rows)])
    ]
    for table in tests.values():
        # That a matcher works less well than another is a finding, even if it does not work.
        is_of_bias = table.get("comparison", "") != "models"
        table["p_value"][np.isin(table["model"], at_chance) & is_of_bias] = np.nan
    return _Findings(separations, rates, comparisons.judged(tests), at_chance)


def _is_at_chance(groups: list[Separation]) -> bool:
    judged = [each.estimate for each in groups if not np.isnan(each.estimate.value)]
    if not judged:
        return any(each.numbers["caveat"].endswith("do not vary") for each in groups)
    mean = sum(judged[1:], judged[0]) / len(judged) if max(map(float, judged)) < _CHANCE else None
    return mean is not None and not mean.interval(0.999)[0] > 0


def _notes(first: Tally, found: _Findings) -> list[Note]:
    said = "{model} does not tell these people apart, so no finding on bias is made for it."
    notes = [warning("at_chance", said, model=name) for name in found.at_chance]
    notes += [warning("independent_pairs", _INDEPENDENT)] * first.is_independent
    types = first.labels.cells_per_group
    for target, (fmr, _) in zip(first.targets, found.rates, strict=True):
        overall = slice(types - 1, len(first.labels.cells), types)
        if target * fmr.trials[overall].sum() * (1 + 1e-12) < 1:
            said = (
                "{impostors:,.0f} impostor pairs cannot show an FMR of {fmr:.3g}. The threshold "
                "lets none of them match, which shows only that the FMR is under {bound:.2g}."
            )
            bound = 1 - ((1 - LEVEL) / 2) ** (1 / np.nansum(fmr.units[overall]))
            sizes = {"impostors": fmr.trials[overall].sum(), "fmr": target, "bound": bound}
            notes.append(warning("no_false_match", said, **sizes))
    return notes


def _named(shifts: pd.Series, names: pd.Index) -> pd.Series:
    return pd.Series(shifts.to_numpy(), names.take(shifts.index.to_numpy()), copy=False)


def _frame(columns: Columns | list[dict], is_independent: bool) -> pd.DataFrame:
    table = pd.DataFrame(columns, copy=False)
    if is_independent:  # Its subjects are made up.
        table[table.columns.intersection(["n_subjects", "n_genuine_subjects"])] = np.nan
    return table
