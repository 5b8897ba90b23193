"""A run's own page: its curves, drawn from `metrics.csv`."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hairjax import files
from hairjax.audit.folder import REPORT as AUDIT_REPORT
from hairjax.report import figures, text
from hairjax.report.page import fill_template
from hairjax.runs import folder as runs

logger = logging.getLogger(__name__)

POINTS = 40
"""A curve of every step is averaged down to so many points."""

_MARK = '<p class="kicker">hairjax training run</p>'
_KINDS = {
    "augmented": ("given new hair", figures.COLORS[1]),
    "spared": ("eligible, but untouched", figures.COLORS[0]),
    "untouched": ("all untouched", figures.PAIR_COLORS["all"]),
}


class Panel(NamedTuple):
    title: str
    lines: pd.DataFrame
    """A column for each line, by step."""
    has_points: bool = False


def write_report(folder: Path) -> None:
    """Write `report.html`, unless a file of that name is someone else's."""
    path, log = folder / runs.REPORT, folder / runs.METRICS
    if path.exists() and _MARK.encode() not in path.read_bytes():
        logger.warning(f"{path} is not this run's page, and is kept: move it to get the curves.")
        return
    if not log.exists() or not log.stat().st_size:
        return
    record, metrics = runs.read_record(folder), pd.read_csv(log, index_col="step")
    validation, batch_size = _validation(metrics), record.config["optim"]["batch_size"]
    length = -(-len(metrics) // POINTS)
    ends = np.minimum((metrics.index - 1) // length * length + length, metrics.index[-1])
    training = [Panel("Loss", metrics.filter(regex="^loss").groupby(ends).mean())]
    by_kind = _by_kind(metrics, batch_size, ends)
    last = _by_kind(metrics[-max(len(metrics) // 10, 1) :], batch_size, lambda _: 0)
    page = fill_template(
        "training/run.html",
        name=folder.resolve().name,
        record=record,
        step=metrics.index[-1],
        audit=(folder / runs.EVALUATION / AUDIT_REPORT).exists()
        and f"{runs.EVALUATION}/{AUDIT_REPORT}",
        validation=validation and _draw(validation),
        latest=text.TextTable(["Measure", "Of", "Step", "Value"], _latest(validation), labels=2),
        training=_draw(training + by_kind),
        is_augmented=bool(by_kind) and _KINDS["augmented"][0] in by_kind[0].lines,
        kinds=_kinds_table(last),
    )
    files.write_text(path, page)


def _validation(metrics: pd.DataFrame) -> list[Panel]:
    """One panel of all accuracies, and one of d′ for each set and group."""
    panels: dict[str, dict[str, pd.Series]] = {}
    for column, values in metrics.filter(regex="^(accuracy|dprime)/").items():
        measure, *place, line = str(column).split("/")
        title = f"d′ on {', '.join(place)}" if measure == "dprime" else "Verification accuracy"
        if values.notna().any():
            panels.setdefault(title, {})[line] = values.dropna()
    return [Panel(title, pd.DataFrame(lines), True) for title, lines in panels.items()]


def _by_kind(metrics: pd.DataFrame, batch_size: int, spans: object) -> list[Panel]:
    """The means over images, and not over steps, in each span of steps."""
    changed = metrics["augmented"]
    counts = {"augmented": changed, "spared": metrics["eligible"] - changed}
    if not metrics["eligible"].eq(batch_size).all():
        counts["untouched"] = batch_size - changed
    panels = []
    for name, title in (("norm", "Embedding norm"), ("margin", "AdaFace's additive margin")):
        lines = {}
        for kind, count in counts.items():
            if (values := metrics.get(f"{name}_{kind}")) is not None and values.notna().any():
                sums = pd.DataFrame({"sum": values * count, "n": count * values.notna()})
                totals = sums.groupby(spans).sum()
                lines[_KINDS[kind][0]] = totals["sum"] / totals["n"]
        panels += [Panel(title, pd.DataFrame(lines))] * bool(lines)
    return panels


def _latest(panels: list[Panel]) -> list[list[str]]:
    rows = []
    for panel in panels:
        for name, line in panel.lines.items():
            step, value = line.last_valid_index(), line.dropna().iloc[-1]
            shown = text.number(value) if panel.title.startswith("d′") else text.percent(value)
            rows.append([panel.title, str(name), f"{step:,}", shown])
    return rows


def _kinds_table(panels: list[Panel]) -> text.TextTable:
    means = pd.DataFrame({panel.title: panel.lines.iloc[0] for panel in panels})
    rows = [[str(kind), *(text.number(x, 3) for x in row)] for kind, row in means.iterrows()]
    return text.TextTable(["Images in the last tenth of the steps", *means], rows)


def _draw(panels: list[Panel]) -> str:
    colors = figures.PAIR_COLORS | dict(_KINDS.values())
    with figures.style():
        figure, axes = figures.panels(len(panels), 2 if len(panels) == 4 else 3, height=2.8)
        for plot, panel in zip(axes, panels, strict=True):
            for name, line in panel.lines.items():
                style, label = ".-" if panel.has_points else "-", figures.short(name, 24)
                plot.plot(line.dropna(), style, label=label, color=colors.get(str(name)))
            plot.set(title=figures.short(panel.title, 34), xlabel="step", xlim=(0, None))
            plot.grid(axis="y")
            if list(panel.lines) != ["loss"]:
                plot.legend(fontsize=8)
        # Fixed margins, since a layout engine takes longer than a small run's training.
        figure.set_layout_engine(None)
        height = figure.get_figheight()
        figure.subplots_adjust(0.06, 0.45 / height, 0.98, 1 - 0.3 / height, 0.25, 0.42)
        return figures.publish(figure, None)
