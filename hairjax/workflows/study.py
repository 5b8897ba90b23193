"""Bring a study's runs to their end, and make its tables and figures."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pandas as pd

from hairjax.config_files import read_config
from hairjax.data.tables import write_table
from hairjax.errors import HairjaxError
from hairjax.studies import Study
from hairjax.studies.findings import Findings, gather_findings
from hairjax.studies.plan import Plan, PlannedRun, plan_study
from hairjax.studies.report.writing import write_study_report
from hairjax.studies.store import (
    PLAN,
    Slot,
    holds_other_results,
    open_workdir,
    planned_runs,
    set_report_aside,
)
from hairjax.studies.workers import run_locally

if TYPE_CHECKING:
    from hairjax.audit import Evaluation
    from hairjax.runs.seen import Seen
    from hairjax.studies.task import Task

logger = logging.getLogger(__name__)


def study(
    config: Study | str | Path,
    workdir: str | Path,
    changes: Mapping[str, Any] | None = None,
    paths: Mapping[str, str] | None = None,
) -> Findings:
    """`plan_study`, then `run_study`. `config` may also be a file, or a shipped study's name."""
    return run_study(plan_study(read_config(config, Study), changes, paths), workdir)


def write_plan(plan: Plan, workdir: str | Path) -> pd.DataFrame:
    """The dry run: write the plan to `plan_path`, reading no data."""
    open_workdir(Path(workdir))
    table = plan.table()
    write_table(table, plan_path(plan, Path(workdir)))
    return table


def plan_path(plan: Plan, workdir: Path) -> Path:
    """`plan.csv`, unless that belongs to a report on other runs."""
    return workdir / ("plan-dry-run.csv" if holds_other_results(workdir, plan.runs) else PLAN)


def run_study(plan: Plan, workdir: str | Path) -> Findings:
    """Train and audit on this machine whatever is not finished, then write the report."""
    plan, tasks = _launch(plan, Path(workdir))
    run_locally(tasks)
    return report_study(plan, workdir)


def submit_study(plan: Plan, workdir: str | Path, options: Mapping[str, str]) -> str | None:
    """Queue whatever is not finished on Slurm, and return the job's id; None if nothing is left.

    The last job to end writes the report.
    """
    from hairjax.studies import slurm

    executor = slurm.make_executor(Path(workdir), options)
    plan, tasks = _launch(plan, Path(workdir))
    pending = [task for task in tasks if task.is_pending]
    if not pending:
        return None
    afterwards = functools.partial(_report_if_last, plan, Path(workdir), pending)
    return slurm.submit(executor, pending, afterwards)


def report_study(plan: Plan, workdir: str | Path) -> Findings:
    """Write the tables, figures and report from the runs that have finished. It needs no data."""
    workdir = Path(workdir)
    if not any(Slot(workdir, name).results.is_dir() for name in plan.runs):
        raise HairjaxError(
            f"{workdir} holds no run of this study: give the --workdir and flags of its launch"
        )
    # Reading under the lock keeps one launch from replacing another's report with an older view.
    with filelock.FileLock(workdir / ".report.lock"):
        findings = gather_findings(plan, workdir)
        if holds_other_results(workdir, plan.runs):
            set_report_aside(workdir)
        if planned_runs(workdir) != {*plan.runs}:
            write_plan(plan, workdir)
        write_study_report(findings, workdir)
    return findings


def _launch(plan: Plan, workdir: Path) -> tuple[Plan, list["Task"]]:
    """Check the data against the runs in `workdir`, and only then change anything of theirs."""
    from hairjax.studies.inputs import prepare_tasks  # Slow, and a dry run needs none.

    open_workdir(workdir)
    tasks = prepare_tasks(plan, workdir, perform)
    for task in tasks:
        task.refuse_other_data()
    if holds_other_results(workdir, plan.runs) or any(task.has_other_test_set for task in tasks):
        with filelock.FileLock(workdir / ".report.lock"):
            set_report_aside(workdir)
    for task in tasks:
        task.slot.results.mkdir(parents=True, exist_ok=True)
        task.reopen()
    runs = {
        name: dataclasses.replace(run, images=task.run.images)
        for (name, run), task in zip(plan.runs.items(), tasks, strict=True)
    }
    plan = dataclasses.replace(plan, runs=runs)
    write_plan(plan, workdir)
    logger.info(f"{sum(task.is_pending for task in tasks)} of {len(tasks)} runs are left to do.")
    return plan, tasks


def perform(run: PlannedRun, folder: Path, seen: "Seen") -> "Evaluation | None":
    """Train one run, unless it is a checkpoint, and audit it without the people `seen`."""
    from hairjax.inference import load_model
    from hairjax.training.inputs import open_test_set
    from hairjax.workflows.train import audit_run, train_run

    if run.checkpoint is None:
        return train_run(run.config, folder, seen).audit
    test_set = open_test_set(run.config.eval)
    model = load_model(run.checkpoint, run.color, pixels=run.pixels)
    return None if test_set is None else audit_run(model, test_set, run.config.eval, folder, seen)


def _report_if_last(plan: Plan, workdir: Path, tasks: list["Task"]) -> None:
    if not any(task.is_pending for task in tasks):
        report_study(plan, workdir)
