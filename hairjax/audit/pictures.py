"""Figures of the faces themselves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hairjax.data import Dataset
from hairjax.report import text
from hairjax.report.figures import COLORS, MUTED, panels, short
from hairjax.scoring.labels import ALL, HAIR, Labels

FEWEST_IN_A_MEAN = 10
"""The mean of fewer people can still be recognised as one of them."""
_MOST_IN_A_MEAN = 1000
_MOST_FACES = 24


def mean_faces(dataset: Dataset, labels: Labels) -> Figure | None:
    """The paper's Figure 3, from one image of each subject so that nobody dominates a mean."""
    images = pd.DataFrame({"group": labels.group, "kind": labels.category, "who": labels.subject})
    images = images[images["kind"] < len(labels.categories)].drop_duplicates()
    sets = [s for s in images.groupby(["group", "kind"]) if len(s[1]) >= FEWEST_IN_A_MEAN]
    if not sets:
        return None
    sets = sets[:_MOST_FACES]
    columns = 4 if len(sets) <= 8 else 6
    figure, axes = panels(max(len(sets), columns), columns, height=10.4 / columns)
    for panel in axes:
        panel.set_axis_off()
    for panel, ((group, kind), members) in zip(axes, sets, strict=False):
        chosen = members.sample(min(len(members), _MOST_IN_A_MEAN), random_state=0).index
        names = [labels.groups[group]] * (labels.groups != (ALL,)) + [labels.categories[kind]]
        mean = dataset.images(chosen).mean(0).round().astype(np.uint8)
        _show(panel, mean, short(" · ".join(names), 96 // columns), f"{len(chosen):,} subjects")
    return figure


def hair_area(dataset: Dataset, labels: Labels) -> Figure | None:
    """The paper's Figure 4: how much of an FH image is facial hair."""
    if labels.attribute != "hair":
        return None
    images = pd.DataFrame({"group": labels.group, "area": dataset.hair_area})
    images = images[labels.category == HAIR.index("FH")].dropna()
    if images.empty:
        return None
    figure, (panel,) = panels(1, height=2.9)
    edges = np.linspace(0, max(0.05, 1.05 * images["area"].max()), 31)
    lines, names = [], []
    for color, (group, areas) in zip(COLORS, images.groupby("group")["area"], strict=False):
        shares = np.histogram(areas, edges)[0] / len(areas)
        panel.stairs(shares, edges, color=color, fill=True, alpha=0.1)
        lines.append(panel.stairs(shares, edges, color=color, linewidth=1.5))
        names.append(f"{short(labels.groups[group])}, {text.count(len(areas), 'image')}")
    panel.legend(lines, names)
    panel.set(xlabel="Share of the crop that is facial hair", ylabel="Share of FH images")
    panel.set_xlim(0, edges[-1])
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def hardest_pairs(dataset: Dataset, hardest: pd.DataFrame) -> Figure:
    figure, axes = panels(len(hardest), 4, height=1.7)
    for panel, row in zip(axes, hardest.to_dict("records"), strict=True):
        both = np.hstack(list(dataset.images([row["first"], row["second"]])))
        title = f"{'Genuine' if row['same'] else 'Impostor'}, {text.number(row['score'], 3)}"
        _show(panel, both, title, short(row["model"], 28))
    return figure


def _show(panel: Axes, image: np.ndarray, title: str, caption: str) -> None:
    panel.imshow(image, interpolation="lanczos")
    panel.set_axis_off()
    panel.set_title(title)
    panel.annotate(
        caption, (0, 0), (0, -4), "axes fraction", "offset points", va="top", color=MUTED
    )
