"""The counterfactual's result, in words and as tables."""

import pandas as pd
from matplotlib.figure import Figure

from hairjax.audit.counterfactual.experiment import Experiment
from hairjax.audit.names import Row, varying
from hairjax.report.figures import panels
from hairjax.report.text import MISSING, TextTable, number, percent, scientific, span

_METRICS = {
    "genuine": "Genuine score",
    "fnmr": "FNMR",
    "fmr": "FMR",
}
_EFFECTS = {"beard": "Beard", "sham": "Sham", "net": "Beard net of sham", "real": "Real beards"}
_MOST_SENTENCES = 6
_EXAMPLES = 8


def sentences(effects: pd.DataFrame) -> list[str]:
    """What the beard itself does, for each matcher and group."""
    if effects.empty:
        return []
    said, net = [], effects[effects["effect"] == "net"]
    for (model, group), rows in net.groupby(["model", "group"], sort=False):
        names = {"model": f" with {model}", "group": f" in group {group}"}
        where = "".join(names[name] for name in varying(effects))
        clear = [_clause(row) for row in rows.to_dict("records") if row["distinguishable"]]
        what = "; it ".join(clear) or "has no effect that is distinguishable from the sham’s"
        said.append(f"Net of a sham, a pasted beard{where} {what}.")
    rest = ["counterfactual_effects.csv has the others."] * (len(said) > _MOST_SENTENCES)
    return said[:_MOST_SENTENCES] + rest


def effects_table(effects: pd.DataFrame, intervals: bool = True) -> TextTable:
    """Without `intervals` it fits a terminal."""
    named, rows = varying(effects), []
    for (*names, metric), own in effects.groupby([*named, "metric"], sort=False):
        cells = {row["effect"]: _effect(row, intervals) for row in own.to_dict("records")}
        rows.append([*names, _METRICS[metric], *(cells.get(name, MISSING) for name in _EFFECTS)])
    header = [*map(str.capitalize, named), "Change in", *_EFFECTS.values()]
    said = "The paste is on one photo of a genuine pair, and on both of an impostor pair."
    return TextTable(header, rows, len(named) + 1, [said])


def conditions_table(table: pd.DataFrame) -> TextTable:
    named = varying(table)
    columns = {
        "Genuine score": ("genuine_mean", lambda x: number(x, 3)),
        "Impostor score": ("impostor_mean", lambda x: number(x, 3)),
        "d′": ("dprime", number),
        "FMR": ("fmr", scientific),
        "FNMR": ("fnmr", percent),
        "Genuine pairs": ("n_genuine", "{:,}".format),
        "Impostor pairs": ("n_impostor", "{:,}".format),
    }
    columns = {title: column for title, column in columns.items() if column[0] in table}
    rows = [
        [*(row[n] for n in named), row["condition"], *(f(row[n]) for n, f in columns.values())]
        for row in table.to_dict("records")
    ]
    return TextTable([*map(str.capitalize, named), "Condition", *columns], rows, len(named) + 1)


def examples(experiment: Experiment) -> Figure:
    sample = experiment.sample(_EXAMPLES)
    count = len(sample["clean"])
    figure, axes = panels(len(sample) * count, count, height=1.35)
    for row, (kind, images) in enumerate(sample.items()):
        axes[row * count].set_title(kind.capitalize())
        for panel, image in zip(axes[row * count :], images, strict=False):
            panel.imshow(image, interpolation="lanczos")
            panel.set_axis_off()
    return figure


def _form(metric: str, value: float) -> str:
    if metric == "genuine":
        return number(value, 3, signed=True)
    return number(value, 2 if value < 10 else 0)


def _effect(row: Row, intervals: bool) -> str:
    value, low, high = (_form(row["metric"], row[name]) for name in ("value", "low", "high"))
    if row["value"] == float("inf"):  # The other condition has no errors.
        return f"at least {low}×" if row["low"] > 1 else MISSING
    value += "×" * (row["metric"] != "genuine")
    return f"{value} ({span(low, high)})" if intervals else value


def _clause(row: Row) -> str:
    if row["metric"] == "genuine":
        return f"changes a man’s score against his own photos by {_effect(row, True)}"
    what = "the FNMR" if row["metric"] == "fnmr" else "the FMR of two such men"
    return f"makes {what} {_effect(row, True)} as high"
