"""Numbers and tables as text. Whatever a user wrote stays text in each format."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Sequence

MISSING = "–"

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DIGITS = {raised: chr(plain) for plain, raised in _SUPERSCRIPTS.items()}
_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        # After the `\\` that ends a row, LaTeX would read `[` and `*` as its options.
        **{mark: "{" + mark + "}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "′": "$'$",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "∞": r"$\infty$",
        "÷": r"$\div$",
        "†": r"$\dagger$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "–": "--",
    }
)


@dataclasses.dataclass(frozen=True)
class TextTable:
    """Formatted cells. The first `labels` columns are set left, and the rest right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    notes: Sequence[str] = ()

    def plain(self) -> str:
        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        pads = [str.ljust] * self.labels + [str.rjust] * (len(widths) - self.labels)
        aligned = (
            "  ".join(
                pad(cell, width + len(cell) - _width(cell))
                for cell, width, pad in zip(line, widths, pads, strict=True)
            ).rstrip()
            for line in lines
        )
        return "\n".join([*aligned, *map(printable, self.notes)])

    def latex(self) -> str:
        """A `tabular` that needs the booktabs package."""
        head, *body = map(latex_row, (self.header, *self.rows))
        width = len(self.header)
        notes = [
            rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {latex(n)}}} \\" for n in self.notes
        ]
        begin = rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (width - self.labels)}}}"
        lines = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", *notes]
        return "\n".join([*lines, r"\end{tabular}", ""])

    def markdown(self) -> str:
        head, *body = (" | ".join(map(markdown, row)) for row in (self.header, *self.rows))
        rule = " | ".join("---" if i < self.labels else "---:" for i in range(len(self.header)))
        table = "".join(f"| {line} |\n" for line in (head, rule, *body))
        return table + "".join(f"\n{markdown(note)}\n" for note in self.notes)


def _width(text: str) -> int:
    """In a terminal, where a Chinese character takes two columns."""
    return sum(1 + (unicodedata.east_asian_width(mark) in "WF") for mark in text)


def printable(text: str) -> str:
    """One line with nothing that a terminal would obey."""
    return "".join(mark if mark.isprintable() else " " for mark in text)


def latex(text: str) -> str:
    escaped = printable(text).translate(_LATEX)
    raised = f"[{''.join(map(chr, _DIGITS))}]+"
    return re.sub(raised, lambda match: f"$^{{{match[0].translate(_DIGITS)}}}$", escaped)


def latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(latex, cells)) + r" \\"


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", printable(text))


def number(value: float, digits: int = 2, signed: bool = False) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:{'+' if signed else ''}.{digits}f}".replace("-", "−")


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def scientific(value: float) -> str:
    """3.7×10⁻⁴"""
    if math.isnan(value) or value == 0:
        return number(value, 0)
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa}×{power_of_ten(int(exponent))}"


def percent(share: float) -> str:
    """With two digits after the point, or as many as it takes not to read as zero."""
    if math.isnan(share):
        return MISSING
    return f"{share:.{max(2, -math.floor(math.log10(share or 1)) - 1)}%}"


def factor(ratio: float) -> str:
    """Two significant digits, or more where those would read as 1."""
    if not 0 < ratio < math.inf:
        return "∞" if ratio > 0 else number(ratio, 0)
    digits = 1 - math.floor(math.log10(ratio)) + (1 <= ratio < 1.15)
    return f"{round(ratio, digits):,.{max(digits, 0)}f}"


def span(low: str, high: str) -> str:
    return MISSING if MISSING in (low, high) else f"{low} to {high}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
