"""Embeddings not yet saved, appended block by block so that a kill loses only one block."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hairjax.inference.matcher import Embeddings


class Block(NamedTuple):
    """Two `.npy` arrays, end to end. The hashes come last, so that a block cut short has none."""

    embeddings: Embeddings
    image_hashes: np.ndarray


def writer(folder: Path, key: str, hashes: np.ndarray) -> Callable[[np.ndarray, Embeddings], None]:
    """A function that appends the embeddings of some positions in `hashes`.

    Each pass has a file of its own, since an earlier one may end in half a block.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{key}.{uuid.uuid4().hex[:8]}.journal"

    def append(positions: np.ndarray, embeddings: Embeddings) -> None:
        with path.open("ab") as file:
            for array in Block(embeddings, hashes[positions]):
                np.save(file, array)
            file.flush()
            os.fsync(file.fileno())

    return append


def read(folder: Path, key: str) -> list[Block]:
    return [block for path in _files(folder, key) for block in _whole_blocks(path)]


def discard(folder: Path, key: str, saved_hashes: np.ndarray) -> None:
    """Delete each journal whose images are all saved elsewhere."""
    for path in _files(folder, key):
        hashes = [saved_hashes[:0], *(block.image_hashes for block in _whole_blocks(path))]
        if np.isin(np.concatenate(hashes), saved_hashes).all():
            path.unlink()


def _files(folder: Path, key: str) -> list[Path]:
    return sorted(folder.glob(f"{key}.*.journal"))


def _whole_blocks(path: Path) -> Iterator[Block]:
    with path.open("rb") as file, contextlib.suppress(ValueError):
        while True:
            yield Block(np.lib.format.read_array(file), np.lib.format.read_array(file))
