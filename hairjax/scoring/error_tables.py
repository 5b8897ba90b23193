"""The tables of an audit that count errors."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from hairjax.scoring.error_counts import CellRates, cell_rates
from hairjax.scoring.fairness import fairness_rows
from hairjax.scoring.labels import ALL
from hairjax.scoring.rates import Columns, rate_columns, with_interval
from hairjax.scoring.tally import Tally


def cell_names(tallies: Mapping[str, Tally]) -> Columns:
    """The names of every matcher's cells."""
    labels = next(iter(tallies.values())).labels
    rows = [{"model": name, **labels.describe(cell)} for name in tallies for cell in labels.cells]
    return {name: np.array([row[name] for row in rows], object) for name in rows[0]}


def error_tables(
    tallies: Mapping[str, Tally], cells: Columns, dprime: Columns, rates: list[CellRates]
) -> dict[str, Any]:
    each = list(tallies.values())
    labels, parts = each[0].labels, []
    fairness: list[dict] = []
    eer = np.array([histogram.eer() for tally in each for histogram in tally.histograms])
    is_thin = np.isnan(rates[0].fnmr.size)
    caveat = np.where(np.isnan(dprime["dprime"]) == is_thin, dprime["caveat"], "")
    for number, (target, own) in enumerate(zip(each[0].targets, rates, strict=True)):
        thresholds = np.repeat([tally.thresholds[number] for tally in each], len(labels.cells))
        columns = rate_columns(labels, [tally.errors[number] for tally in each], own)
        failed = {
            f"failed_{kind}": columns[f"n_{kind}"] - dprime[f"n_{kind}"]
            for kind in ("genuine", "impostor")
        }
        about = {"target_fmr": np.full(len(eer), target), "threshold": thresholds}
        rest = {"eer": np.where(is_thin, np.nan, eer), **failed, "caveat": caveat}
        parts.append(cells | about | columns | rest)
        fairness += fairness_rows(cells, own, target)
    held_out = [_held_out(name, tally) for name, tally in tallies.items() if tally.held_out]
    return {
        "rates": _stacked(parts),
        "fairness": fairness,
        "thresholds": _stacked(held_out),
        "between_groups": _between_groups(tallies, rates[0]),
        "hardest": _stacked([_hardest(name, tally) for name, tally in tallies.items()]),
    }


def _held_out(model: str, tally: Tally) -> Columns:
    labels, held_out = tally.labels, tally.held_out
    assert held_out is not None
    errors = list(held_out.errors.values())
    cells = {name: np.tile(x, len(errors)) for name, x in cell_names({model: tally}).items()}
    limits = [each[c.a or 0, c.b or 0] for each in held_out.limits.values() for c in labels.cells]
    columns = {
        **cells,
        "threshold": tally.scale.score(np.array(limits)),
        **rate_columns(labels, errors, cell_rates(labels, errors, tally.is_independent)),
        "scheme": np.repeat(list(held_out.errors), len(labels.cells)),
        "target_fmr": np.full(len(limits), held_out.fmr),
    }
    return {name: column[cells["pair"] != ALL] for name, column in columns.items()}


def _between_groups(tallies: Mapping[str, Tally], within: CellRates) -> Columns:
    """The whole matrix, with the pairs within a group on its diagonal."""
    parts = []
    for number, (model, tally) in enumerate(tallies.items()):
        groups, types = tally.labels.groups, tally.labels.cells_per_group
        for g, h in itertools.product(range(len(groups) if tally.across_groups else 0), repeat=2):
            own = within.fmr.take([(number * len(groups) + g + 1) * types - 1])
            rates = own if g == h else tally.across_groups[min(g, h), max(g, h)]
            names = {"model": model, "group": groups[g], "other_group": groups[h]}
            counts = {"n_impostor": rates.trials, "false_matches": rates.errors}
            parts.append(
                {name: np.array([text], object) for name, text in names.items()}
                | {"threshold": np.array(tally.thresholds[:1])}
                | {name: count.astype(np.int64) for name, count in counts.items()}
                | with_interval("fmr", rates)
            )
    return _stacked(parts)


def _hardest(model: str, tally: Tally) -> Columns:
    (first, second, distance), subject = tally.hardest, tally.labels.subject
    images = {"model": np.full(len(first), model), "first": first, "second": second}
    return images | {
        "score": tally.scale.score(distance),
        "same": subject[first] == subject[second],
    }


def _stacked(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([p[name] for p in parts]) for name in (parts[0] if parts else ())}
