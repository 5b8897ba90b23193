"""Columns of text, held in Arrow arrays so that millions of rows make no Python objects."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Int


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


def brief(value: object, width: int = 80) -> str:
    """Quote a user's value so that it keeps a message to one short line."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "…")
