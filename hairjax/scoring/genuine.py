"""The scores of genuine pairs. They are few, so the host takes them one by one in float64."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hairjax.scoring.faces import EmbeddedFaces

_BLOCK = 1024
_BATCH_IMAGES = 256  # Few enough to stay in the processor's cache.
_CHUNK_PAIRS = 500_000
_KEPT_PAIRS = 8_000_000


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
    parts, waiting = [], 0
    for part in _by_subject_size(faces):
        parts.append(part)
        waiting += len(part.first)
        if waiting >= _CHUNK_PAIRS:
            yield join(parts)
            parts, waiting = [], 0
    yield join(parts)


def _by_subject_size(faces: EmbeddedFaces) -> Iterator[ScoredPairs]:
    """Subjects with the same number of images stack into one batched product."""
    order = np.argsort(faces.labels.subject, kind="stable")
    sizes = np.bincount(faces.labels.subject)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]):
        images = order[starts[sizes == size, None] + np.arange(size)]
        step = max(1, _BATCH_IMAGES // size)
        for start in range(0, len(images), step):
            blocks = np.split(images[start : start + step], range(_BLOCK, size, _BLOCK), axis=1)
            yield from (_within(faces, block) for block in blocks)
            yield from (_across(faces, *two) for two in itertools.combinations(blocks, 2))


def _within(faces: EmbeddedFaces, images: Int[np.ndarray, "subjects size"]) -> ScoredPairs:
    x = faces.raw(images)
    gram = x @ x.mT
    squares = np.diagonal(gram, axis1=1, axis2=2)
    i, j = np.triu_indices(images.shape[1], 1)
    scores = gram[:, i, j] / np.sqrt(squares[:, i] * squares[:, j])
    return ScoredPairs(images[:, i].ravel(), images[:, j].ravel(), 1 - scores.ravel())


def _across(faces: EmbeddedFaces, left: np.ndarray, right: np.ndarray) -> ScoredPairs:
    """The pairs between two blocks of one large subject."""
    x, y = faces.raw(left[0]), faces.raw(right[0])
    scores = x @ y.T / np.sqrt(np.outer(np.vecdot(x, x), np.vecdot(y, y)))
    return ScoredPairs(np.repeat(left, len(y)), np.tile(right[0], len(x)), 1 - scores.ravel())
