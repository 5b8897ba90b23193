"""What `mitigate` found, its page and its folder."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hairjax.audit.correction import verdict
from hairjax.audit.correction.trial import AFTER, BEFORE, PER_PAIR_TYPE
from hairjax.audit.embeddings import Source
from hairjax.audit.folder import REPORT
from hairjax.data.tables import write_table
from hairjax.files import exclusive, refuse_foreign, write_record, write_text
from hairjax.inference import correction as stored
from hairjax.mitigation.learning import Lesson
from hairjax.mitigation.maps import Strength
from hairjax.notes import Note
from hairjax.report import figures, text
from hairjax.report.page import fill_template, versions

FORMAT_VERSION = 1
RECORD = "mitigation.json"
TABLE = "correction.csv"

_FILES = (stored.FILE, TABLE, REPORT)
_LOOKS = {
    BEFORE: ("Before", figures.MUTED),
    AFTER: ("After", figures.COLORS[0]),
    PER_PAIR_TYPE: ("A threshold per pair type", figures.COLORS[4]),
}


@dataclasses.dataclass(frozen=True, repr=False)
class Mitigation:
    """A correction, and how it fared on held-out people.

    Attributes:
        table: the rows of `correction.csv`.
        out: the folder that `mitigate` saved it in, if any.
    """

    correction: stored.Correction
    strength: Strength
    table: pd.DataFrame
    lesson: Lesson
    model: Source
    out: Path | None = None

    @functools.cached_property
    def verdict(self) -> verdict.Verdict:
        return verdict.judge(self.table)

    @property
    def notes(self) -> list[Note]:
        return [*self.lesson.inputs.notes, *self.lesson.notes]

    def summary(self) -> str:
        """The result as the terminal shows it."""
        data = self.lesson.inputs.test_set
        head = [f"A correction of {self.model.name}, tried on held-out people of {data.name}"]
        head += [str(note) for note in self.notes if note.is_warning]
        found = [self.verdict.lead, *(f"  {reason}" for reason in self.verdict.reasons)]
        foot = [self._method(), *(str(note) for note in self.notes if not note.is_warning)]
        foot += [f"Report: {self.out / REPORT}"] if self.out else []
        lines = ["\n".join(map(text.printable, part)) for part in (head, found, foot)]
        lines.insert(2, verdict.readable(verdict.overall(self.table), intervals=False).plain())
        return "\n\n".join(lines)

    __repr__ = summary

    def save(self, out: str | Path) -> Path:
        """Write what the command writes, and return the path of the report."""
        out, report = Path(out), self._page()
        record = {
            "data": vars(self.lesson.inputs.test_set),
            "model": vars(self.model),
            "strength": self.strength._asdict(),
            "recommended": self.verdict.recommended,
            "verdict": [self.verdict.lead, *self.verdict.reasons],
            "spread": {k: v if np.isfinite(v) else None for k, v in self.verdict.spread.items()},
            "notes": [self._method(), *map(str, self.notes)],
            "versions": versions(),
        }
        with held(out):
            # The old files go first, so that no kill leaves one fit's report beside another's map.
            write_record(out / RECORD, FORMAT_VERSION, {"finished": False})
            for name in _FILES[1:]:
                (out / name).unlink(missing_ok=True)
            self.correction.save(out)
            write_table(self.table, out / TABLE)
            write_text(out / REPORT, report)
            write_record(out / RECORD, FORMAT_VERSION, {"finished": True, **record})
        return out / REPORT

    def _method(self) -> str:
        people, pastes = self.lesson.people, self.lesson.pastes
        men = people.groupby("kind")["subject"].nunique()
        sources = [f"{men.get('FH', 0):,} bearded men"] * self.lesson.from_labels
        sources += [f"{len(pastes.wearers):,} pasted beards"] if pastes else []
        removal, shrinkage = self.strength
        does = f"removes {removal:.0%} of their mean difference, with a shrinkage of {shrinkage:g}"
        return (
            f"It was fitted on {men['CS']:,} clean-shaven men, against {' and '.join(sources)}. "
            f"It {does if removal else 'changes no score, as every stronger one cost too much'}."
        )

    def _page(self) -> str:
        overall = verdict.overall(self.table)
        by_group = self.table.drop(overall.index)
        with figures.style():
            figure = figures.publish(_rates(overall), None)
        return fill_template(
            "mitigation/mitigation.html",
            result=self,
            data=self.lesson.inputs.test_set,
            method=self._method(),
            overall=verdict.readable(overall),
            by_group=verdict.readable(by_group) if len(by_group) else None,
            rates=figure,
        )


def held(out: Path) -> contextlib.AbstractContextManager[None]:
    """Hold `out` against other processes, unless its files of these names are another's."""
    refuse_foreign(out, _FILES, "--out", marks=[RECORD])
    return exclusive(out)


def _formatter(form: Callable[[float], str]) -> Callable[[float, float], str]:
    return lambda value, _: form(value)


def _rates(table: pd.DataFrame) -> Figure:
    pairs = list(table["pair"].unique())
    figure, axes = figures.panels(2, height=1 + 0.55 * len(pairs), sharey=True)
    for panel, rate, form in zip(
        axes, ("fmr", "fnmr"), (text.scientific, text.percent), strict=True
    ):
        for shift, (scheme, (_, color)) in zip((-0.22, 0, 0.22), _LOOKS.items(), strict=True):
            rows = table[verdict.is_shown(table) & (table["scheme"] == scheme)]
            y = rows["pair"].map(pairs.index).to_numpy(float) + shift
            panel.hlines(y, rows[f"{rate}_low"], rows[f"{rate}_high"], color, alpha=0.5)
            panel.scatter(rows[rate], y, 30, color, zorder=3, clip_on=False)
        panel.set(xlabel=rate.upper(), xlim=(0, None))
        panel.xaxis.set_major_formatter(_formatter(form))
        panel.locator_params(axis="x", nbins=4)
        figures.name_rows(panel, pairs)
    axes[0].axvline(table["target_fmr"].iloc[0], color=figures.INK, linewidth=0.8, linestyle=":")
    looks = (_LOOKS[scheme] for scheme in table["scheme"].unique())
    lines = {name: figures.legend_line(color, marker="o") for name, color in looks}
    figures.legend_above(figure, lines)
    return figure
