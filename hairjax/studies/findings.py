"""All that a study's folder says, read once for the report."""

import dataclasses
from pathlib import Path

import pandas as pd

from hairjax.errors import HairjaxError
from hairjax.scoring.jackknife import FEWEST_SUBJECTS, FEWEST_WITH_GENUINE
from hairjax.studies.comparison import summarize, with_gaps
from hairjax.studies.plan import Plan
from hairjax.studies.store import TEST_SET, Outcome, Slot


@dataclasses.dataclass(frozen=True)
class Findings:
    """A study as it stands.

    Attributes:
        runs: the plan's table, with each run's `status` and `failure`.
        outcomes: those of the finished runs, by name.
        tables: the numbers of each table and figure, by name. Empty until a run has finished.
    """

    plan: Plan
    runs: pd.DataFrame
    outcomes: dict[str, Outcome]
    tables: dict[str, pd.DataFrame]

    @property
    def failures(self) -> dict[str, str]:
        failed = self.runs[self.runs["status"] == "failed"]
        return dict(zip(failed["run"], failed["failure"], strict=True))


def gather_findings(plan: Plan, workdir: Path) -> Findings:
    slots = {name: Slot(workdir, name) for name in plan.runs}
    outcomes = {name: outcome for name, slot in slots.items() if (outcome := slot.outcome())}
    if len({outcome.inputs[TEST_SET] for outcome in outcomes.values()}) > 1:
        raise HairjaxError(
            f"the runs in {workdir} were audited on different test sets: launch the study again, "
            "to audit them all on one"
        )
    runs = plan.table().assign(
        status=[slot.status for slot in slots.values()],
        failure=[slot.failure() for slot in slots.values()],
    )
    stored = {name: slots[name].estimates(outcome) for name, outcome in outcomes.items()}
    # An earlier release gave figures from cells that a new audit finds too thin to bear one.
    thin = {
        cell
        for cells in stored.values()
        for cell, each in cells.items()
        if (len(each.shifts) < FEWEST_SUBJECTS or each.genuine_subjects < FEWEST_WITH_GENUINE)
        and not all(cell in others for others in stored.values())
    }
    estimates = {
        name: with_gaps({cell: each for cell, each in cells.items() if cell not in thin})
        for name, cells in stored.items()
    }
    tables = {
        table.name: summarize(table, plan, outcomes, estimates)
        for table in plan.study.tables
        if any(estimates.values())
    }
    return Findings(plan, runs, outcomes, tables)
