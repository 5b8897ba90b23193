"""Hashes by which a run or an audit knows its dataset again."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from hairjax.columns import text_array
from hairjax.data.side_files import SideFile

_WORDS_FOR_NO_GROUP = ("NA", "N/A", "#N/A", "n/a", "nan", "NaN", "unknown", "Unknown", "?", "-")


def hash_contents(
    table: pd.DataFrame, side_files: Mapping[str, SideFile], images: Iterable[np.ndarray]
) -> str:
    """Stored fingerprints are made this way, so nothing here may change."""
    digest = hashlib.sha256()
    for name in sorted(table):
        text = text_array(table[name])
        _, offsets, data = text.buffers()
        ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
        digest.update(name.encode() + b"\0" + (ends - ends[0]).tobytes())
        digest.update(memoryview(data or b"")[ends[0] : ends[-1]])
    for kind, file in sorted(side_files.items()):
        digest.update(kind.encode())
        for block in file.blocks():
            digest.update(block.tobytes())
    for array in images:
        digest.update(array.tobytes())
    return digest.hexdigest()


def earlier_tables(manifest: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """What `manifest` may have been when hairjax 0.1 stored a hash of all its columns.

    Columns may have been appended since.
    """
    yield from earlier_spellings(manifest)
    for width in range(manifest.shape[1] - 1, 1, -1):
        yield manifest.iloc[:, :width]


def earlier_spellings(manifest: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """`manifest`, and how hairjax 0.1 may have read it: to that, `NA` was a group."""
    yield manifest
    if "group" in manifest and (manifest["group"] == "").any():
        for word in _WORDS_FOR_NO_GROUP:
            yield manifest.assign(group=manifest["group"].replace("", word))
