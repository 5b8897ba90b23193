"""What a study's config file writes down."""

import dataclasses
import re
from collections.abc import Sequence

import typeguard

from hairjax.config import PATH_FIELDS, Config, flatten
from hairjax.errors import HairjaxError
from hairjax.pixels import Color, Pixels


@dataclasses.dataclass(frozen=True)
class Row:
    """One way to train, repeated over seeds; or one model that is trained already.

    Attributes:
        seeds: the number of runs. Their seeds count up from `config.seed`.
        section: a heading over this row and its neighbours. In a figure, it names their line.
        x: the row's place on a figure's axis.
        images: the expected size of the training set, for a dry run to count.
        checkpoint: a run folder or published model to audit. Of `config`, only `eval` is used.
        color: the channel order of `checkpoint`, where its file does not tell.
        pixels: likewise, its range of pixels.
    """

    label: str
    config: Config = dataclasses.field(default_factory=Config)
    seeds: int = 1
    section: str = ""
    x: float | None = None
    images: int | None = None
    checkpoint: str | None = None
    color: Color | None = None
    pixels: Pixels | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            try:
                typeguard.check_type(getattr(self, field.name), field.type)
            except typeguard.TypeCheckError as error:
                raise HairjaxError(f"{field.name} of the row {self.label!r}: {error}") from None
        if self.seeds < 1 or (self.checkpoint is not None and self.seeds > 1):
            raise HairjaxError(
                f"the row {self.label!r} has {self.seeds} seeds, and needs one or more (a "
                "checkpoint has one)"
            )


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows, each compared with a baseline.

    Attributes:
        name: the stem of the files written.
        baseline: the label of the row to compare with. None is the first row.
    """

    name: str
    rows: Sequence[Row]
    title: str = ""
    caption: str = ""
    baseline: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", tuple(self.rows))
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise HairjaxError(f"{self.name!r} names files, so it can hold letters, digits and ._-")
        if not self.rows or not all(isinstance(row, Row) for row in self.rows):
            raise HairjaxError(f"{self.name} needs a list of one Row or more")
        names = [(row.section, row.label) for row in self.rows]
        if repeated := [label for section, label in names if names.count((section, label)) > 1]:
            raise HairjaxError(f"{self.name} has two rows labelled {repeated[0]!r} in one section")
        found = sum(row.label == self.baseline for row in self.rows)
        if self.baseline is not None and found != 1:
            raise HairjaxError(f"{self.name} has {found} rows labelled {self.baseline!r}, not one")

    @property
    def baseline_row(self) -> Row:
        return next(row for row in self.rows if self.baseline in (None, row.label))


@dataclasses.dataclass(frozen=True)
class Figure(Table):
    """A table that is also drawn: d′ against each row's `x`, with a line for each section."""

    x_label: str = ""
    log_x: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for row in self.rows:
            if row.x is None or (self.log_x and row.x <= 0):
                needed = "a positive x" if self.log_x else "an x"
                raise HairjaxError(f"the row {row.label!r} of {self.name} needs {needed}")


@dataclasses.dataclass(frozen=True)
class Study:
    """Tables and figures. A run that several rows ask for is trained once."""

    tables: Sequence[Table]
    title: str = "Facial-hair study"

    def __post_init__(self) -> None:
        is_list = isinstance(self.tables, Sequence) and len(self.tables) > 0
        if not is_list or not all(isinstance(table, Table) for table in self.tables):
            raise HairjaxError("a Study needs a list of one Table or Figure or more")
        names = [table.name.lower() for table in self.tables]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise HairjaxError(f"two tables are named {repeated[0]!r}")

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in table.rows]

    @property
    def paths(self) -> set[str]:
        """Every dataset and model that the rows name."""
        fields = [flatten(row.config)[field] for row in self.rows for field in PATH_FIELDS]
        return {path for path in (*fields, *(row.checkpoint for row in self.rows)) if path}
