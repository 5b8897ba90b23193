"""The result of 1:N search, in words and as a table."""

import pandas as pd

from hairjax.audit.names import Row, varying
from hairjax.report.text import MISSING, TextTable, percent, span

_STYLES = {"CS": "clean-shaven", "FH": "with facial hair"}


def sentences(search: pd.DataFrame) -> list[str]:
    """For each matcher, the best and the worst served probes of its largest gallery of one kind."""
    said = []
    for model, rows in search.groupby("model", sort=False) if len(search) else ():
        rows = rows.dropna(subset="fnir_low")
        of_one_kind = rows[(rows["a"] != "") & rows["a"].duplicated(keep=False)]
        rows = of_one_kind if len(of_one_kind) else rows[rows["b"] == ""]
        if rows.empty:
            continue
        rows = rows[rows["a"] == rows.groupby("a")["n_probes"].sum().idxmax()].sort_values("fnir")
        worst, best = rows.iloc[[-1, 0]].to_dict("records")
        whose = f" with {model}" if search["model"].nunique() > 1 else ""
        enrolled = f" {_style(worst, 'a')}" if worst["a"] else ""
        misses = [_misses(row) for row in ([worst, best] if len(rows) > 1 else [worst])]
        said.append(
            f"Searching{whose} among {worst['n_gallery']:,} photos enrolled{enrolled}, at an FPIR "
            f"of {100 * worst['target_fpir']:.3g}%, the right person is missed in "
            f"{', and in '.join(misses)}." + " That difference was not tested." * (len(rows) > 1)
        )
    return said


def readable(search: pd.DataFrame, intervals: bool = True) -> TextTable:
    """Without `intervals` it fits a terminal."""
    named, rows = varying(search), []
    marks: dict[str, str] = {}
    rates = {"rank1": "Rank-1", "fnir": "FNIR", "fpir": "FPIR"}
    for row in search.to_dict("records"):
        mark = marks.setdefault(row["caveat"], f"†{len(marks) + 1}") if row["caveat"] else ""
        cells = [*(row[name] for name in named), row["a"] or "all", f"{row['b'] or 'all'} {mark}"]
        cells += [_with_interval(row, name) if intervals else percent(row[name]) for name in rates]
        cells += [f"{row['n_probes']:,} ({row['n_subjects']:,})", f"{row['n_gallery']:,}"]
        rows.append(cells)
    labels = [*map(str.title, named), "Enrolled", "Searched"]
    header = [*labels, *rates.values(), "Probes (people)", "Gallery"]
    return TextTable(header, rows, len(labels), [f"{mark} {text}." for text, mark in marks.items()])


def _style(row: Row, side: str) -> str:
    return (
        _STYLES[row[side]] if row["attribute"] == "hair" else f"with {row['attribute']} {row[side]}"
    )


def _misses(row: Row) -> str:
    photos = f" made {_style(row, 'b')}" if row["b"] else ""
    group = f" in group {row['group']}" if row["group"] != "all" else ""
    interval = span(percent(row["fnir_low"]), percent(row["fnir_high"]))
    return f"{percent(row['fnir'])} of searches{photos}{group} (95% interval {interval})"


def _with_interval(row: Row, name: str) -> str:
    interval = span(percent(row[f"{name}_low"]), percent(row[f"{name}_high"]))
    return percent(row[name]) + f" ({interval.replace('%', '')})" * (interval != MISSING)
