"""An audit's page, with its figures and readable tables."""

import logging
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hairjax import devices
from hairjax.audit import findings, pictures, plots, tables
from hairjax.audit.inputs import AuditInputs
from hairjax.audit.names import pair_name
from hairjax.errors import HairjaxError
from hairjax.files import write_text
from hairjax.report import figures, text
from hairjax.report.page import fill_template
from hairjax.scoring import Audit

logger = logging.getLogger(__name__)

_READABLE = {
    "dprime": tables.dprime,
    "gaps": tables.gaps,
    "rates": tables.rates,
    "fairness": tables.fairness,
    "thresholds": tables.thresholds,
}


def render(
    result: Audit, inputs: AuditInputs, verification: pd.DataFrame, folder: Path | None = None
) -> str:
    """The page. Its figures also go to `folder` as PDF, and its tables as LaTeX."""
    readable = {name: f(result) for name, f in _READABLE.items() if len(getattr(result, name))}
    readable = {name: table for name, table in readable.items() if table.rows}
    if folder:
        for name, table in readable.items():
            write_text(folder / "tables" / f"{name}.tex", table.latex())
    cells = plots.shown_cells(result)
    with figures.style():
        sources = {
            name: figures.publish(figure, folder and folder / "figures" / f"{name}.pdf")
            for name, figure in draw(result, inputs).items()
        }
    return fill_template(
        "audit/audit.html",
        result=result,
        attribute=inputs.labels.attribute,
        differences=findings.differences(result, limit=8),
        errors=findings.errors(result),
        verification=findings.verification(verification),
        cards=_cards(result, cells),
        tables=readable,
        figures=sources,
        is_abridged=len(cells) < result.dprime["dprime"].count(),
        most_rows=plots.MOST_ROWS,
        fewest_in_a_mean=pictures.FEWEST_IN_A_MEAN,
        scientific=text.scientific,
        device=devices.describe(),
    )


@figures.style()
def draw(result: Audit, inputs: AuditInputs) -> dict[str, Figure]:
    """Every figure that the result has the data for."""
    cells = plots.shown_cells(result)
    drawn: dict[str, Figure | None] = {}
    if cells["model"].nunique() > 1:
        drawn["models"] = plots.by_model(cells)
    if len(cells) and result.histograms:
        drawn["distributions"] = plots.distributions(result, cells)
        drawn["det"] = plots.det_curves(result, cells)
    if result.gaps["p_value"].count():
        drawn["gaps"] = plots.gaps(result)
    if len(result.thresholds) and (cells["pair"] != "all").any():
        drawn["thresholds"] = plots.thresholds(result, cells)
    dataset = inputs.dataset.select(inputs.keep)
    drawn["hair_area"] = pictures.hair_area(dataset, inputs.labels)
    try:
        if inputs.has_images:
            drawn["mean_faces"] = pictures.mean_faces(dataset, inputs.labels)
        if inputs.options.examples and len(result.hardest):
            drawn["examples"] = pictures.hardest_pairs(dataset, result.hardest)
    except HairjaxError as error:  # A user's own embeddings may come from photos of any size.
        logger.warning(f"The report shows no faces, because {error}")
    return {name: figure for name, figure in drawn.items() if figure is not None}


def _cards(result: Audit, cells: pd.DataFrame) -> list[dict[str, str]]:
    """The headline figures, where there are few enough to take in at a glance."""
    gap = tables.gap_of(result.dprime)
    if gap is None or len(result.dprime) > 4:
        return []
    cards = [
        {
            "title": f"d′, {pair_name(row)} pairs",
            "value": text.number(row["dprime"]),
            "detail": text.span(text.number(row["dprime_low"]), text.number(row["dprime_high"])),
            "color": row["color"],
        }
        for row in cells.to_dict("records")
    ]
    last = {"title": "Gap", "value": text.number(gap.size), "detail": "between pair types"}
    return [*cards, {**last, "color": figures.INK}]
