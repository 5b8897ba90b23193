"""An audit together with what was audited."""

import dataclasses
from pathlib import Path

import pandas as pd

from hairjax.report import text
from hairjax.report.audit import findings, tables
from hairjax.scoring import Audit


@dataclasses.dataclass(frozen=True)
class Source:
    """A matcher or a test set, as a report names it."""

    name: str
    description: str
    fingerprint: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation(Audit):
    """What `evaluate` found, and wrote to `out`.

    Attributes:
        verification: the accuracy on listed pairs, if there were any.
        warnings: those of the `notes` that bear on whether to believe the result.
    """

    data: Source
    models: tuple[Source, ...]
    verification: pd.DataFrame
    warnings: tuple[str, ...]
    is_synthetic: bool
    out: Path

    def summary(self) -> str:
        """The result as the terminal shows it."""
        names = ", ".join(model.name for model in self.models)
        title = f"{names} on {self.data.name}: {self.data.description}"
        lead, *details = findings.differences(self, limit=3)
        paragraphs = [
            [title, *self.warnings],
            [lead, *(f"  {line}" for line in details), *findings.errors(self)],
            [
                *findings.verification(self.verification),
                *(note for note in self.notes if note not in self.warnings),
                f"Report: {self.out / 'report.html'}",
            ],
        ]
        head, *rest = ("\n".join(map(text.printable, lines)) for lines in paragraphs)
        return "\n\n".join([head, tables.compact(self).plain(), *rest])
