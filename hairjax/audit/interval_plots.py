"""Figures of comparisons, with a row and an interval for each."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from hairjax.audit.names import CELL, cell_name, gap_names, inverted, varying
from hairjax.report import text
from hairjax.report.figures import (
    COLORS,
    INK,
    MUTED,
    legend_above,
    legend_line,
    name_rows,
    panels,
    short,
)
from hairjax.scoring import Audit
from hairjax.scoring.mitigation import PER_PAIR_TYPE, SHARED

MOST_ROWS = 24

_WIDEST_RATIO = 50
_COMPARED = [*CELL, *(f"other_{name}" for name in CELL)]


def gaps(audit: Audit) -> Figure:
    """The clearest differences, in the order of their table."""
    tested = audit.gaps.dropna(subset="p_value").nsmallest(MOST_ROWS, "p_value").sort_index()
    figure, (panel,) = panels(1, height=0.85 + 0.27 * len(tested))
    panel.axvline(0, color=INK, linewidth=0.8)
    _intervals(panel, np.arange(len(tested)), tested["difference"], tested)
    name_rows(panel, _compared(audit, tested, "−"))
    panel.set_xlabel("Difference in d′")
    return figure


def ratios(audit: Audit) -> Figure:
    """The clearest ratios at the first threshold, with FMR beside FNMR."""
    tested = audit.ratios.dropna(subset="p_value")
    tested = tested[~(tested["target_fmr"] - tested["target_fmr"].iloc[0]).abs().gt(0)]
    # As in the findings, the cell with the higher rate comes first: by FMR, if that was tested.
    is_below = tested.groupby(_COMPARED)["ratio"].transform("first") < 1
    both = zip(tested.to_dict("records"), is_below, strict=True)
    tested = pd.DataFrame([inverted(row) if below else row for row, below in both])
    rows = tested.sort_values("p_value").drop_duplicates(_COMPARED)[:MOST_ROWS].sort_index()
    figure, axes = panels(2, height=1.05 + 0.27 * len(rows), sharey=True)
    for panel, metric in zip(axes, ("fmr", "fnmr"), strict=True):
        own = rows[_COMPARED].assign(y=range(len(rows))).merge(tested[tested["metric"] == metric])
        ends = own[["low", "high"]].clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        known = own["ratio"][own["ratio"].between(0, np.inf, "neither")]
        reach = np.exp(np.abs(np.log([1.5, *ends["low"], *ends["high"], *known])).max() * 1.05)
        shown = own.assign(**own[["low", "high"]].clip(1 / reach, reach))
        panel.axvline(1, color=INK, linewidth=0.8)
        _intervals(panel, shown["y"].to_numpy(), known.reindex(own.index), shown)
        panel.set(xscale="log", xlim=(1 / reach, reach), xlabel=f"Ratio of {metric.upper()}")
        steps = (1,) if reach > 12 else (1, 2, 5) if reach > 2.2 else (1, 1.5, 2, 5, 7)
        panel.xaxis.set_major_locator(LogLocator(subs=steps))
        panel.xaxis.set_minor_locator(NullLocator())
        panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
        name_rows(panel, _compared(audit, rows, "÷"))
    return figure


def thresholds(audit: Audit, cells: pd.DataFrame) -> Figure:
    """Each cell's held-out rates, at the shared threshold and at its own."""
    shown = audit.thresholds.merge(cells[[*CELL, "color"]])
    before, after = (shown[shown["scheme"] == s][:MOST_ROWS] for s in (SHARED, PER_PAIR_TYPE))
    figure, axes = panels(2, height=1.2 + 0.3 * len(before), sharey=True)
    colors, y = before["color"].tolist(), np.arange(len(before))
    forms: Any = (lambda x, _: text.scientific(x)), PercentFormatter(1)
    for panel, rate, form in zip(axes, ("fmr", "fnmr"), forms, strict=True):
        for rows, shift, faces in ((before, -0.15, "white"), (after, 0.15, colors)):
            panel.hlines(y + shift, rows[f"{rate}_low"], rows[f"{rate}_high"], colors, alpha=0.45)
            panel.scatter(
                rows[rate], y + shift, 30, faces, edgecolors=colors, zorder=3, clip_on=False
            )
        # The interval of a cell with no errors is so wide that it would squeeze all the others.
        widest = shown[f"{rate}_high"][shown[rate] > 0].max()
        widest = np.fmax(widest, before["target_fmr"].iloc[0] * (rate == "fmr"))
        panel.set(xlabel=rate.upper(), xlim=(0, 1.05 * widest if widest > 0 else None))
        panel.xaxis.set_major_formatter(form)
        panel.locator_params(axis="x", nbins=5)
        name_rows(
            panel, [short(cell_name(r, varying(cells)), 64) for r in before.to_dict("records")]
        )
    axes[0].axvline(before["target_fmr"].iloc[0], color=INK, linewidth=0.8, linestyle=":")
    marks = {"One shared threshold": "white", "A threshold per pair type": INK}
    entries = {name: legend_line(INK, marker="o", mfc=face, ls="") for name, face in marks.items()}
    legend_above(figure, {**entries, "Target FMR": legend_line(INK, linestyle=":")})
    return figure


def _intervals(panel: Axes, y: np.ndarray, values: pd.Series, rows: pd.DataFrame) -> None:
    colors = np.where(rows["distinguishable"], COLORS[1], MUTED).tolist()
    faces = np.where(rows["distinguishable"], COLORS[1], "white").tolist()
    if len(rows):
        panel.hlines(y, rows["low"], rows["high"], colors)
        panel.scatter(values, y, 34, faces, edgecolors=colors, zorder=3, clip_on=False)


def _compared(audit: Audit, rows: pd.DataFrame, sign: str) -> list[str]:
    names = [gap_names(row, varying(audit.dprime)) for row in rows.to_dict("records")]
    return [
        f"{short(common, 28)}{':  ' if common else ''}{short(one, 24)} {sign} {short(other, 24)}"
        for one, other, common in names
    ]
