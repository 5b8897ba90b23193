"""The scores of genuine pairs. They are few, so each is taken in float64."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hairjax import devices
from hairjax.scoring.faces import EmbeddedFaces

_BLOCK = 1024
_BATCH_IMAGES = 256  # Few enough to stay in the processor's cache.
_CHUNK_PAIRS = 500_000
_KEPT_PAIRS = 8_000_000

Block = Int[np.ndarray, "subjects images"]


class ScoredPairs(NamedTuple):
    first: Int[np.ndarray, " pairs"]
    second: Int[np.ndarray, " pairs"]
    distance: Float[np.ndarray, " pairs"]

    def take(self, which: np.ndarray) -> "ScoredPairs":
        return ScoredPairs(*(column[which] for column in self))


def join(parts: list[ScoredPairs]) -> ScoredPairs:
    nothing = ScoredPairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
    return ScoredPairs(*map(np.concatenate, zip(nothing, *parts, strict=True)))


class GenuinePairs:
    """Every genuine pair once, in chunks: kept if they are few, else scored anew on each loop."""

    def __init__(self, faces: EmbeddedFaces) -> None:
        self._faces = faces
        self._kept: list[ScoredPairs] = []

    def __iter__(self) -> Iterator[ScoredPairs]:
        sizes = np.bincount(self._faces.labels.subject)
        if not self._kept and sizes @ sizes < 2 * _KEPT_PAIRS:
            self._kept = list(_chunks(self._faces))
        return iter(self._kept or _chunks(self._faces))


def _chunks(faces: EmbeddedFaces) -> Iterator[ScoredPairs]:
    """A CPU scores each block by a matrix product. An accelerator scores a whole chunk's list."""

    def scored(parts: list[ScoredPairs]) -> ScoredPairs:
        first, second, distance = join(parts)
        distance = distance if devices.is_cpu() else 1 - faces.scores(first, second)
        return ScoredPairs(first, second, distance)

    parts, waiting = [], 0
    for left, right in _blocks(faces.labels.subject):
        size = left.shape[1], right.shape[1]
        i, j = _upper_triangle(size[0]) if left is right else np.indices(size).reshape(2, -1)
        scores = _cosines(faces, left, right)[:, i, j].ravel() if devices.is_cpu() else np.empty(0)
        parts.append(ScoredPairs(left[:, i].ravel(), right[:, j].ravel(), 1 - scores))
        if (waiting := waiting + len(parts[-1].first)) >= _CHUNK_PAIRS:
            yield scored(parts)
            parts, waiting = [], 0
    yield scored(parts)


def _blocks(subject: np.ndarray) -> Iterator[tuple[Block, Block]]:
    """Subjects with the same number of images stack. A large one is cut into pairs of blocks."""
    order = np.argsort(subject, kind="stable").astype(np.int32)
    sizes = np.bincount(subject)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]):
        images = order[starts[sizes == size, None] + np.arange(size)]
        step = max(1, _BATCH_IMAGES // size if devices.is_cpu() else _CHUNK_PAIRS // size**2)
        for start in range(0, len(images), step):
            blocks = [images[start : start + step, k : k + _BLOCK] for k in range(0, size, _BLOCK)]
            yield from itertools.combinations_with_replacement(blocks, 2)


_upper_triangle = functools.lru_cache(1)(functools.partial(np.triu_indices, k=1))


def _cosines(
    faces: EmbeddedFaces, left: Block, right: Block
) -> Float[np.ndarray, "subjects left right"]:
    x = faces.raw(left)
    y = x if left is right else faces.raw(right)
    return x @ y.mT / np.sqrt(np.vecdot(x, x)[:, :, None] * np.vecdot(y, y)[:, None])
