"""A table in the paper's layout: rows under headings, and pair types under groups."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hairjax.report import text
from hairjax.scoring.labels import ALL
from hairjax.studies.comparison import GAP

_MARKS = {"higher": "↑", "lower": "↓"}
_BORROWS = "†"


@dataclasses.dataclass(frozen=True)
class Entry:
    """`tone` is "better", "worse" or empty. `detail` gives the difference from the baseline."""

    mean: str
    spread: str
    mark: str
    paper: str
    tone: str
    detail: str
    is_gap: bool


@dataclasses.dataclass(frozen=True)
class Line:
    section: str
    label: str
    seeds: str
    is_baseline: bool
    cells: list[Entry]


@dataclasses.dataclass(frozen=True)
class Grid:
    """`groups` gives the titles of each group's columns."""

    groups: dict[str, list[str]]
    lines: list[Line]
    notes: list[str]

    @property
    def has_groups(self) -> bool:
        return list(self.groups) != [ALL]

    def sections(self) -> Iterator[tuple[str, Iterator[Line]]]:
        return itertools.groupby(self.lines, lambda line: line.section)

    def flat(self) -> text.TextTable:
        """For formats in which no cell spans columns."""
        titles = [
            f"{group} {title}" if self.has_groups else title
            for group, titles in self.groups.items()
            for title in titles
        ]
        rows = []
        for section, lines in self.sections():
            rows += [[f"{section}:", *[""] * (len(titles) + 1)]] * bool(section)
            rows += [row for line in lines for row in _as_text(line)]
        return text.TextTable(["Training", "Seeds", *titles], rows, len(titles) + 2, self.notes)

    def latex(self) -> str:
        """A `tabular` that needs the booktabs package, with its notes below."""
        titles = [title for titles in self.groups.values() for title in titles]
        out = [rf"\begin{{tabular}}{{lr{'l' * len(titles)}}}", r"\toprule"]
        if self.has_groups:
            spans = [_spanning(len(t), "c", text.latex(group)) for group, t in self.groups.items()]
            ends = list(itertools.accumulate(map(len, self.groups.values()), initial=2))
            rules = (rf"\cmidrule(lr){{{a + 1}-{b}}}" for a, b in itertools.pairwise(ends))
            out += [rf" & & {' & '.join(spans)} \\", " ".join(rules)]
        out.append(text.latex_row(["Training", "Seeds", *titles]))
        for section, lines in self.sections():
            out.append(r"\midrule")
            if section:
                heading = rf"\emph{{{text.latex(section)}}}"
                out.append(rf"{_spanning(len(titles) + 2, 'l', heading)} \\")
            out += [text.latex_row(row) for line in lines for row in _as_text(line)]
        notes = rf"\par\smallskip{{\footnotesize {text.latex(' '.join(self.notes))}\par}}"
        return "\n".join([*out, r"\bottomrule", r"\end{tabular}", notes, ""])


def shown(numbers: pd.DataFrame) -> pd.DataFrame:
    """The paper's columns. All pairs join them where there is room, or a group has none."""
    typed = numbers["group"][numbers["pair"] != ALL].unique()
    is_spare = (numbers["pair"] == ALL) & numbers["group"].isin(typed) & (len(typed) > 1)
    return numbers[~is_spare]


def make_grid(numbers: pd.DataFrame) -> Grid:
    numbers = shown(numbers)
    groups = {
        str(group): [{GAP: "Gap", ALL: "All pairs"}.get(p, p) for p in part["pair"].unique()]
        for group, part in numbers.groupby("group", sort=False)
    }
    lines = []
    for _, part in numbers.groupby(["section", "row"], sort=False):
        first, done = part.iloc[0], part["seeds"].max()
        seeds = (
            f"{done}" if done == first["planned_seeds"] else f"{done} of {first['planned_seeds']}"
        )
        seeds += _BORROWS * bool(part["borrows_variance"].any())
        cells = [_cell(cell) for cell in part.to_dict("records")]
        lines.append(Line(first["section"], first["row"], seeds, first["is_baseline"], cells))
    return Grid(groups, lines, _notes(numbers))


def verdict_sentence(numbers: pd.DataFrame) -> str:
    """What the table can tell apart from its baseline."""
    judged = shown(numbers).query("verdict != ''")
    if judged.empty:
        return "No row is judged: that takes a finished row, and two seeds of the baseline."

    def rows(lines: pd.DataFrame) -> int:
        return len(lines[["section", "row"]].drop_duplicates())

    clear = judged[judged["verdict"].isin(_MARKS)]
    total = text.count(rows(judged), "row")
    if clear.empty:
        return f"Of {total} compared, none differs from the baseline by more than the noise."
    kinds = {
        "a higher d′": (False, "higher"),
        "a lower d′": (False, "lower"),
        "a narrower gap": (True, "lower"),
        "a wider gap": (True, "higher"),
    }
    counts = {
        name: rows(clear[((clear["pair"] == GAP) == is_gap) & (clear["verdict"] == verdict)])
        for name, (is_gap, verdict) in kinds.items()
    }
    found = "; ".join(f"{count} with {name}" for name, count in counts.items() if count)
    unshown = "" if counts["a narrower gap"] else " None is shown to narrow the gap."
    return f"Of {total} compared, these differ from the baseline in some column: {found}.{unshown}"


def _cell(line: dict[Any, Any]) -> Entry:
    is_gap, mark = line["pair"] == GAP, _MARKS.get(line["verdict"], "")
    is_better = (line["verdict"] == "higher") != is_gap
    detail = ""
    if not math.isnan(line["difference"]):
        detail = f"{text.number(line['difference'], signed=True)} against the baseline"
    if line["verdict"]:
        interval = text.span(text.number(line["low"]), text.number(line["high"]))
        detail += f" (95% interval {interval}; adjusted p = {line['p_adjusted']:.2g})"
    paper = "" if math.isnan(line["paper_mean"]) else text.number(line["paper_mean"])
    return Entry(
        mean=text.number(line["mean"]),
        spread=_spread(line["std"]),
        mark=mark,
        paper=f"{paper} {_spread(line['paper_std'])}".strip(),
        tone=mark and ("better" if is_better else "worse"),
        detail=detail,
        is_gap=is_gap,
    )


def _spread(std: float) -> str:
    return "" if math.isnan(std) else f"± {text.number(std)}"


def _notes(numbers: pd.DataFrame) -> list[str]:
    notes = {
        "d′, as mean ± standard deviation over seeds. The gap is each run's highest less its "
        "lowest d′ over the pair types.": True,
        "↑ and ↓ mark a difference from the baseline beyond seed and test-set noise (5%, with "
        "Holm's correction for the rows of each column).": (numbers["verdict"] != "").any(),
        f"{_BORROWS} One seed, which is taken to vary as the baseline's seeds do.": numbers[
            "borrows_variance"
        ].any(),
        "Nothing is marked, since seed noise is unknown until the baseline has two seeds.": (
            numbers["difference"].notna().any() and numbers["seed_noise"].isna().all()
        ),
        "In brackets: the paper's value on MORPH.": numbers["paper_mean"].notna().any(),
    }
    return [note for note, applies in notes.items() if applies]


def _as_text(line: Line) -> list[list[str]]:
    """A row of text, and below it a row of the paper's values if there are any."""
    label = line.label + " (baseline)" * bool(line.is_baseline)
    ours = [" ".join(filter(None, (c.mean, c.spread, c.mark))) for c in line.cells]
    papers = [cell.paper and f"({cell.paper})" for cell in line.cells]
    return [[label, line.seeds, *ours], *[["", "", *papers]] * any(papers)]


def _spanning(columns: int, alignment: str, content: str) -> str:
    return rf"\multicolumn{{{columns}}}{{{alignment}}}{{{content}}}"
