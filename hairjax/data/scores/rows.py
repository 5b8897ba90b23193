"""Reading the rows of a score table, or two bare lists of scores, in one pass."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float64, Int32

from hairjax.columns import factorized, text_array, text_column
from hairjax.data.scores.layout import LIKELY, Layout, are_genuine, find_layout
from hairjax.data.scores.spool import Spool, progress
from hairjax.data.tables import column_name, numbers, read_chunks, read_header
from hairjax.data.text import read_head, unreadable
from hairjax.errors import HairjaxError

_CHUNK_ROWS = 400_000
_HEAD_ROWS = 5000
_LIST_BYTES = 1 << 23
_SEPARATOR = "\x1f"
_BEFORE_THE_SCORE = r"^(.*[\s;])?(.*[^\d+-].*,)?"  # A comma after digits alone is a decimal one.
_IS_A_TABLE = r"(?i)\blabel[\s;,]|[\s;,]label$"
_NAMES_IMPOSTORS = r"(?i)false|imp[oa]st|non[-_ ]?ma|(?<![a-z])(imp|diff|different|neg)(?![a-z])"

Table: TypeAlias = str | Path | pd.DataFrame


@dataclasses.dataclass(frozen=True)
class ScoreRows:
    """A score table as numbers.

    Attributes:
        source: what was read, for messages.
        entries: all that a row says of one image, in a manifest's columns. Each comes once.
        pairs: records of `first` and `second`, which are entries; `is_genuine`, if the table has
            labels; and `scores`, which are NaN where a comparison failed.
    """

    source: str
    layout: Layout
    entries: pd.DataFrame
    pairs: Spool


def read_score_rows(
    tables: Sequence[Table],
    score_columns: Sequence[str],
    failed: Sequence[float],
    also: Sequence[str],
    has_dataset: bool,
) -> ScoreRows:
    """`also` names labels to keep beside the usual ones. `failed` are codes for failure."""
    source, spelt, chunks = _open(tables)
    chunks = _gathered(chunks)
    if (head := next(chunks, None)) is None:
        raise HairjaxError(f"{source} lists no pairs: add a row for each")
    spread = head[:: -(-len(head) // _HEAD_ROWS)]
    layout = find_layout(spread, spelt, source, score_columns, also, has_dataset)
    if len(tables) == 2:
        layout = dataclasses.replace(layout, label="label")
    fields = [("first", "i4"), ("second", "i4"), ("is_genuine", "?")]
    pairs = Spool(np.dtype([*fields, ("scores", "f8", (len(layout.scores),))]))
    known = text_array([])
    for chunk in itertools.chain([head], chunks):
        records = np.zeros(len(chunk), pairs.dtype)
        known, codes = _numbered(known, _entries(chunk, layout))
        records["first"], records["second"] = codes.reshape(2, -1)
        if layout.label:
            records["is_genuine"] = are_genuine(chunk[layout.label], source)
        for place, name in enumerate(layout.scores):
            records["scores"][:, place] = _scores(chunk[name], failed, source)
        pairs.append(records)
    parts = pc.split_pattern(known, _SEPARATOR, max_splits=len(layout.sides))
    entries = {name: text_column(pc.list_element(parts, i)) for i, name in enumerate(layout.sides)}
    return ScoreRows(source, layout, pd.DataFrame(entries, range(len(known))), pairs)


def _open(tables: Sequence[Table]) -> tuple[str, list[str], Iterator[pd.DataFrame]]:
    """A name for messages, the header as it is spelt, and the rows."""
    paths = [Path(table) for table in tables if not isinstance(table, pd.DataFrame)]
    if len(tables) == len(paths) == 2:
        names_impostors = [bool(re.search(_NAMES_IMPOSTORS, path.stem)) for path in paths]
        genuine, impostor = paths[::-1] if names_impostors == [True, False] else paths
        chunks = itertools.chain(_read_list(genuine, "1"), _read_list(impostor, "0"))
        return f"{genuine} (genuine) and {impostor} (impostor)", ["label", "score"], chunks
    if len(tables) != 1:
        raise HairjaxError(
            "give --scores one table, or a list of genuine and one of impostor scores"
        )
    if paths:
        return str(paths[0]), read_header(paths[0], LIKELY), read_chunks(paths[0], likely=LIKELY)
    frame = pd.DataFrame(tables[0]).rename(columns=str)
    rows = frame.rename(columns=column_name).reset_index(drop=True)
    return "the table of scores", list(frame), iter([rows])


def _gathered(blocks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each chunk costs a look at all the images so far, so chunks are large."""
    waiting: list[pd.DataFrame] = []
    with progress("Reading scores") as bar:
        for block in filter(len, blocks):
            waiting.append(block)
            bar.update(len(block))
            if sum(map(len, waiting)) >= _CHUNK_ROWS:
                yield pd.concat(waiting, ignore_index=True)
                waiting = []
    if waiting:
        yield pd.concat(waiting, ignore_index=True)


def _read_list(path: Path, label: str) -> Iterator[pd.DataFrame]:
    """A score at the end of each line, as pyeer takes them. The first line may be a heading."""
    try:
        with path.open(encoding=read_head(path, _LIST_BYTES)[1]) as file:
            for number, lines in enumerate(iter(lambda: file.readlines(_LIST_BYTES), [])):
                rows = text_column(lines).str.replace('"', "").str.strip(" \n\x1a")
                rows = rows[rows.str.strip("\t;,") != ""]
                if number == 0 and rows[:1].str.contains(_IS_A_TABLE).any():
                    raise HairjaxError(
                        f"{path} has a column of labels, so it is no list: give --scores one "
                        "table, with a column for each matcher"
                    )
                last = rows.str.replace(_BEFORE_THE_SCORE, "", regex=True)
                if number == 0 and last[:1].str.contains("(?i)scor|sim|dist|gen|imp|cos").any():
                    last = last[1:]
                yield pd.DataFrame({"label": label, "score": last})
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        raise HairjaxError(f"{path} is not a list of scores: save it as UTF-8 text") from None


def _entries(chunk: pd.DataFrame, layout: Layout) -> pa.Array:
    """What the rows say of their first images and then of their second, each as one text."""
    if not layout.sides:
        return pa.repeat(text_array([""])[0], 2 * len(chunk))
    separator = text_array([_SEPARATOR])[0]
    sides = (
        pc.binary_join_element_wise(
            *(text_array(layout.cells(chunk, name, side)) for name in layout.sides), separator
        )
        for side in (0, 1)
    )
    return pa.concat_arrays(list(sides))


def _numbered(known: pa.Array, texts: pa.Array) -> tuple[pa.Array, Int32[np.ndarray, " texts"]]:
    """The known texts with the new ones after them, and each text's place there."""
    codes, distinct = factorized(texts)
    places, known = factorized(pa.concat_arrays([known, distinct]))
    return known, places[len(places) - len(distinct) :][codes]


def _scores(cells: pd.Series, failed: Sequence[float], source: str) -> Float64[np.ndarray, " rows"]:
    """A cell with no digit, such as an empty one or `no face`, is a comparison that failed."""
    if cells.dtype.kind in "fiu":
        scores = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        text = text_column(cells).rename(cells.name)
        scores = numbers(text.where(text.str.contains(r"\d") & (text != "#DIV/0!"), "nan"), source)
    return np.where(np.isfinite(scores) & ~np.isin(scores, failed), scores, np.nan)
