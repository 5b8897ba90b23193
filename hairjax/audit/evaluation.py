"""An audit's result, in memory."""

import dataclasses
import functools
import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hairjax.audit import folder, page, terminal
from hairjax.audit.embeddings import Embedded, Source
from hairjax.audit.enrolment import failure_to_enrol
from hairjax.audit.inputs import AuditInputs
from hairjax.data.tables import write_table
from hairjax.inference import cache
from hairjax.notes import Note
from hairjax.report.page import versions
from hairjax.scoring import Audit

_RECORDED = ("threshold", "dprime_only", "flip", "per_subject", "all_men", "insist")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Audit):
    """What `evaluate` found. In a notebook it shows its report.

    Attributes:
        embedded: each matcher's embeddings, as `values`.
        verification: the accuracy on listed pairs. It and the tables after it are empty unless
            they were asked for.
        out: the folder that `evaluate` saved it in, if any.
    """

    inputs: AuditInputs
    embedded: dict[str, Embedded]
    verification: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    search: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    counterfactual: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    counterfactual_effects: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    correction: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    out: Path | None = None

    @property
    def data(self) -> Source:
        return self.inputs.test_set

    @property
    def models(self) -> list[Source]:
        matchers: Mapping[str, Any] = self.embedded or self.inputs.matchers
        return [dataclasses.replace(each.source, name=name) for name, each in matchers.items()]

    @property
    def left_out(self) -> pd.DataFrame:
        """The `path`, `subject` and `reason` of each image that is not scored."""
        return self.inputs.selection.left_out

    @functools.cached_property
    def enrolment(self) -> pd.DataFrame:
        """The share of photos in which `prepare` found no face, if it made the dataset."""
        return (
            pd.DataFrame() if self.inputs.options.scores else failure_to_enrol(self.inputs.dataset)
        )

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.notes if note.is_warning]

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        """The report's figures, by the names of their files."""
        return page.draw(self)

    def summary(self) -> str:
        """The result as the terminal shows it."""
        return terminal.summary(self)

    __repr__ = summary

    def _repr_html_(self) -> str:
        # A frame keeps the report's style sheet out of the notebook.
        report = html.escape(page.render(self))
        return (
            f'<iframe sandbox srcdoc="{report}" style="width:100%;height:720px;border:0"></iframe>'
        )

    def save(self, out: str | Path) -> Path:
        """Write what the command writes, and return the path of the report."""
        out, options = Path(out), self.inputs.options
        record = {
            "data": {**vars(self.data), "synthetic": self.inputs.dataset.is_synthetic},
            "models": [vars(model) for model in self.models],
            "settings": {
                **{name: getattr(options, name) for name in _RECORDED},
                "fmr": options.point.asked or None,
                "target_fmr": self.target_fmr,
            },
            "notes": [str(note) for note in self.notes],
            "versions": versions(),
        }
        with folder.held(out), folder.replacing(out, record) as staging:
            for name in folder.TABLES:
                if len(getattr(self, name).columns):
                    write_table(getattr(self, name), staging / f"{name}.csv")
            report = page.render(self, staging)
            (staging / folder.REPORT).write_text(report, encoding="utf-8")
            for each in self.embedded.values():
                if each.saved and out != self.out:
                    cache.save(each.saved, out)
        return out / folder.REPORT
