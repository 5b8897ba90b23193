"""The one reader and writer of tables: CSV as spreadsheets save it, workbooks, and Parquet.

Text lives in Arrow arrays throughout, so that tens of millions of rows make no Python objects.
"""

import contextlib
import csv
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from jaxtyping import Float

from hairjax.columns import brief, text_array, text_column
from hairjax.data.spreadsheets import FORMULA, column_name, open_sheet, proper_names
from hairjax.data.text import unreadable
from hairjax.errors import HairjaxError
from hairjax.files import atomic
from hairjax.spelling import NO_LABEL

logger = logging.getLogger(__name__)

MAX_COLUMNS = 4096
_PARQUET_ROWS = 1 << 19
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"

Aliases = Mapping[str, str] | None


def read_table(
    path: Path | str, required: Sequence[str] = (), aliases: Aliases = None
) -> pd.DataFrame:
    """Read a table, with headers spelt as `column_name` spells them.

    Every cell of a CSV file or workbook is text, stripped, and "" where empty. Parquet keeps its
    numbers.

    Args:
        required: columns that must exist. They also find the header below a title.
        aliases: other names for columns, each used only where the proper name is absent.
    """
    return _frame(pa.concat_tables(_blocks(Path(path), required, aliases, ())))


def read_chunks(
    path: Path | str,
    required: Sequence[str] = (),
    aliases: Aliases = None,
    likely: Sequence[str] = (),
) -> Iterator[pd.DataFrame]:
    """`read_table`, some megabytes at a time. `likely` columns help to find the header."""
    return map(_frame, _blocks(Path(path), required, aliases, likely))


def read_header(path: Path | str, likely: Sequence[str] = (), aliases: Aliases = None) -> list[str]:
    """The names of the columns that `read_chunks` gives, as the file spells them."""
    path = Path(path)
    with _reading(path):
        if _is_parquet(path):
            return _flat_columns(pyarrow.parquet.read_schema(path))
        return [name.strip() for name in open_sheet(path, likely, aliases).header if name.strip()]


def has_columns(path: Path, names: Sequence[str], aliases: Aliases = None) -> bool:
    """Whether a file is a table with these columns, going by its header alone."""
    try:
        return set(names) <= set(proper_names(read_header(path, names, aliases), aliases))
    except HairjaxError:
        return False


def read_own_table(path: Path) -> pd.DataFrame:
    """Read a CSV file that `write_table` wrote, with every cell as text."""
    table = pd.read_csv(path, dtype="str", keep_default_na=False).rename(columns=column_name)
    return table.replace(f"^'({FORMULA})", r"\1", regex=True)


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """Write CSV, or Parquet if the suffix says so, atomically.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, which
    `read_table` takes off again.
    """
    path = Path(path)
    with atomic(path) as scratch:
        if _is_parquet(path):
            frame.to_parquet(scratch, index=False)
        else:
            header = _defused(pd.Series(frame.columns.map(str), dtype="str")).tolist()
            defused = pd.DataFrame({name: _defused(column) for name, column in frame.items()})
            defused.to_csv(scratch, index=False, header=header, lineterminator="\n")


def numbers(column: pd.Series, path: Path | str) -> Float[np.ndarray, " rows"]:
    """A column of numbers as people write them, with NaN where one is missing."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    text = text_array(column)
    with contextlib.suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()).to_numpy()
    text = pc.utf8_lower(text)
    for written, plain in {",": ".", "−": "-", "true": "1", "false": "0"}.items():
        text = pc.replace_substring(text, written, plain)
    text = pc.replace_substring_regex(text, f"{NO_LABEL}|^none$|^$", "nan")
    is_number = np.asarray(pc.match_substring_regex(text, f"{_NUMBER}|^[+-]?(nan|inf(inity)?)$"))
    if not is_number.all():
        cell = brief(column.iloc[is_number.argmin()])
        raise HairjaxError(f"{path}: {column.name} holds {cell}: write a plain number")
    return text.cast(pa.float64()).to_numpy()


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from None
    except (pa.ArrowException, UnicodeError, csv.Error, EOFError, zlib.error) as error:
        raise HairjaxError(
            f"{path} is not a readable table ({brief(error, 160)}): save it as UTF-8 CSV or Parquet"
        ) from None


def _blocks(
    path: Path, required: Sequence[str], aliases: Aliases, likely: Sequence[str]
) -> Iterator[pa.Table]:
    """At least one block of rows, if only an empty one."""
    with _reading(path):
        if _is_parquet(path):
            yield from _parquet_blocks(path, required, aliases)
            return
        sheet = open_sheet(path, [*required, *likely], aliases)
        names = proper_names(sheet.header, aliases)
        if not any(names):
            raise HairjaxError(f"{path} is empty: give a table with a header row")
        _check_columns(path, names, required)
        named = [index for index, name in enumerate(names) if name]
        for block in sheet.blocks():
            yield block.select(named).rename_columns([names[index] for index in named])


def _parquet_blocks(path: Path, required: Sequence[str], aliases: Aliases) -> Iterator[pa.Table]:
    with pyarrow.parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        flat = _flat_columns(schema)
        for name in sorted(set(schema.names) - set(flat)):
            logger.warning(f"{path}: left out the column {brief(name)}, which holds lists")
        names = proper_names(flat, aliases)
        _check_columns(path, names, required)
        if not file.metadata.num_rows:
            yield schema.empty_table().select(flat).rename_columns(names)
        for batch in file.iter_batches(_PARQUET_ROWS, columns=flat):
            yield pa.table(batch.columns, names)


def _flat_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if not pa.types.is_nested(field.type)]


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


def _frame(table: pa.Table) -> pd.DataFrame:
    names, columns = table.column_names, table.columns
    del table  # Each raw column is freed as soon as it has been tidied.
    return pd.DataFrame({name: _tidy(columns.pop(0)) for name in names}, copy=False)


def _tidy(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    return text_column(column) if is_text else column.to_pandas()


def _defused(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    text = column.astype("str")
    is_formula = text.str.contains(f"^{FORMULA}") & ~text.str.contains(_NUMBER)
    return text.mask(is_formula, "'" + text) if np.any(is_formula) else text
