"""An audit's page, with its figures and readable tables."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from hairjax import devices
from hairjax.audit import interval_plots, pictures, plots, side_results, tables
from hairjax.audit.counterfactual import words
from hairjax.audit.headline import headline
from hairjax.audit.names import has_pair_types, plain_name
from hairjax.errors import HairjaxError
from hairjax.files import write_text
from hairjax.report import figures, text
from hairjax.report.page import fill_template
from hairjax.scoring import Audit

if TYPE_CHECKING:
    from hairjax.audit.evaluation import Evaluation

logger = logging.getLogger(__name__)

_FEWEST_ON_A_CARD = 10  # False matches. Large type would make much of a difference among fewer.
_READABLE = {
    "dprime": tables.dprime,
    "gaps": tables.gaps,
    "within": tables.within,
    "ratios": tables.ratios,
    "between_groups": tables.between_groups,
    "rates": tables.rates,
    "fairness": tables.fairness,
    "thresholds": tables.thresholds,
}


def render(result: "Evaluation", folder: Path | None = None) -> str:
    """The page. Its figures also go to `folder` as PDF, and its tables as LaTeX."""
    readable = {name: f(result) for name, f in _READABLE.items() if len(getattr(result, name))}
    readable |= side_results.readable(result, for_page=True)
    readable = {name: table for name, table in readable.items() if table.rows}
    if folder:
        for name, table in readable.items():
            write_text(folder / "tables" / f"{name}.tex", table.latex())
    cells = plots.shown_cells(result)
    with figures.style():
        sources = {
            name: figures.publish(figure, folder and folder / "figures" / f"{name}.pdf")
            for name, figure in draw(result).items()
        }
    return fill_template(
        "audit/audit.html",
        result=result,
        attribute=result.dprime["attribute"].iloc[0] if has_pair_types(result) else "",
        tally=next(iter(result.tallies.values())),
        headline=headline(result, limit=4),
        other_results=side_results.sentences(result),
        cards=_cards(result, cells),
        tables=readable,
        figures=sources,
        is_abridged=len(cells) < result.dprime["dprime"].count(),
        most_rows=interval_plots.MOST_ROWS,
        fewest_in_a_mean=pictures.FEWEST_IN_A_MEAN,
        scientific=text.scientific,
        device=devices.describe(),
    )


@figures.style()
def draw(result: "Evaluation") -> dict[str, Figure]:
    """Every figure that the result has the data for."""
    cells, inputs = plots.shown_cells(result), result.inputs
    drawn: dict[str, Figure | None] = {}
    if cells["model"].nunique() > 1:
        drawn["models"] = plots.by_model(cells)
    if len(cells) and result.histograms:
        drawn["distributions"] = plots.distributions(result, cells)
        drawn["det"] = plots.det_curves(result, cells)
    if result.gaps["p_value"].count():
        drawn["gaps"] = interval_plots.gaps(result)
    if len(result.ratios) and result.ratios["p_value"].count():
        drawn["ratios"] = interval_plots.ratios(result)
    if len(result.thresholds) and (cells["pair"] != "all").any():
        drawn["thresholds"] = interval_plots.thresholds(result, cells)
    dataset = inputs.scored
    drawn["hair_area"] = pictures.hair_area(dataset, inputs.labels)
    try:
        if inputs.has_images:
            drawn["mean_faces"] = pictures.mean_faces(dataset, inputs.labels)
        if inputs.options.examples and len(result.hardest):
            drawn["examples"] = pictures.hardest_pairs(dataset, result.hardest)
        if inputs.options.examples and "counterfactual" in inputs.extras:
            drawn["pastes"] = words.examples(inputs.extras["counterfactual"])  # type: ignore[arg-type]
    except HairjaxError as error:  # A user's own embeddings may come from photos of any size.
        logger.warning(f"The report shows no faces, because {error}")
    return {name: figure for name, figure in drawn.items() if figure is not None}


def _cards(result: Audit, cells: pd.DataFrame) -> list[dict[str, Any]]:
    """Each cell's chief figures, where there are few enough to take in at a glance."""
    typed = cells[cells["pair"] != "all"]
    shown = typed if len(typed) else cells
    if not 2 <= len(shown) <= 4 or len(result.tallies) > 1:
        return []
    rates = result.rates.loc[shown.index] if len(result.rates) else None
    cards = []
    for index, row in shown.to_dict("index").items():
        dprime = text.number(row["dprime"])
        value, ends = f"d′ {dprime}", [text.number(row[f"dprime_{x}"]) for x in ("low", "high")]
        details = [f"95% interval {text.span(*ends)}"]
        if rates is not None and rates["false_matches"].min() >= _FEWEST_ON_A_CARD:
            own = rates.loc[[index]].iloc[0]
            value = f"1 in {text.factor(1 / own['fmr'])}"
            details = ["impostor pairs match", f"FNMR {text.percent(own['fnmr'])} · d′ {dprime}"]
        title = plain_name(result, row)
        cards.append({"title": title, "color": row["color"], "value": value, "details": details})
    return cards
