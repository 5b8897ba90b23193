"""Figures of the scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from hairjax.audit.names import Row, cell_name, gap_names, pair_name, varying
from hairjax.report import text
from hairjax.report.figures import COLORS, INK, MUTED, PAIR_COLORS, label_decades, panels, short
from hairjax.scoring import Audit, Histogram
from hairjax.scoring.mitigation import PER_PAIR_TYPE, SHARED

MOST_PANELS = 16
MOST_ROWS = 36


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
    _legend_above(figure, {pair_name(row): _line(row["color"]) for row in cells.to_dict("records")})
    return figure


def distributions(audit: Audit, cells: pd.DataFrame) -> Figure:
    """The paper's Figure 2."""
    figure, filled = _cell_panels(audit, cells)
    for panel, rows in filled:
        rows = [row for row in rows if row["pair"] != "all"] or rows
        histograms = [audit.histograms[row["index"]] for row in rows]
        low, high = _score_range(histograms)
        for row, histogram in zip(rows, histograms, strict=True):
            for counts, dashes in ((histogram.impostor, "--"), (histogram.genuine, "-")):
                x, density = _density(histogram.edges, counts, low, high)
                panel.plot(x, density, dashes, color=row["color"], linewidth=1.3)
                panel.fill_between(x, density, color=row["color"], alpha=0.07, linewidth=0)
        threshold = audit.rates["threshold"][rows[0]["index"]]
        panel.axvline(threshold, ymax=0.74, color=INK, linewidth=0.8, linestyle=":")
        panel.set(xlim=(low, high), xlabel="Cosine score", ylabel="Density", yticks=[])
        panel.set_ylim(0, panel.get_ylim()[1] * (1.05 + 0.08 * len(rows)))
        _legend(panel, rows, [f"d′ {text.number(row['dprime'])}" for row in rows], "upper left")
    styles = {"Impostor pairs": "--", "Genuine pairs": "-", "Threshold": ":"}
    _legend_above(figure, {name: _line(INK, linestyle=dashes) for name, dashes in styles.items()})
    return figure


def det_curves(audit: Audit, cells: pd.DataFrame) -> Figure:
    figure, filled = _cell_panels(audit, cells)
    for panel, rows in filled:
        rates = audit.rates.loc[[row["index"] for row in rows]]
        for row, (index, rate) in zip(rows, rates.iterrows(), strict=True):
            panel.plot(*audit.histograms[index].det(), color=row["color"])
            panel.plot(rate["fmr"], rate["fnmr"], "o", color=row["color"], markeredgecolor="white")
        floors = 0.1 ** np.ceil(np.log10(rates[["n_impostor", "n_genuine"]].max().clip(lower=10)))
        panel.set(xlim=(max(floors.iloc[0], 1e-7), 1), ylim=(max(floors.iloc[1], 1e-4), 1))
        panel.set(xscale="log", yscale="log", xlabel="FMR", ylabel="FNMR")
        label_decades(panel.xaxis)
        label_decades(panel.yaxis)
        panel.grid()
        _legend(panel, rows, [f"EER {text.percent(eer)}" for eer in rates["eer"]], "lower left")
    return figure


def gaps(audit: Audit) -> Figure:
    """The clearest differences, in the order of their table."""
    tested = audit.gaps.dropna(subset="p_value").nsmallest(MOST_ROWS, "p_value").sort_index()
    figure, (panel,) = panels(1, height=0.85 + 0.27 * len(tested))
    colors = np.where(tested["distinguishable"], COLORS[1], MUTED).tolist()
    panel.axvline(0, color=INK, linewidth=0.8)
    panel.hlines(range(len(tested)), tested["low"], tested["high"], colors)
    faces = np.where(tested["distinguishable"], COLORS[1], "white")
    panel.scatter(tested["difference"], range(len(tested)), 34, faces, edgecolors=colors, zorder=3)
    names = [gap_names(row, varying(audit.dprime)) for row in tested.to_dict("records")]
    labels = [
        f"{short(common)}{':  ' if common else ''}{short(one)} − {short(other)}"
        for one, other, common in names
    ]
    _name_rows(panel, labels)
    panel.set_xlabel("Difference in d′")
    return figure


def thresholds(audit: Audit, cells: pd.DataFrame) -> Figure:
    """Each cell's held-out rates, at the shared threshold and at its own."""
    keys = ["model", "group", "pair", "a", "b"]
    shown = audit.thresholds.merge(cells[[*keys, "color"]])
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
        panel.set(xlabel=rate.upper(), xlim=(0, 1.05 * widest if widest > 0 else None))
        panel.xaxis.set_major_formatter(form)
        panel.locator_params(axis="x", nbins=5)
        _name_rows(
            panel, [short(cell_name(r, varying(cells)), 64) for r in before.to_dict("records")]
        )
    axes[0].axvline(before["target_fmr"].iloc[0], color=INK, linewidth=0.8, linestyle=":")
    marks = {"One shared threshold": "white", "A threshold per pair type": INK}
    entries = {name: _line(INK, marker="o", mfc=face, ls="") for name, face in marks.items()}
    _legend_above(figure, {**entries, "Target FMR": _line(INK, linestyle=":")})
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


def _score_range(histograms: list[Histogram]) -> tuple[float, float]:
    """From nearly the lowest score to nearly the highest."""
    shares = [share for h in histograms for share in (h.det()[0], 1 - h.det()[1])]
    places = np.array([np.searchsorted(share, [2e-4, 1 - 2e-4]) for share in shares])
    high, low = histograms[0].edges[[places.min() - 1, places.max()]]
    return low - 0.03 * (high - low), high + 0.03 * (high - low)


def _density(
    edges: np.ndarray, counts: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fewer pairs get wider bins, by Scott's rule, so that noise does not pass for shape."""
    spread = np.sqrt(np.cov(edges[1:], fweights=counts, ddof=0))
    width = np.clip(3.5 * spread / np.cbrt(counts.sum()), (high - low) / 120, (high - low) / 15)
    bounds = np.arange(low - width, high + 2 * width, width)
    above = np.interp(-bounds, -edges, np.cumulative_sum(counts, include_initial=True))
    return bounds[:-1] + width / 2, -np.diff(above) / (counts.sum() * width)


def _name_rows(panel: Axes, labels: list[str]) -> None:
    panel.set_yticks(range(len(labels)), labels, color=INK)
    panel.set_ylim(len(labels) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    panel.grid(axis="x")


def _legend(panel: Axes, rows: list[Row], values: list[str], where: Any) -> None:
    labels = [f"{short(pair_name(r), 28)}:  {v}" for r, v in zip(rows, values, strict=True)]
    lines = [_line(row["color"]) for row in rows]
    panel.legend(lines, labels, loc=where, fontsize=8.5, frameon=True, edgecolor="none")


def _legend_above(figure: Figure, entries: dict[str, Line2D]) -> None:
    labels = [short(label, 28) for label in entries]
    figure.legend(list(entries.values()), labels, loc="outside upper right", ncols=4)


def _line(color: str, **looks: Any) -> Line2D:
    return Line2D([], [], color=color, **looks)
