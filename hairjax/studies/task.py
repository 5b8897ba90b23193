"""One run of a study, as any process may take it up."""

import dataclasses
import logging
import traceback
from collections.abc import Callable
from pathlib import Path

from hairjax.audit.evaluation import Evaluation
from hairjax.errors import HairjaxError
from hairjax.runs import folder as runs
from hairjax.runs.seen import Seen
from hairjax.scoring.labels import ALL
from hairjax.studies.plan import PlannedRun
from hairjax.studies.store import TEST_SET, Outcome, Slot

logger = logging.getLogger(__name__)

Perform = Callable[[PlannedRun, Path, Seen], Evaluation | None]
"""Trains a run in a folder if it needs training, and audits it if there is a test set."""


@dataclasses.dataclass(frozen=True)
class Task:
    """A run whose data has been checked.

    `inputs` holds the fingerprint of each thing it reads, and its audit leaves out the `seen`.
    """

    slot: Slot
    run: PlannedRun
    inputs: dict[str, str]
    perform: Perform
    seen: Seen

    @property
    def is_pending(self) -> bool:
        status = self.slot.status
        return status in ("waiting", "started") or (status == "trained" and TEST_SET in self.inputs)

    @property
    def is_taken(self) -> bool:
        with self.slot.claim() as is_held:
            return not is_held

    @property
    def has_other_test_set(self) -> bool:
        audited_on = (outcome := self.slot.outcome()) and outcome.inputs[TEST_SET]
        return bool(audited_on) and audited_on != self.inputs.get(TEST_SET, audited_on)

    def refuse_other_data(self) -> None:
        """A finished run is skipped, so nothing else would notice that its data has changed."""
        if outcome := self.slot.outcome():
            trained_on = {name: value for name, value in self.inputs.items() if name != TEST_SET}
            runs.refuse_other_inputs(self.slot.folder, outcome.inputs, trained_on)

    def reopen(self) -> None:
        """Let a failed run try again, and have a finished one audited anew if it may be stale."""
        outcome = self.slot.outcome()
        if outcome is None and not self.slot.failure():
            return
        # A checkpoint may have been replaced. If not, its embeddings are reused.
        if (
            outcome
            and self.run.checkpoint is None
            and self.inputs.items() <= outcome.inputs.items()
        ):
            return
        with self.slot.claim() as is_held:
            if not is_held:
                return
            if outcome and self.has_other_test_set:
                self.slot.set_audit_aside(outcome.inputs[TEST_SET])
            self.slot.reopen()

    def attempt(self, heading: str = "") -> None:
        """Train and audit, unless that is done or being done. A failure is recorded, not raised."""
        with self.slot.claim() as is_held:
            if not is_held or not self.is_pending:
                return
            logger.info(f"\n{heading}{self.run.name}")
            try:
                if (audit := self.perform(self.run, self.slot.folder, self.seen)) is not None:
                    self.slot.finish(self._outcome(audit), audit.estimates)
                if self.is_pending:
                    raise HairjaxError("its test set has gone since the launch: restore it")
            except Exception as error:
                is_explained = isinstance(error, HairjaxError | OSError)
                reason = str(error) if is_explained else f"{type(error).__name__}: {error}"
                self.fail(reason, traceback.format_exc())

    def fail(self, reason: str, details: str = "") -> None:
        logger.warning(f"{self.run.name} failed: {reason}")
        self.slot.fail(reason, details)

    def _outcome(self, audit: Evaluation) -> Outcome:
        cells = audit.dprime[["group", "pair", "dprime", "n_genuine_subjects", "caveat"]].astype(
            object
        )
        notes = [str(note) for note in audit.notes if not note.is_warning]
        notes += [
            f"{'' if group == ALL else group} {pair}: {caveat}.".strip()
            for group, pair, *_, caveat in cells.to_numpy()
            if caveat
        ]
        return Outcome(
            inputs=self.inputs,
            description=audit.models[0].description,
            images=self.run.images,
            is_synthetic=audit.inputs.dataset.is_synthetic,
            test_set=f"{audit.data.name}: {audit.data.description}",
            # Without the run's name, a warning that holds for many runs can be given once.
            warnings=[str(note.about("A matcher")) for note in audit.warnings],
            notes=notes,
            cells=cells.where(cells.notna(), None).drop(columns="caveat").to_dict("records"),
        )
