"""Figures of the scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hairjax.audit.names import Row, pair_name, varying
from hairjax.report import text
from hairjax.report.figures import (
    COLORS,
    INK,
    PAIR_COLORS,
    label_decades,
    legend_above,
    legend_line,
    panels,
    short,
)
from hairjax.scoring import Audit, Histogram

MOST_PANELS = 16


def shown_cells(audit: Audit) -> pd.DataFrame:
    """The rows of `dprime` that figures have room and colours for: those with the most pairs."""
    cells = audit.dprime[audit.dprime["dprime"].notna()]
    is_all = cells["pair"] == "all"
    types = cells[~is_all].groupby(["a", "b"], sort=False)["n_impostor"].sum()
    kept = types[types.rank(method="first", ascending=False) <= len(COLORS)].index
    colors = dict(zip(kept, COLORS, strict=False))
    color = [
        PAIR_COLORS[row["pair"]]
        if row["attribute"] == "hair" or row["pair"] == "all"
        else colors.get((row["a"], row["b"]), "")
        for row in cells.to_dict("records")
    ]
    room = max(1, MOST_PANELS // max(1, cells["model"].nunique()))
    groups = cells.groupby("group")["n_impostor"].sum().nlargest(room).index
    cells = cells.assign(color=color)
    return cells[(cells["color"] != "") & cells["group"].isin(groups)]


def by_model(cells: pd.DataFrame) -> Figure:
    """The paper's Figure 1: each pair type's d′ from one model to the next."""
    models, groups = pd.Index(cells["model"].unique()), cells.groupby("group", sort=False)
    figure, axes = panels(len(groups), height=3.5, sharey=True)
    for panel, (group, rows) in zip(axes, groups, strict=True):
        types = rows.groupby(["a", "b"], sort=False)
        for place, (_, line) in enumerate(types):
            x = models.get_indexer(line["model"]) + 0.05 * (place - (len(types) - 1) / 2)
            color = line["color"].iloc[0]
            panel.plot(x, line["dprime"], "o-", color=color, markersize=5)
            panel.vlines(x, line["dprime_low"], line["dprime_high"], color, alpha=0.5)
        slant: Any = {"rotation": 20, "ha": "right"} if len("".join(models)) > 36 else {}
        panel.set_xticks(range(len(models)), map(short, models), **slant)
        panel.set(xlim=(-0.4, len(models) - 0.6), ylabel="d′")
        panel.set_title(short(group) if "group" in varying(cells) else "")
        panel.grid(axis="y")
    legend_above(
        figure, {pair_name(row): legend_line(row["color"]) for row in cells.to_dict("records")}
    )
    return figure


def distributions(audit: Audit, cells: pd.DataFrame) -> Figure:
    """The paper's Figure 2."""
    figure, filled = _cell_panels(audit, cells)
    for panel, rows in filled:
        rows = [row for row in rows if row["pair"] != "all"] or rows
        histograms = [_ascending(audit.histograms[row["index"]]) for row in rows]
        low, high = _score_range(histograms)
        for row, histogram in zip(rows, histograms, strict=True):
            for counts, dashes in ((histogram.impostor, "--"), (histogram.genuine, "-")):
                x, density = _density(histogram.edges, counts, low, high)
                panel.plot(x, density, dashes, color=row["color"], linewidth=1.3)
                panel.fill_between(x, density, color=row["color"], alpha=0.07, linewidth=0)
        threshold = audit.rates["threshold"][rows[0]["index"]]
        panel.axvline(threshold, ymax=0.74, color=INK, linewidth=0.8, linestyle=":")
        name = audit.tallies[rows[0]["model"]].scale.name.title()
        panel.set(xlim=(low, high), xlabel=name, ylabel="Density", yticks=[])
        panel.set_ylim(0, panel.get_ylim()[1] * (1.05 + 0.08 * len(rows)))
        _legend(panel, rows, [f"d′ {text.number(row['dprime'])}" for row in rows], "upper left")
    styles = {"Impostor pairs": "--", "Genuine pairs": "-", "Threshold": ":"}
    legend_above(
        figure, {name: legend_line(INK, linestyle=dashes) for name, dashes in styles.items()}
    )
    return figure


def det_curves(audit: Audit, cells: pd.DataFrame) -> Figure:
    figure, filled = _cell_panels(audit, cells)
    for panel, rows in filled:
        rates = audit.rates.loc[[row["index"] for row in rows]]
        for row, (index, rate) in zip(rows, rates.iterrows(), strict=True):
            # A logarithmic axis would draw a line on to zero, through rates that were never seen.
            curve = np.array(audit.histograms[index].det())
            panel.plot(*curve[:, curve.all(0)], color=row["color"])
            if rate["fmr"] > 0 and rate["fnmr"] > 0:
                panel.plot(rate["fmr"], rate["fnmr"], "o", color=row["color"], mec="white")
        floors = 0.1 ** np.ceil(np.log10(rates[["n_impostor", "n_genuine"]].max().clip(lower=10)))
        panel.set(xlim=(floors.iloc[0], 1), ylim=(max(floors.iloc[1], 1e-4), 1))
        panel.set(xscale="log", yscale="log", xlabel="FMR", ylabel="FNMR")
        label_decades(panel.xaxis)
        label_decades(panel.yaxis)
        panel.grid()
        _legend(panel, rows, [f"EER {text.percent(eer)}" for eer in rates["eer"]], "lower left")
    return figure


def _cell_panels(
    audit: Audit, cells: pd.DataFrame
) -> tuple[Figure, Iterator[tuple[Axes, list[Row]]]]:
    """A panel for each model and group, with its cells."""
    grouped = cells.reset_index().groupby(["model", "group"], sort=False)
    figure, axes = panels(len(grouped), height=3.8 if len(grouped) == 1 else 3.2)
    rows = [group.to_dict("records") for _, group in grouped]
    for panel, (first, *_) in zip(axes, rows, strict=True):
        panel.set_title(" · ".join(short(first[name], 22) for name in varying(audit.dprime)))
    return figure, zip(axes, rows, strict=True)


def _ascending(histogram: Histogram) -> Histogram:
    way = 1 if histogram.edges[0] < histogram.edges[-1] else -1
    return Histogram(histogram.genuine[::way], histogram.impostor[::way], histogram.edges[::way])


def _score_range(histograms: list[Histogram]) -> tuple[float, float]:
    """From nearly the lowest score to nearly the highest."""
    sums = [np.cumsum(counts) for h in histograms for counts in (h.genuine, h.impostor)]
    places = np.array([np.searchsorted(s, s[-1] * np.array([2e-4, 1 - 2e-4])) for s in sums])
    low, high = histograms[0].edges[[places.min(), places.max() + 1]]
    return low - 0.03 * (high - low), high + 0.03 * (high - low)


def _density(
    edges: np.ndarray, counts: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fewer pairs get wider bins, by Scott's rule, so that noise does not pass for shape."""
    spread = np.sqrt(np.cov(edges[1:], fweights=counts, ddof=0))
    width = np.clip(3.5 * spread / np.cbrt(counts.sum()), (high - low) / 120, (high - low) / 15)
    bounds = np.arange(low - width, high + 2 * width, width)
    below = np.interp(bounds, edges, np.cumulative_sum(counts, include_initial=True))
    return bounds[:-1] + width / 2, np.diff(below) / (counts.sum() * width)


def _legend(panel: Axes, rows: list[Row], values: list[str], where: Any) -> None:
    labels = [f"{short(pair_name(r), 28)}:  {v}" for r, v in zip(rows, values, strict=True)]
    lines = [legend_line(row["color"]) for row in rows]
    panel.legend(lines, labels, loc=where, fontsize=8.5, frameon=True, edgecolor="none")
