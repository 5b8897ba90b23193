"""The look of every figure, and its two forms: inside a page, and as a PDF."""

import base64
import contextlib
import functools
import io
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from hairjax.files import atomic
from hairjax.report.text import power_of_ten, printable

INK, MUTED, RULE = "#1d2733", "#667180", "#e3e6ea"
WIDTH = 9.0
"""Inches; a page shows a figure of this width at its full width."""

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a51a3", "#8c6d31")
"""Okabe and Ito's, which colour-blind readers can tell apart, and two more."""
PAIR_COLORS = {**dict(zip(("CS-CS", "CS-FH", "FH-FH"), COLORS, strict=False)), "all": "#8b95a1"}

_FONT = "DejaVu Sans"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # A `$` in a user's label is a dollar.
    "axes.edgecolor": "#aab2bc",
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLORS),
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": "#aab2bc",
    "ytick.color": "#aab2bc",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "hairjax",
}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Draw and publish figures inside this, which also sets aside the user's own settings."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # No installed font has that script. The reader's browser may, and it sets the page's.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class _NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been imported."""

    def _repr_html_(self) -> str:
        with style():
            return f'<img src="{publish(self, None)}">'


def panels(
    number: int, columns: int = 2, height: float = 3.2, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with `number` panels in rows of `height` inches."""
    columns = min(columns, number)
    rows = math.ceil(number / columns)
    figure = _NotebookFigure(figsize=(WIDTH, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[number:]:
        unused.remove()
    return figure, axes[:number]


def label_decades(axis: Axis) -> None:
    """Ticks for a logarithmic axis. Matplotlib's own need the math text that is switched off."""
    axis.set_major_locator(LogLocator(numticks=9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda x, _: power_of_ten(round(math.log10(x)))))


def name_rows(panel: Axes, labels: list[str]) -> None:
    panel.set_yticks(range(len(labels)), labels, color=INK)
    panel.set_ylim(len(labels) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    panel.grid(axis="x")


def legend_above(figure: Figure, entries: dict[str, Line2D]) -> None:
    labels = [short(label, 28) for label in entries]
    figure.legend(list(entries.values()), labels, loc="outside upper right", ncols=4)


def legend_line(color: str, **looks: Any) -> Line2D:
    return Line2D([], [], color=color, **looks)


def short(label: object, width: int = 36) -> str:
    """A label that leaves room for the plot. Its middle goes, as names often differ at the end."""
    name = printable(str(label))
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"


def publish(figure: Figure, pdf: Path | None) -> str:
    """Save `pdf`, and return the figure as the `src` of an `img`, where no script can run."""
    _add_fonts(figure)
    if pdf:
        with atomic(pdf) as scratch:
            figure.savefig(scratch, dpi=200, metadata={"CreationDate": None})
        figure.set_layout_engine("none")  # Once is enough, and it takes as long as the drawing.
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _add_fonts(figure: Figure) -> None:
    """Set a user's labels in installed fonts that have their script, which ours may lack."""
    for label in figure.findobj(Text):
        if not label.get_text().isascii():
            others = filter(None, map(_family_with, sorted(set(label.get_text()))))
            label.set_fontfamily([*dict.fromkeys([_FONT, *others, "sans-serif"])])


@functools.cache
def _family_with(character: str) -> str | None:
    def has_it(font: font_manager.FontEntry) -> bool:
        is_real = Path(font.fname).exists() and "Last Resort" not in font.name
        return is_real and bool(font_manager.get_font(font.fname).get_char_index(ord(character)))

    fonts = font_manager.fontManager.ttflist
    if not any(has_it(font) for font in fonts if font.name == _FONT):
        _find_new_fonts()
    ranked = sorted(
        fonts, key=lambda font: (font.name != _FONT, "Sans" not in font.name, font.name)
    )
    return next((font.name for font in ranked if has_it(font)), None)


@functools.cache
def _find_new_fonts() -> None:
    """Matplotlib lists the fonts once, and never notices one that is installed later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):
            font_manager.fontManager.addfont(path)
