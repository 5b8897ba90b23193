"""The audit's tables, formatted for reading."""

from collections.abc import Callable, Mapping

import pandas as pd

from hairjax.audit.names import Row, cell_name, gap_names, pair_name, varying
from hairjax.report.text import MISSING, TextTable, number, percent, scientific, span
from hairjax.scoring import Audit
from hairjax.scoring.fairness import fairness_metrics
from hairjax.scoring.gaps import Gap, widest_gap

Columns = Mapping[str, Callable[[Row], str]]

_MOST_NOTES = 12


def _interval(name: str, form: Callable[[float], str]) -> Callable[[Row], str]:
    return lambda row: span(form(row[f"{name}_low"]), form(row[f"{name}_high"]))


def _range(values: pd.Series, form: Callable[[float], str]) -> str:
    return span(form(values.min()), form(values.max()))


def _moments(kind: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        mean, spread = number(row[f"{kind}_mean"], 3), number(row[f"{kind}_std"], 3)
        return MISSING if mean == MISSING else f"{mean} ± {spread}"

    return cell


_DPRIME: Columns = {
    "d′": lambda row: number(row["dprime"]),
    "95% interval": _interval("dprime", number),
}


def dprime(audit: Audit) -> TextTable:
    columns: Columns = {
        **_DPRIME,
        "Genuine score": _moments("genuine"),
        "Impostor score": _moments("impostor"),
        "Genuine pairs": lambda row: f"{row['n_genuine']:,}",
        "Impostor pairs": lambda row: f"{row['n_impostor']:,}",
        "Subjects": lambda row: f"{row['n_subjects']:,} ({row['n_genuine_subjects']:,})",
    }
    return _by_cell(audit.dprime, columns)


def compact(audit: Audit) -> TextTable:
    """d′ and the error rates in the width of a terminal."""
    cells = audit.dprime
    columns = {**_DPRIME, "Subjects": lambda row: f"{row['n_subjects']:,}"}
    if len(audit.rates):
        cells = cells.join(audit.rates[["fmr", "fnmr"]])
        columns["FMR"] = lambda row: scientific(row["fmr"])
        columns["FNMR"] = lambda row: percent(row["fnmr"])
    return _by_cell(cells, columns)


def rates(audit: Audit) -> TextTable:
    columns: Columns = {
        "False matches": lambda row: f"{row['false_matches']:,}",
        "FMR": lambda row: scientific(row["fmr"]),
        "FMR, 95% interval": _interval("fmr", scientific),
        "False non-matches": lambda row: f"{row['false_non_matches']:,}",
        "FNMR": lambda row: percent(row["fnmr"]),
        "FNMR, 95% interval": _interval("fnmr", percent),
        "EER": lambda row: percent(row["eer"]),
    }
    return _by_cell(audit.rates, columns)


def gaps(audit: Audit) -> TextTable:
    columns, rows = varying(audit.dprime), []
    for row in audit.gaps.to_dict("records"):
        one, other, common = gap_names(row, columns)
        signed = [number(row[name], signed=True) for name in ("difference", "low", "high")]
        p_value = "< 0.001" if row["p_adjusted"] < 0.001 else number(row["p_adjusted"], 3)
        verdict = MISSING if p_value == MISSING else "yes" if row["distinguishable"] else "no"
        within = [common] if columns else []
        rows.append([*within, f"{one} − {other}", signed[0], span(*signed[1:]), p_value, verdict])
    labels = ["Within", "Compared"] if columns else ["Compared"]
    numbers = ["Difference", "95% interval", "Adjusted p", "Distinguishable"]
    return TextTable(labels + numbers, rows, len(labels))


def fairness(audit: Audit) -> TextTable:
    named = varying(audit.dprime)

    def within(row: Row) -> str:
        return " · ".join(filter(None, [*(row[name] for name in named), pair_name(row)]))

    rows, notes = [], []
    for row in audit.fairness.to_dict("records"):
        label = f"Across {row['across']}" + (f", {within(row)}" if within(row) else "")
        ratios = ("inequity_rate", "fmr_max_over_geomean", "fnmr_max_over_geomean")
        metrics = number(row["fdr"], 4), number(row["garbe"], 3), *(number(row[r]) for r in ratios)
        rows.append([label + " †" * bool(row["caveat"]), *metrics])
        notes += [f"† {label}: {row['caveat']}."] if row["caveat"] else []
    header = ["FDR", "GARBE", "Inequity rate", "FMR: max / geo. mean", "FNMR: max / geo. mean"]
    return TextTable(["Cells", *header], rows, notes=_few(notes))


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


def _by_cell(cells: pd.DataFrame, columns: Columns) -> TextTable:
    named, rows, notes = varying(cells), [], []
    for _, group in cells.groupby(["model", "group"], sort=False):
        for row in group.to_dict("records"):
            pair = pair_name(row) + " †" * bool(row["caveat"])
            rows.append([*(row[name] for name in named), pair, *(f(row) for f in columns.values())])
            if row["caveat"]:
                cell = cell_name(row, [name for name in named if name != "model"])
                notes.append(f"† {cell}, {row['caveat']}.")
        if "d′" in columns and (gap := gap_of(group)):
            said = ["gap", number(gap.size), f"{gap.highest} − {gap.lowest}"]
            rows.append([*group[named].iloc[0], *said, *[""] * (len(columns) - 2)])
    header = [*map(str.title, named), "Pair", *columns]
    return TextTable(header, rows, len(named) + 1, _few(list(dict.fromkeys(notes))))


def _few(notes: list[str]) -> list[str]:
    rest = [f"† The CSV file's caveat column has {len(notes) - _MOST_NOTES:,} more."]
    return notes[:_MOST_NOTES] + rest * (len(notes) > _MOST_NOTES)
