"""Finding the header and the rows in what a spreadsheet saves: delimited text, or a workbook."""

import csv
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hairjax.columns import brief
from hairjax.data.text import read_head
from hairjax.errors import HairjaxError

MAX_LINES_ABOVE_HEADER = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FORMULA = r"'*[=+\-@]"
_HEAD_BYTES = 1 << 22
_DELIMITERS = ",;\t|"


def column_name(name: str) -> str:
    """The one spelling of a header: lower case, with `_` for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip()).lower()


def proper_names(header: Sequence[str], aliases: Mapping[str, str] | None) -> list[str]:
    names = [column_name(name) for name in header]
    for alias, proper in (aliases or {}).items():
        if alias in names and proper not in names:
            names[names.index(alias)] = proper
    return names


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Delimited text, with `above` lines before its header. A workbook's is held in `content`."""

    path: Path
    above: int
    delimiter: str
    header: list[str]
    encoding: str = "utf-8"
    content: bytes | None = None

    def blocks(self) -> Iterator[pa.Table]:
        """The rows that are not empty, as stripped text."""
        ragged = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(_DELIMITERS + ' "\x1a'):
                return "skip"
            ragged.append(row)
            return "error"

        keys = [str(index) for index in range(len(self.header))]
        try:
            with pyarrow.csv.open_csv(
                self.path if self.content is None else pa.BufferReader(self.content),
                pyarrow.csv.ReadOptions(
                    skip_rows=self.above,
                    column_names=keys,
                    encoding=self.encoding,
                    block_size=_HEAD_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
            ) as reader:
                for number, batch in enumerate(reader):
                    yield self._filled_rows(pa.table(batch).slice(int(number == 0)))
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise HairjaxError(
                f"{self.path}: the row {brief(ragged[0].text)} has {ragged[0].actual_columns} "
                f"cells and the header has {len(keys)}: mend it, and quote any text that holds "
                f"{self.delimiter!r}"
            ) from None

    def _filled_rows(self, table: pa.Table) -> pa.Table:
        if self.content is None:
            self._refuse_open_quote(table)
        table = pa.table([_cells(column) for column in table.columns], table.column_names)
        is_filled = functools.reduce(pc.or_, (pc.not_equal(cells, "") for cells in table.columns))
        return table if pc.all(is_filled).as_py() else table.filter(is_filled)

    def _refuse_open_quote(self, table: pa.Table) -> None:
        """A stray quotation mark turns the rows after it into one cell, and they go missing."""
        mark = re.escape(self.delimiter)
        holds_a_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(table.num_columns - 1, 20)}}}"
        for column in table.columns:
            if pc.any(pc.match_substring(column, "\n")).as_py():
                cells = column.filter(pc.match_substring_regex(column, holds_a_row))
                if len(cells):
                    raise HairjaxError(
                        f"{self.path}: a quotation mark before {brief(cells[0])} is not closed on "
                        "its line: close or remove it"
                    )


def open_sheet(path: Path, wanted: Sequence[str], aliases: Mapping[str, str] | None) -> Sheet:
    """`wanted` columns find the header below a title, and the sheet in a workbook."""
    if path.suffix.lower() == ".numbers":
        raise HairjaxError(f"{path} is a Numbers document: export it as CSV, and give that file")
    if path.suffix.lower() not in WORKBOOKS:
        head, encoding = read_head(path, _HEAD_BYTES)
        return Sheet(path, *_find_header(head, _DELIMITERS, wanted, aliases), encoding)
    sheets = {
        name: Sheet(path, *_find_header(text, ",", wanted, aliases), content=text.encode())
        for name, text in _workbook_as_csv(path)
    }
    found = {
        name: len({*wanted} & {*proper_names(s.header, aliases)}) for name, s in sheets.items()
    }
    best = [name for name in sheets if found[name] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise HairjaxError(
            f"{path} has such a table on the sheets {brief(best[0])} and {brief(best[1])}: put all "
            "the rows on one, or save the one that you mean as CSV"
        )
    return sheets[best[0]] if best else Sheet(path, 0, ",", [])


def _workbook_as_csv(path: Path) -> Iterator[tuple[str, str]]:
    import python_calamine

    try:
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
            rows = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:  # A merged cell holds for each of its rows.
                    row[left : left + 1] = rows[top][left : left + 1]
            writer = csv.writer(text := io.StringIO(), lineterminator="\n")
            writer.writerows(map(_as_shown, row) for row in rows)
            yield name, text.getvalue()
    except python_calamine.CalamineError as error:
        raise HairjaxError(
            f"{path} is not a readable workbook ({brief(error)}): save the sheet as CSV"
        ) from None


def _as_shown(cell: object) -> str:
    """A workbook holds every number as a float, and a wrapped cell with its line breaks."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return f"{cell:.0f}" if is_whole else " ".join(str(cell).splitlines())


def _find_header(
    head: str, delimiters: str, wanted: Sequence[str], aliases: Mapping[str, str] | None
) -> tuple[int, str, list[str]]:
    """The first line, and its delimiter, with the most wanted names and then the most names."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        number, _, cells = candidate
        names = proper_names(cells, aliases)
        found = len(set(wanted) & set(names))
        return found, -number if found else sum(map(bool, names))

    lines = itertools.islice(io.StringIO(head, newline=None), MAX_LINES_ABOVE_HEADER + 1)
    candidates = [
        (number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), []))
        for number, line in enumerate(lines)
        for mark in sorted(delimiters, key=line.count, reverse=True)
    ]
    return max(candidates, key=merit, default=(0, ",", []))


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")
    return column
