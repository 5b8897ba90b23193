"""A study's folder: who works on a run, and how the run ended."""

import contextlib
import csv
import dataclasses
import hashlib
import itertools
import logging
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from hairjax import files
from hairjax.errors import HairjaxError
from hairjax.runs import folder as runs
from hairjax.scoring import Estimate

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
RECORD = "study.json"
TEST_SET = "test set"
PLAN = "plan.csv"
REPORT = "report.html"
_REPLACED = ("tables", "figures", REPORT, PLAN)

Status = Literal["finished", "failed", "trained", "started", "waiting"]
CellName = tuple[str, str]
"""A group and a pair type."""


def open_workdir(workdir: Path) -> None:
    """Mark `workdir` as a study's, unless it holds someone else's files that a study replaces."""
    files.refuse_foreign(workdir, _REPLACED, "--workdir", marks=[RECORD])
    if (workdir / RECORD).exists():
        files.read_record(workdir / RECORD, FORMAT_VERSION)
    else:
        files.write_record(workdir / RECORD, FORMAT_VERSION, {})


def planned_runs(workdir: Path) -> set[str]:
    if not (workdir / PLAN).exists():
        return set()
    with (workdir / PLAN).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {row.get("run") or "" for row in csv.DictReader(file)}


def holds_other_results(workdir: Path, names: Collection[str]) -> bool:
    """Whether the report in `workdir` stands on a finished run that is not among `names`."""
    others = planned_runs(workdir) - {*names} if (workdir / REPORT).exists() else ()
    return any(Slot(workdir, name).status == "finished" for name in others)


def set_report_aside(workdir: Path) -> None:
    """Keep the report, plan, tables and figures under other names, with their links whole."""
    if not (workdir / REPORT).exists():
        return
    tag = hashlib.sha256((workdir / REPORT).read_bytes()).hexdigest()[:10]
    for path in (workdir / name for name in _REPLACED if (workdir / name).exists()):
        path.rename(unused_path(path.with_stem(f"{path.stem}-{tag}")))
    logger.warning(f"The earlier report is kept as {workdir}/report-{tag}.html, with its tables.")


def unused_path(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What `result.json` says of an audited run.

    Attributes:
        inputs: the fingerprint of each thing that went into it.
        warnings: what bears on whether to believe it. `notes` are the rest.
        cells: each cell's group, pair type, d′ and number of subjects with genuine pairs.
    """

    inputs: dict[str, Any]
    description: str
    images: int | None
    is_synthetic: bool
    test_set: str
    warnings: list[str]
    notes: list[str]
    cells: list[dict]


@dataclasses.dataclass(frozen=True)
class Slot:
    """One run's place. Training has `folder`; the study keeps its own files in `results`."""

    workdir: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.workdir / "runs" / self.name

    @property
    def results(self) -> Path:
        return self.workdir / "results" / self.name

    @property
    def failure_file(self) -> Path:
        return self.results / "failure.txt"

    @property
    def _record(self) -> Path:
        return self.results / "result.json"

    @property
    def _shifts(self) -> Path:
        return self.results / "jackknife.parquet"

    @property
    def status(self) -> Status:
        if self._record.exists():
            return "finished"
        if self.failure_file.exists():
            return "failed"
        if runs.is_finished(self.folder):
            return "trained"
        return "started" if runs.is_run(self.folder) else "waiting"

    @contextlib.contextmanager
    def claim(self) -> Iterator[bool]:
        """Hold the run against other launches. Yields False if one of them holds it."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(files.exclusive(self.results))
                is_held = True
            except HairjaxError:
                is_held = False
            yield is_held

    def finish(self, outcome: Outcome, estimates: list[Estimate]) -> None:
        """Store an audit, with an estimate for each of its cells."""
        shifts = pd.concat([e.shifts for e in estimates], keys=range(len(estimates)))
        with files.atomic(self._shifts) as scratch:
            shifts.rename_axis(["cell", "subject"]).reset_index(name="shift").to_parquet(scratch)
        files.write_record(self._record, FORMAT_VERSION, dataclasses.asdict(outcome))

    def fail(self, reason: str, details: str = "") -> None:
        files.write_text(self.failure_file, f"{' '.join(reason.split())}\n{details}")

    def reopen(self) -> None:
        """Forget how the run ended. Its training is kept."""
        self._record.unlink(missing_ok=True)
        self.failure_file.unlink(missing_ok=True)

    def set_audit_aside(self, test_set: str) -> None:
        """Keep the run's audit under another name, before it is audited on another test set."""
        audit = self.folder / runs.EVALUATION
        kept = audit.with_name(f"{audit.name}-{hashlib.sha256(test_set.encode()).hexdigest()[:10]}")
        if audit.exists():
            audit.rename(unused_path(kept))

    def failure(self) -> str:
        """Why the run failed, in one line; empty if it did not."""
        try:
            return self.failure_file.read_text(encoding="utf-8").partition("\n")[0]
        except FileNotFoundError:
            return ""

    def outcome(self) -> Outcome | None:
        try:
            fields = files.read_record(self._record, FORMAT_VERSION)
            if fields.pop("format_version") == 1:  # It had names of its own for a run's inputs.
                inputs = fields["inputs"]
                inputs["dataset"] = inputs.pop("training set", None)
                if runs.is_run(self.folder):  # It hashed only a sample of a huge pool.
                    inputs["donor pool"] = runs.read_record(self.folder).inputs["donor pool"]
            return Outcome(**fields)
        except FileNotFoundError:
            return None
        except (TypeError, KeyError):
            raise self._damaged() from None

    def estimates(self, outcome: Outcome) -> dict[CellName, Estimate]:
        """The cells of `outcome` in which d′ is defined."""
        try:
            shifts = pd.read_parquet(self._shifts).set_index("subject")
        except (OSError, ValueError):
            raise self._damaged() from None
        return {
            (cell["group"], cell["pair"]): Estimate(
                cell["dprime"],
                shifts["shift"][shifts["cell"] == number],
                cell.get("n_genuine_subjects", math.inf),
            )
            for number, cell in enumerate(outcome.cells)
            if cell["dprime"] is not None
        }

    def _damaged(self) -> HairjaxError:
        return files.damaged(self.results, "delete it, and the run is audited again")
