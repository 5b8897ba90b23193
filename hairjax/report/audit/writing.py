"""An audit as files: CSV and LaTeX tables, PDF figures, and the page."""

import logging
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hairjax import devices
from hairjax.data import Dataset
from hairjax.data.tables import write_table
from hairjax.errors import HairjaxError
from hairjax.report import figures, text
from hairjax.report.audit import findings, pictures, plots, tables
from hairjax.report.audit.evaluation import Evaluation
from hairjax.report.audit.names import pair_name
from hairjax.report.page import versions, write_page
from hairjax.scoring import widest_gaps
from hairjax.scoring.labels import Labels

logger = logging.getLogger(__name__)

_READABLE = {
    "dprime": tables.dprime,
    "gaps": tables.gaps,
    "rates": tables.rates,
    "fairness": tables.fairness,
    "thresholds": tables.thresholds,
}


def draw_faces(
    result: Evaluation, dataset: Dataset, labels: Labels, has_images: bool, examples: bool
) -> dict[str, Figure | None]:
    with figures.style():
        drawn = {"hair_area": pictures.hair_area(dataset, labels)}
        try:
            if has_images:
                drawn["mean_faces"] = pictures.mean_faces(dataset, labels)
            if examples and len(result.hardest):
                drawn["examples"] = pictures.hardest_pairs(dataset, result.hardest)
        except HairjaxError as error:  # A user's own embeddings may come from photos of any size.
            logger.warning(f"The report shows no faces, because {error}")
    return drawn


def write_report(result: Evaluation, faces: dict[str, Figure | None], folder: Path) -> None:
    """Write everything into an empty folder. `faces` is what `draw_faces` returned."""
    for name in (*_READABLE, "verification"):
        if len(getattr(result, name).columns):
            write_table(getattr(result, name), folder / f"{name}.csv")
    readable = {
        name: make(result) for name, make in _READABLE.items() if len(getattr(result, name))
    }
    readable = {name: table for name, table in readable.items() if table.rows}
    (folder / "tables").mkdir()
    for name, table in readable.items():
        (folder / "tables" / f"{name}.tex").write_text(table.latex(), encoding="utf-8")

    cells = plots.shown_cells(result)
    with figures.style():
        sources = {
            name: figures.publish(figure, folder / "figures" / f"{name}.pdf")
            for name, figure in (_draw_scores(result, cells) | faces).items()
            if figure is not None
        }
    write_page(
        folder / "report.html",
        "audit.html",
        result=result,
        attribute=result.dprime["attribute"].iloc[0],
        differences=findings.differences(result, limit=8),
        errors=findings.errors(result),
        verification=findings.verification(result.verification),
        cards=_cards(result, cells),
        tables=readable,
        figures=sources,
        is_abridged=len(cells) < result.dprime["dprime"].count(),
        most_rows=plots.MOST_ROWS,
        fewest_in_a_mean=pictures.FEWEST_IN_A_MEAN,
        scientific=text.scientific,
        versions=versions(),
        device=devices.describe(),
    )


def _draw_scores(result: Evaluation, cells: pd.DataFrame) -> dict[str, Figure]:
    drawn = {}
    if cells["model"].nunique() > 1:
        drawn["models"] = plots.by_model(cells)
    if len(cells) and result.histograms:
        drawn["distributions"] = plots.distributions(result, cells)
        drawn["det"] = plots.det_curves(result, cells)
    if result.gaps["p_value"].count():
        drawn["gaps"] = plots.gaps(result)
    if len(result.thresholds) and (cells["pair"] != "all").any():
        drawn["thresholds"] = plots.thresholds(result, cells)
    return drawn


def _cards(result: Evaluation, cells: pd.DataFrame) -> list[dict[str, str]]:
    """The headline figures, where there are few enough to take in at a glance."""
    gaps = widest_gaps(result.dprime).dropna()
    if len(gaps) != 1 or len(result.dprime) > 4:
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
    gap = {"title": "Gap", "value": text.number(gaps.iloc[0]), "detail": "between pair types"}
    return [*cards, {**gap, "color": figures.INK}]
