"""Columns of text, held in Arrow arrays so that millions of rows make no Python objects."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from hairjax.errors import HairjaxError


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


def factorized(values: Any) -> tuple[Int[np.ndarray, " rows"], pa.LargeStringArray]:
    """Each row's place among the distinct texts, and those texts in order of appearance."""
    encoded = text_array(values).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


class Coded(NamedTuple):
    """A column of text, as each row's place among its distinct labels."""

    codes: Int[np.ndarray, " rows"]
    labels: pa.Array

    def says(self, label: str) -> Bool[np.ndarray, " rows"]:
        return np.asarray(pc.equal(self.labels, label))[self.codes]

    def text(self) -> pd.Series:
        return text_column(self.labels.take(self.codes))


def coded(values: Any) -> Coded:
    """A program's column may mix numbers, text, None and NaN, which Arrow does not take."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return Coded(*factorized(values))
    if isinstance(values, np.ndarray) and values.dtype.kind == "U" and values.ndim == 1:
        # To compare the bytes is several times quicker than to make text of every row.
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        rows = pa.Array.from_buffers(pa.binary(values.itemsize), len(values), buffers)
        found = rows.dictionary_encode()
        labels = np.frombuffer(found.dictionary.buffers()[1], values.dtype, len(found.dictionary))
        return Coded(found.indices.to_numpy(), text_array(labels))
    column = _one_column(values)
    if isinstance(column.dtype, pd.StringDtype):
        return Coded(*factorized(column))
    codes, distinct = pd.factorize(column)
    if column.dtype.kind in "iu" and codes.min(initial=0) == 0:
        return Coded(codes, text_array(distinct))
    texts = [re.sub(r"^(-?\d+)\.0$", r"\1", text) for text in pd.Index(distinct).astype(str)]
    return Coded(*factorized(text_array([*texts, ""]).take(codes % (len(texts) + 1))))


def _one_column(values: Any) -> pd.Series:
    if not isinstance(values, list | pd.Series):
        values = np.asarray(values)
        if values.ndim == 0 or values.size != len(values):
            raise HairjaxError(f"labels have the shape {values.shape}: give one for each image")
        values = values.ravel()
    column = pd.Series(values)
    if column.dtype.kind == "f":
        numbers = column.dropna().to_numpy()
        if (is_rounded := np.abs(numbers) >= 2 ** (np.finfo(numbers.dtype).nmant + 1)).any():
            raise HairjaxError(
                f"the label {numbers[is_rounded][0]:.0f} is stored as {numbers.dtype}, which "
                "rounds it and may merge people: read that column as text or as whole numbers"
            )
    return column


def brief(value: object, width: int = 80) -> str:
    """Quote a user's value so that it keeps a message to one short line."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "…")
