"""The paper's Figures 1 and 6: d′ along an axis for each group, with the gap below it."""

import itertools

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hairjax.report import figures
from hairjax.scoring.labels import ALL
from hairjax.studies import Figure
from hairjax.studies.comparison import GAP

MOST_GROUPS = 6
_MOST_NAMED_POINTS = 5
_STROKES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))


def draw_curves(layout: Figure, numbers: pd.DataFrame) -> matplotlib.figure.Figure:
    """Call it within `figures.style()`. An unfinished row leaves a break in its line."""
    typed = numbers[numbers["pair"] != ALL]
    numbers = typed if len(typed) else numbers
    groups = numbers["group"].unique()[:MOST_GROUPS]
    strokes = dict(zip(numbers["section"].unique(), itertools.cycle(_STROKES)))
    heights = [3.0, 1.2] if (numbers["pair"] == GAP).any() else [3.0]
    blocks = [groups[start : start + 2] for start in range(0, len(groups), 2)]

    size = figures.WIDTH, len(blocks) * (sum(heights) + 0.6) + 0.3
    figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(
        len(blocks) * len(heights), len(blocks[0]), height_ratios=heights * len(blocks)
    )
    first: dict[int, Axes] = {}
    for (place, group), level in itertools.product(enumerate(groups), range(len(heights))):
        cell = grid[place // 2 * len(heights) + level, place % 2]
        axes = figure.add_subplot(cell, sharex=first.get(0), sharey=first.get(level))
        first.setdefault(level, axes)
        is_here = (numbers["group"] == group) & ((numbers["pair"] == GAP) == bool(level))
        _draw_lines(axes, numbers[is_here], strokes)
        axes.set_ylabel("" if place % 2 else ("d′", "Gap")[level])
        if level == 0 and group != ALL:
            axes.set_title(figures.short(group))
        if level == len(heights) - 1:
            axes.set_xlabel(layout.x_label)
        else:
            axes.tick_params(labelbottom=False)
    _set_x_axis(first[0], layout)
    if 1 in first:
        first[1].set_ylim(0, 1.15 * first[1].get_ylim()[1])

    pairs = [pair for pair in numbers["pair"].unique() if pair != GAP]
    keys = [Line2D([], [], color=figures.PAIR_COLORS[p], linewidth=3, label=p) for p in pairs]
    keys += [
        Line2D([], [], color=figures.INK, ls=line, marker=marker, ms=3.5, label=figures.short(name))
        for name, (line, marker) in strokes.items()
        if name
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=6, handlelength=2.8)
    return figure


def _draw_lines(axes: Axes, numbers: pd.DataFrame, strokes: dict[str, tuple[str, str]]) -> None:
    axes.grid(axis="y")
    for (section, pair), points in numbers.sort_values("x").groupby(["section", "pair"]):
        line, marker = strokes[str(section)]
        color = figures.PAIR_COLORS.get(str(pair), figures.INK)
        x, y = points["x"], points["mean"]
        axes.errorbar(x, y, points["std"], fmt="none", ecolor=color, elinewidth=0.9, alpha=0.5)
        axes.plot(x, y, color=color, linestyle=line, marker=marker, markersize=3.5)


def _set_x_axis(axes: Axes, layout: Figure) -> None:
    """The whole axis, finished or not. A few points on one line are named by their rows."""
    places = [float(row.x or 0) for row in layout.rows]
    if layout.log_x:
        axes.set_xscale("log")
        figures.label_decades(axes.xaxis)
    is_named = len(set(places)) == len(places) <= _MOST_NAMED_POINTS
    if is_named:
        names = [figures.short(row.label).replace(", ", "\n") for row in layout.rows]
        axes.set_xticks(places, [f"{_brief(x)}\n{n}" for x, n in zip(places, names, strict=True)])
    for panel in axes.figure.axes:
        panel.update_datalim([(x, 0) for x in places], updatey=False)
        panel.margins(x=0.1 if is_named else 0.04)
        panel.tick_params(axis="x", labelsize=7.5 if is_named else None)


def _brief(x: float) -> str:
    for unit, suffix in ((1e6, "M"), (1e3, "K")):
        if x >= unit:
            return f"{x / unit:.3g}{suffix}"
    return f"{x:g}"
