"""The audit's tables, formatted for reading."""

import operator
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from hairjax.audit.names import (
    Row,
    cell_name,
    gap_names,
    has_pair_types,
    pair_name,
    score_digits,
    varying,
)
from hairjax.report.text import MISSING, TextTable, factor, number, percent, scientific, span
from hairjax.scoring import Audit
from hairjax.scoring.fairness import fairness_metrics
from hairjax.scoring.gaps import Gap, widest_gap

Columns = Mapping[str, Callable[[Row], str]]

_MOST_NOTES = 12


def _interval(name: str, form: Callable[[float], str]) -> Callable[[Row], str]:
    return lambda row: span(form(row[f"{name}_low"]), form(row[f"{name}_high"]))


def _range(values: pd.Series, form: Callable[[float], str]) -> str:
    return span(form(values.min()), form(values.max()))


def _moments(kind: str, digits: Mapping[str, int]) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        mean, spread = (number(row[f"{kind}_{x}"], digits[row["model"]]) for x in ("mean", "std"))
        return MISSING if pd.isna(row["dprime"]) else f"{mean} ± {spread}"

    return cell


def _subjects(audit: Audit) -> Columns:
    if audit.dprime["n_subjects"].isna().all():
        return {}
    return {"Subjects (genuine)": lambda r: f"{r['n_subjects']:,} ({r['n_genuine_subjects']:,})"}


def _target(audit: Audit) -> Columns:
    if len(audit.cell_rates) < 2:
        return {}
    return {"Target FMR": lambda row: scientific(row["target_fmr"])}


def _verdict() -> Columns:
    def verdict(row: Row) -> str:
        if not row["distinguishable"]:
            return MISSING if pd.isna(row["p_adjusted"]) else "no"
        return "yes" if row.get("holds_without_suspects", True) else "only with suspects"

    def p_value(row: Row) -> str:
        return "< 0.001" if row["p_adjusted"] < 0.001 else number(row["p_adjusted"], 3)

    return {"Adjusted p": p_value, "Distinguishable": verdict}


def _signed(digits: Callable[[Row], int]) -> Columns:
    def form(row: Row, name: str) -> str:
        return number(row[name], digits(row), signed=True)

    return {
        "Difference": lambda row: form(row, "difference"),
        "95% interval": lambda row: span(form(row, "low"), form(row, "high")),
    }


_DPRIME: Columns = {
    "d′": lambda row: number(row["dprime"]),
    "95% interval": _interval("dprime", number),
}


def dprime(audit: Audit) -> TextTable:
    digits = {model: score_digits(audit, model) for model in audit.tallies}
    columns: Columns = {
        **_DPRIME,
        "Genuine score": _moments("genuine", digits),
        "Impostor score": _moments("impostor", digits),
        "Genuine pairs": lambda row: f"{row['n_genuine']:,}",
        "Impostor pairs": lambda row: f"{row['n_impostor']:,}",
        **_subjects(audit),
    }
    return _by_cell(audit, audit.dprime, columns)


def compact(audit: Audit) -> TextTable:
    """d′ and the error rates at the first threshold, in the width of a terminal."""
    cells, columns = audit.dprime, {**_DPRIME, **_subjects(audit)}
    if len(audit.rates):
        cells = cells.join(audit.rates[["fmr", "fnmr"]])
        columns["FMR"] = lambda row: scientific(row["fmr"])
        columns["FNMR"] = lambda row: percent(row["fnmr"])
    return _by_cell(audit, cells, columns)


def rates(audit: Audit) -> TextTable:
    columns = {
        "False matches": lambda row: f"{row['false_matches']:,}",
        "FMR": lambda row: scientific(row["fmr"]),
        "FMR, 95% interval": _interval("fmr", scientific),
        "False non-matches": lambda row: f"{row['false_non_matches']:,}",
        "FNMR": lambda row: percent(row["fnmr"]),
        "FNMR, 95% interval": _interval("fnmr", percent),
        "EER": lambda row: percent(row["eer"]),
    }
    if audit.rates[["failed_genuine", "failed_impostor"]].any(axis=None):
        columns["Failed"] = lambda row: f"{row['failed_genuine'] + row['failed_impostor']:,}"
    return _by_cell(audit, audit.rates, columns, _target(audit))


def gaps(audit: Audit) -> TextTable:
    labels = _compared(audit, "−")
    return _table(audit.gaps, labels, {**_signed(lambda _: 2), **_verdict()})


def ratios(audit: Audit) -> TextTable:
    labels = {**_target(audit), "Rate": lambda row: row["metric"].upper(), **_compared(audit, "÷")}
    columns: Columns = {
        "Ratio": lambda row: factor(row["ratio"]),
        "95% interval": lambda row: span(factor(row["low"]), factor(row["high"])),
    }
    return _table(audit.ratios, labels, {**columns, **_verdict()})


def within(audit: Audit) -> TextTable:
    digits = {model: score_digits(audit, model) for model in audit.tallies}
    columns = {
        "Subjects": lambda row: f"{row['n_subjects']:,}",
        **_signed(lambda row: digits[row["model"]]),
        **_verdict(),
    }
    tested = audit.within.dropna(subset="difference")
    return _table(tested, {**_named(audit), "Pair": pair_name}, columns)


def fairness(audit: Audit) -> TextTable:
    named = varying(audit.dprime)

    def label(row: Row) -> str:
        held = [*(row[name] for name in named), pair_name(row)]
        held += [f"FMR {form(row)}" for form in _target(audit).values()]
        return ", ".join(filter(None, [f"Across {row['across']}", " · ".join(filter(None, held))]))

    def metric(name: str, digits: int) -> Callable[[Row], str]:
        def cell(row: Row) -> str:
            ends = _interval(name, lambda value: number(value, digits))(row)
            return number(row[name], digits) + f" ({ends})" * (ends != MISSING)

        return cell

    columns = {
        "FDR": metric("fdr", 3),
        "GARBE": metric("garbe", 2),
        "Inequity rate": metric("inequity_rate", 1),
        "FMR: max / geo. mean": metric("fmr_max_over_geomean", 1),
        "FNMR: max / geo. mean": metric("fnmr_max_over_geomean", 1),
    }
    rows = audit.fairness.to_dict("records")
    notes = [f"† {label(row)}: {row['caveat']}." for row in rows if row["caveat"]]
    labels = {"Cells": lambda row: label(row) + " †" * bool(row["caveat"])}
    return _table(audit.fairness, labels, columns, notes)


def between_groups(audit: Audit) -> TextTable:
    named = [name for name in varying(audit.dprime) if name == "model"]
    rows = [
        [*cells[[*named, "group"]].iloc[0], *map(scientific, cells["fmr"])]
        for _, cells in audit.between_groups.groupby(["model", "group"], sort=False)
    ]
    header = [*map(str.title, named), "Group", *audit.between_groups["other_group"].unique()]
    return TextTable(header, rows, len(named) + 1)


def enrolment(table: pd.DataFrame) -> TextTable:
    columns: Columns = {
        "Photos": lambda row: f"{row['n_photos']:,}",
        "Failed to enrol": lambda row: f"{row['failed']:,}",
        "Share": lambda row: percent(row["fte"]),
        "95% interval": _interval("fte", percent),
    }
    return _table(table, {"Group": operator.itemgetter("group")}, columns)


def thresholds(audit: Audit) -> TextTable:
    """The spread of the held-out rates, before and after."""
    named, rows = varying(audit.dprime), []
    defined = audit.thresholds.dropna(subset=["fmr", "fnmr"])
    for _, cells in defined.groupby(["model", "scheme", "group"], sort=False):
        if len(cells) > 1:
            ranges = _range(cells["fmr"], scientific), _range(cells["fnmr"], percent)
            found = fairness_metrics(cells["fmr"], cells["fnmr"])
            metrics = number(found["fdr"], 4), number(found["garbe"], 3)
            rows.append([*cells[[*named, "scheme"]].iloc[0], *ranges, *metrics])
    rows.sort(key=lambda row: row[: len(named)])
    header = ["Threshold", "FMR, lowest to highest", "FNMR, lowest to highest", "FDR", "GARBE"]
    return TextTable([*map(str.title, named), *header], rows, len(named) + 1)


def gap_of(cells: pd.DataFrame) -> Gap | None:
    """Within one model and group."""
    return widest_gap({pair_name(row): row["dprime"] for row in cells.to_dict("records")})


def _named(audit: Audit) -> Columns:
    return {name.title(): operator.itemgetter(name) for name in varying(audit.dprime)}


def _compared(audit: Audit, sign: str) -> Columns:
    named = varying(audit.dprime)
    common: Columns = {"Within": lambda row: gap_names(row, named)[2]} if named else {}
    return {**common, "Compared": lambda row: f" {sign} ".join(gap_names(row, named)[:2])}


def _table(
    rows: pd.DataFrame, labels: Columns, columns: Columns, notes: Sequence[str] = ()
) -> TextTable:
    forms = [*labels.values(), *columns.values()]
    cells = [[form(row) for form in forms] for row in rows.to_dict("records")]
    return TextTable([*labels, *columns], cells, len(labels), _few(notes))


def _by_cell(
    audit: Audit, cells: pd.DataFrame, columns: Columns, first: Columns | None = None
) -> TextTable:
    labels, rows, notes = {**(first or {}), **_named(audit), "Pair": pair_name}, [], []
    if not has_pair_types(audit):
        cells = cells[cells["pair"] == "all"]
        labels = {name: labels[name] for name in labels if name != "Pair" or len(labels) == 1}
    unmodelled = [name for name in varying(audit.dprime) if name != "model"]
    for _, group in cells.groupby((cells["pair"] == "all").shift(fill_value=False).cumsum()):
        for row in group.to_dict("records"):
            *names, last = (form(row) for form in labels.values())
            last += " †" * bool(row["caveat"])
            rows.append([*names, last, *(form(row) for form in columns.values())])
            if row["caveat"]:
                notes.append(f"† {cell_name(row, unmodelled)}, {row['caveat']}.")
        if "d′" in columns and (gap := gap_of(group)):
            said = ["gap", number(gap.size), f"{gap.highest} − {gap.lowest}"]
            rows.append([*names, *said, *[""] * (len(columns) - 2)])
    return TextTable([*labels, *columns], rows, len(labels), _few(notes))


def _few(notes: Sequence[str]) -> list[str]:
    notes = list(dict.fromkeys(notes))
    rest = [f"† The CSV file's caveat column has {len(notes) - _MOST_NOTES:,} more."]
    return notes[:_MOST_NOTES] + rest * (len(notes) > _MOST_NOTES)
