"""A study as files and as terminal text."""

import collections
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from hairjax.data.tables import write_table
from hairjax.files import write_text
from hairjax.report import figures, text
from hairjax.report.page import fill_template
from hairjax.studies import Figure, Table
from hairjax.studies.findings import Findings
from hairjax.studies.report.curves import MOST_GROUPS, draw_curves
from hairjax.studies.report.grid import make_grid, verdict_sentence
from hairjax.studies.store import REPORT


def write_study_report(findings: Findings, workdir: Path) -> None:
    """Write `report.html`, and each table and figure in `tables/` and `figures/`."""
    outcomes = findings.outcomes.values()
    page = fill_template(
        "studies/report/study.html",
        title=findings.plan.study.title,
        progress=_progress(findings),
        is_complete=len(outcomes) == len(findings.runs),
        is_synthetic=any(outcome.is_synthetic for outcome in outcomes),
        test_set=next((outcome.test_set for outcome in outcomes), None),
        warnings=_merged(outcome.warnings for outcome in outcomes),
        notes=_merged(outcome.notes for outcome in outcomes),
        failures=findings.failures,
        exhibits=[_write_exhibit(table, findings, workdir) for table in findings.plan.study.tables],
        runs=findings.runs.to_dict("records"),
        outcomes=findings.outcomes,
        most_groups=MOST_GROUPS,
    )
    write_text(workdir / REPORT, page)


def text_summary(findings: Findings) -> str:
    """The tables as the terminal shows them, and then what went wrong."""
    paragraphs = []
    for table in findings.plan.study.tables:
        if (numbers := findings.tables.get(table.name)) is not None:
            lines = table.title or table.name, verdict_sentence(numbers)
            paragraphs += ["\n".join(map(text.printable, lines)), make_grid(numbers).flat().plain()]
    ending = _merged(outcome.warnings for outcome in findings.outcomes.values())
    ending += [f"Failed: {name}: {reason}" for name, reason in findings.failures.items()]
    return "\n\n".join(
        [*paragraphs, "\n".join(map(text.printable, [*ending, _progress(findings)]))]
    )


def plan_summary(plan: pd.DataFrame) -> str:
    """The size of a study, from the table of `plan.csv`."""
    seen, given = plan["images_seen"], plan["checkpoint"].count()
    summary = text.count(len(plan), "run")
    if given:
        summary += f", {given} of them only audited"
    if seen.sum():
        summary += f". Over all epochs, training sees {seen.sum():,} images"
    if unknown := seen.isna().sum():
        summary += f". Not counted: the images of {text.count(unknown, 'run')}, whose data decides"
    return summary + "."


def _write_exhibit(table: Table, findings: Findings, workdir: Path) -> dict[str, Any]:
    numbers = findings.tables.get(table.name)
    paths = {
        suffix: workdir / "tables" / f"{table.name}.{suffix}" for suffix in ("csv", "md", "tex")
    }
    pdf = workdir / "figures" / f"{table.name}.pdf"
    if numbers is None:
        for path in (*paths.values(), pdf):
            path.unlink(missing_ok=True)  # Of an earlier test set or recipe.
        return {"layout": table, "grid": None}
    grid, source = make_grid(numbers), None
    write_table(numbers, paths["csv"])
    for suffix, content in (("md", grid.flat().markdown()), ("tex", grid.latex())):
        write_text(paths[suffix], content)
    if isinstance(table, Figure):
        with figures.style():
            source = figures.publish(draw_curves(table, numbers), pdf)
    return {"layout": table, "grid": grid, "figure": source, "verdict": verdict_sentence(numbers)}


def _progress(findings: Findings) -> str:
    counts = findings.runs["status"].value_counts()
    rest = {"failed": "failed", "trained": "trained but not audited", "started": "started"}
    parts = [f"{counts.get('finished', 0)} of {text.count(len(findings.runs), 'run')} finished"]
    parts += [f"{counts[status]} {words}" for status, words in rest.items() if status in counts]
    return ", ".join(parts) + "."


def _merged(each_runs: Iterable[list[str]]) -> list[str]:
    """Each note once, with the number of runs that it concerns unless that is all."""
    lists = list(each_runs)
    counts = collections.Counter(note for notes in lists for note in dict.fromkeys(notes))
    return [
        note if count == len(lists) else f"{note} ({text.count(count, 'run')})"
        for note, count in counts.items()
    ]
