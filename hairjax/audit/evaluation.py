"""An audit's result, in memory."""

import dataclasses
import functools
import html
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hairjax.audit import findings, folder, page, tables
from hairjax.audit.embeddings import Embedded, Source
from hairjax.audit.inputs import AuditInputs
from hairjax.data.tables import write_table
from hairjax.inference import cache
from hairjax.notes import Note
from hairjax.report import text
from hairjax.report.page import versions
from hairjax.scoring import Audit


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Audit):
    """What `evaluate` found. In a notebook it shows its report.

    Attributes:
        embedded: each matcher's embeddings, as `values`.
        verification: the accuracy on listed pairs, if there were any.
        out: the folder that `evaluate` saved it in, if any.
    """

    inputs: AuditInputs
    embedded: dict[str, Embedded]
    verification: pd.DataFrame
    out: Path | None = None

    @property
    def data(self) -> Source:
        return self.inputs.test_set

    @property
    def models(self) -> list[Source]:
        return [dataclasses.replace(e.source, name=name) for name, e in self.embedded.items()]

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.notes if note.is_warning]

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        """The report's figures, by the names of their files."""
        return page.draw(self, self.inputs)

    def summary(self) -> str:
        """The result as the terminal shows it."""
        title = f"{', '.join(self.embedded)} on {self.data.name}: {self.data.description}"
        lead, *details = findings.differences(self, limit=3)
        paragraphs = [
            [title, *map(str, self.warnings)],
            [lead, *(f"  {line}" for line in details), *findings.errors(self)],
            [
                *findings.verification(self.verification),
                *(str(note) for note in self.notes if not note.is_warning),
                *([f"Report: {self.out / folder.REPORT}"] if self.out else []),
            ],
        ]
        head, *rest = ("\n".join(map(text.printable, lines)) for lines in paragraphs)
        return "\n\n".join([head, tables.compact(self).plain(), *rest])

    __repr__ = summary

    def _repr_html_(self) -> str:
        # A frame keeps the report's style sheet out of the notebook.
        report = html.escape(page.render(self, self.inputs, self.verification))
        return (
            f'<iframe sandbox srcdoc="{report}" style="width:100%;height:720px;border:0"></iframe>'
        )

    def save(self, out: str | Path) -> Path:
        """Write what the command writes, and return the path of the report."""
        out, options = Path(out), self.inputs.options
        record = {
            "data": {**vars(self.data), "synthetic": self.inputs.dataset.is_synthetic},
            "models": [vars(model) for model in self.models],
            "settings": vars(self.inputs.point)
            | {"flip": options.flip, "target_fmr": self.target_fmr},
            "notes": [str(note) for note in self.notes],
            "versions": versions(),
        }
        with folder.held(out), folder.replacing(out, record) as staging:
            for name in folder.TABLES:
                if len(getattr(self, name).columns):
                    write_table(getattr(self, name), staging / f"{name}.csv")
            report = page.render(self, self.inputs, self.verification, staging)
            (staging / folder.REPORT).write_text(report, encoding="utf-8")
            for each in self.embedded.values():
                if each.saved and out != self.out:
                    cache.save(each.saved, out)
        return out / folder.REPORT
