"""The one reader and writer of tables: CSV as spreadsheets save it, and Parquet.

Text lives in Arrow arrays throughout, so that tens of millions of rows make no Python objects.
"""

import csv
import functools
import io
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from hairjax.data.text import brief, read_head, unreadable
from hairjax.errors import HairjaxError
from hairjax.files import atomic

logger = logging.getLogger(__name__)

MAX_COLUMNS = 4096
MAX_LINES_ABOVE_HEADER = 50
_HEAD_BYTES = 1 << 22
_DELIMITERS = ",;\t|"
_FORMULA = r"'*[=+\-@]"
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def column_name(name: str) -> str:
    """The one spelling of a header: lower case, with `_` for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip()).lower()


def read_table(
    path: Path | str, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read a CSV or Parquet table, with headers spelt as `column_name` spells them.

    Every CSV cell is text, stripped, and "" where empty. Parquet keeps its numbers.

    Args:
        required: columns that must exist. They also find the header below a title.
        aliases: other names for columns, each used only where the proper name is absent.
    """
    path, aliases = Path(path), aliases or {}
    try:
        if path.suffix.lower() == ".parquet":
            table = _read_parquet(path)
            table = table.rename_columns(_proper_names(table.column_names, aliases))
            _check_columns(path, table.column_names, required)
        else:
            table = _read_csv(path, required, aliases)
    except OSError as error:
        raise unreadable(path, error) from None
    except (pa.ArrowException, UnicodeError, csv.Error) as error:
        raise HairjaxError(
            f"{path} is not a readable table ({brief(error, 160)}): save it as UTF-8 CSV or Parquet"
        ) from None
    names, columns = table.column_names, table.columns
    del table  # Each raw column is freed as soon as it has been tidied.
    return pd.DataFrame({name: _tidy(columns.pop(0)) for name in names}, copy=False)


def read_own_table(path: Path) -> pd.DataFrame:
    """Read a CSV file that `write_table` wrote, with every cell as text."""
    table = pd.read_csv(path, dtype="str", keep_default_na=False).rename(columns=column_name)
    return table.replace(f"^'({_FORMULA})", r"\1", regex=True)


def has_columns(path: Path, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> bool:
    """Whether a file is a table with these columns, going by its header alone."""
    try:
        if path.suffix.lower() == ".parquet":
            header = _proper_names(pyarrow.parquet.read_schema(path).names, aliases or {})
        else:
            header = _find_header(_head(path)[0], names, aliases or {})[2]
    except (OSError, HairjaxError, pa.ArrowException, csv.Error):
        return False
    return set(names) <= set(header)


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """Write CSV, or Parquet if the suffix says so, atomically.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, which
    `read_table` takes off again.
    """
    path = Path(path)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(scratch, index=False)
        else:
            header = _defused(pd.Series(frame.columns.map(str), dtype="str")).tolist()
            defused = pd.DataFrame({name: _defused(column) for name, column in frame.items()})
            defused.to_csv(scratch, index=False, header=header, lineterminator="\n")


def text_array(values: Any) -> pa.LargeStringArray:
    """Any column as one Arrow array of text, with "" for what is missing."""
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    array = array.cast(pa.large_string())
    if array.null_count:
        array = array.fill_null("")
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def text_column(values: Any) -> pd.Series:
    """`text_array` as a pandas column that shares its memory."""
    return pd.Series(pd.array(text_array(values), dtype="str"), copy=False)


def _proper_names(header: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    names = [column_name(name) for name in header]
    for alias, proper in aliases.items():
        if alias in names and proper not in names:
            names[names.index(alias)] = proper
    return names


def _check_columns(path: Path, names: Sequence[str], required: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise HairjaxError(f"{path} has over {MAX_COLUMNS} columns: remove those you do not need")
    for name in required:
        if name not in names:
            raise HairjaxError(
                f"{path} has no column {name!r} (its header reads {brief(', '.join(names), 120)}): "
                f"name the columns {', '.join(required)} in a header row"
            )
    for name in names:
        if name and names.count(name) > 1:
            raise HairjaxError(f"{path} has two columns named {brief(name)}: rename or remove one")


def _find_header(
    head: str, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The first line, and its delimiter, with the most required names and then the most names."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        number, _, names = candidate
        found = len(set(required) & set(names))
        return found, -number if found else sum(map(bool, names))

    lines = itertools.islice(io.StringIO(head, newline=None), MAX_LINES_ABOVE_HEADER + 1)
    candidates = []
    for number, line in enumerate(lines):
        for mark in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
            candidates.append((number, mark, _proper_names(cells, aliases)))
    return max(candidates, key=merit, default=(0, ",", []))


def _head(path: Path) -> tuple[str, str]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise HairjaxError(f"{path} is a workbook: save the sheet as CSV, and give that file")
    return read_head(path, _HEAD_BYTES)


def _read_parquet(path: Path) -> pa.Table:
    table = pyarrow.parquet.read_table(path)
    nested = [field.name for field in table.schema if pa.types.is_nested(field.type)]
    for name in nested:
        logger.warning(f"{path}: left out the column {brief(name)}, which holds lists or records")
    return table.drop_columns(nested)


def _read_csv(path: Path, required: Sequence[str], aliases: Mapping[str, str]) -> pa.Table:
    head, encoding = _head(path)
    above, delimiter, names = _find_header(head, required, aliases)
    if not any(names):
        raise HairjaxError(f"{path} is empty: give a table with a header row")
    _check_columns(path, names, required)

    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(_DELIMITERS + ' "\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(index) for index in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                skip_rows=above,
                column_names=keys,
                encoding=encoding,
                block_size=_HEAD_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        ).slice(1)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise HairjaxError(
            f"{path}: the row {brief(ragged[0].text)} has {ragged[0].actual_columns} cells and the "
            f"header has {len(names)}: mend it, and quote any text that holds {delimiter!r}"
        ) from None
    _refuse_open_quote(path, table, delimiter)
    table = pa.table({key: _cells(table[key]) for key in keys})
    is_filled = functools.reduce(pc.or_, (pc.not_equal(cells, "") for cells in table.columns))
    if not pc.all(is_filled).as_py():
        table = table.filter(is_filled)
    named = [index for index, name in enumerate(names) if name]
    return table.select(named).rename_columns([names[index] for index in named])


def _refuse_open_quote(path: Path, table: pa.Table, delimiter: str) -> None:
    """A stray quotation mark turns the rows after it into one cell, and they would go missing."""
    mark = re.escape(delimiter)
    holds_a_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(table.num_columns - 1, 20)}}}"
    for column in table.columns:
        if pc.any(pc.match_substring(column, "\n")).as_py():
            cells = column.filter(pc.match_substring_regex(column, holds_a_row))
            if len(cells):
                raise HairjaxError(
                    f"{path}: a quotation mark before {brief(cells[0])} is not closed on its "
                    "line: close or remove it"
                )


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({_FORMULA})", r"\1")
    return column


def _tidy(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    return text_column(column) if is_text else column.to_pandas()


def _defused(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    text = column.astype("str")
    is_formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NUMBER)
    return text.mask(is_formula, "'" + text) if np.any(is_formula) else text
