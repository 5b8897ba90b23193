"""The scores of listed pairs, as the statistics ask for them. They are read a chunk at a time."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, Int, Int64

from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.genuine import ScoredPairs, join
from hairjax.scoring.histogram import EDGES, Histogram
from hairjax.scoring.labels import Labels
from hairjax.scoring.scores import (
    COSINE,
    ByKinds,
    Counts,
    Keep,
    Scale,
    Sums,
    Wanted,
    count_pairs,
    sum_pairs,
)

MAX_KEPT = 8_000_000
_SAMPLE_OF_CHUNK = 20_000
_EVEN_BINS = 4096
_MOST_IN_A_BIN = 0.02  # Of the genuine or of the impostor scores, unless they are tied.

Chunks = Iterable[ScoredPairs]  # Each loop over it starts again.


@dataclasses.dataclass(frozen=True)
class ListedScores:
    """Implements `Scores`. The pairs come sorted into the three kinds of `kinds_of`."""

    labels: Labels
    genuine_pairs: Chunks
    within_groups: Chunks
    across_groups: Chunks
    scale: Scale = COSINE
    is_independent: bool = False
    names_images: bool = True

    def counts(self, keep: Keep) -> Counts:
        if keep.all():
            return count_pairs(self.labels, self._in_cells())
        kept = (pairs.take(keep[pairs.first] & keep[pairs.second]) for pairs in self._in_cells())
        return count_pairs(self.labels, kept)

    def sums(self) -> Sums:
        return sum_pairs(self.labels, self._in_cells())

    def genuine(self) -> Chunks:
        return self.genuine_pairs

    def between(self, subjects: Int[np.ndarray, "few 2"]) -> ScoredPairs:
        labels, parts = self.labels, []
        is_named = np.isin(labels.subject, subjects)
        for pairs in self.within_groups:
            pairs = pairs.take(is_named[pairs.first] & is_named[pairs.second])
            keys = labels.key_of(labels.subject[pairs.first], labels.subject[pairs.second])
            parts.append(pairs.take(np.isin(keys, labels.key_of(*subjects.T))))
        return join(parts)

    def impostors(self, wanted: Wanted) -> "_Impostors":
        return _Impostors(self, wanted)

    def _in_cells(self) -> Iterator[ScoredPairs]:
        return itertools.chain(self.genuine_pairs, self.within_groups)


def kinds_of(
    labels: Labels, first: Int[np.ndarray, " pairs"], second: Int[np.ndarray, " pairs"]
) -> tuple[Bool[np.ndarray, " pairs"], ...]:
    """Which pairs are genuine, which are impostors within a group, and which across groups."""
    one, other = labels.subject[first], labels.subject[second]
    is_within = labels.group_of_subject[one] == labels.group_of_subject[other]
    return one == other, is_within & (one != other), ~is_within


def first_listings(
    first: Int[np.ndarray, " pairs"], second: Int[np.ndarray, " pairs"]
) -> Int[np.ndarray, " distinct"]:
    """Where each pair is first listed, in either order."""
    keys = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    if np.diff(np.sort(keys)).all():  # Ten times as quick as finding the repeats.
        return np.arange(len(keys))
    return np.sort(np.unique(keys, return_index=True)[1])


def listed_scores(
    faces: EmbeddedFaces, first: Int[np.ndarray, " pairs"], second: Int[np.ndarray, " pairs"]
) -> ListedScores:
    """The cosines of these pairs only, each once, and none of an image with itself."""
    chosen = first_listings(first, second)
    chosen = chosen[first[chosen] != second[chosen]]
    first, second = first[chosen], second[chosen]
    pairs = ScoredPairs(first, second, 1 - faces.scores(first, second))
    genuine, within, across = ([pairs.take(x)] for x in kinds_of(faces.labels, first, second))
    return ListedScores(faces.labels, genuine, within, across)


class _Impostors:
    """One pass counts the histograms, and a second keeps the closest pairs if they are few."""

    def __init__(self, scores: ListedScores, wanted: Wanted) -> None:
        self._scores, self._labels = scores, scores.labels
        samples = _sample(scores.genuine_pairs), _sample(scores.within_groups)
        self._edges = _edges(*samples, scores.scale)
        distinct = np.unique(np.concatenate(samples))
        self._step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
        self._counts = self._count(scores.within_groups)
        self._reach = self._reach_of(wanted)
        self._kept = [join([p.take(p.distance < self._reach) for p in scores.within_groups])]

    def histograms(self) -> list[Histogram]:
        counts = np.stack([self._count(self._scores.genuine_pairs), self._counts])
        counts[:, :, -1] = counts.sum(2)
        used = np.flatnonzero(counts[:, :, -1].any((0, 1)))
        first, last = used[0], used[-1] + 1
        edges = self._scores.scale.score(self._edges[first : last + 1])
        genuine, impostor = counts[..., first:last].reshape(2, -1, last - first)
        return [Histogram(*both, edges) for both in zip(genuine, impostor, strict=True)]

    def limit(self, allowed: int, keep: Keep, types: Bool[np.ndarray, "kinds kinds"]) -> float:
        def distances(chunks: Chunks) -> Iterator[np.ndarray]:
            limits = np.where(types, np.inf, -np.inf)
            return (pairs.distance for pairs in self._within(chunks, limits, keep))

        is_kept = sum(map(len, distances(self._kept))) > allowed
        chunks = self._kept if is_kept else self._scores.within_groups
        counts = np.zeros(len(self._edges) - 1, np.int64)
        for distance in distances(chunks):
            counts += np.bincount(self._bins(distance), minlength=len(counts))
        if counts.sum() <= allowed:  # The other comparisons failed, so any limit will do.
            return float(self._edges[-1])
        place = np.searchsorted(np.cumsum(counts), allowed + 1)
        low, high = self._edges[place : place + 2]
        accepted, band = -np.inf, []
        for distance in distances(chunks):
            accepted = distance.max(where=distance < low, initial=accepted)
            band.append(np.unique_counts(distance[(low <= distance) & (distance < high)]))
        values, repeats = map(np.concatenate, zip(*band, strict=True))
        order = np.argsort(values)
        before = counts[:place].sum() + np.cumsum(repeats[order])
        rejected = values[order[np.searchsorted(before, allowed + 1)]]
        accepted = values.max(where=values < rejected, initial=accepted)
        # Between whole numbers, 41.5 says which of them match, where 41.00001 would read as 41.
        margin = max(self._step, 1e-5 * min(self._edges[-1] - self._edges[0], 1))
        limit = (rejected + max(accepted, rejected - margin)) / 2
        return float(min(limit, np.nextafter(rejected, -np.inf)))

    def matches(self, limits: ByKinds, keep: Keep) -> Iterator[ScoredPairs]:
        is_kept = limits.max() < self._reach
        return self._within(self._kept if is_kept else self._scores.within_groups, limits, keep)

    def across_groups(
        self, limit: float
    ) -> tuple[Int64[np.ndarray, "groups subjects"], Iterator[ScoredPairs]]:
        labels, chunks = self._labels, self._scores.across_groups
        counts = np.zeros((len(labels.groups), len(labels.subject_names)), np.int64)
        for first, second, _ in chunks:
            for own, other in (first, second), (second, first):
                np.add.at(counts, (labels.group[other], labels.subject[own]), 1)
        return counts, (pairs.take(pairs.distance <= limit) for pairs in chunks)

    def _within(self, chunks: Chunks, limits: ByKinds, keep: Keep) -> Iterator[ScoredPairs]:
        category = self._labels.category
        for pairs in chunks:
            first, second, distance = pairs = pairs.take(pairs.distance <= limits.max())
            is_close = distance <= limits[category[first], category[second]]
            yield pairs.take(is_close & keep[first] & keep[second])

    def _bins(self, distance: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._edges, distance, side="right") - 1

    def _count(self, chunks: Chunks) -> Int64[np.ndarray, "groups types bins"]:
        """The last type has only the pairs that are of no other."""
        labels = self._labels
        counts = np.zeros((len(labels.groups), labels.cells_per_group, len(self._edges) - 1), int)
        by_cell = counts.reshape(-1, counts.shape[-1])
        for pairs in chunks:
            cells = labels.group[pairs.first] * labels.cells_per_group + labels.place_of(*pairs[:2])
            for cell in np.flatnonzero(np.bincount(cells)):
                # Sorting is several times as quick as looking up each score's bin.
                ordered = np.sort(pairs.distance[cells == cell])
                by_cell[cell] += np.diff(np.searchsorted(ordered, self._edges))
        return counts

    def _reach_of(self, wanted: Wanted) -> float:
        """An edge below which lie the wanted pairs, or as many of them as may be kept."""
        by_type = np.cumsum(self._counts.sum(0), axis=1)
        of_all, places = by_type.sum(0), self._labels.places
        needed: Any = max(
            self._bins(np.array(wanted.distance)),
            np.searchsorted(of_all, wanted.of_all),
            *(
                np.searchsorted(by_type[places[t]], wanted.of_type[t])
                for t in np.ndindex(places.shape)
            ),
        )
        return float(self._edges[min(needed + 1, np.searchsorted(of_all, MAX_KEPT, side="right"))])


def _sample(chunks: Chunks) -> Float64[np.ndarray, " sample"]:
    """Evenly spread scores, with the lowest and the highest."""
    parts = [np.empty(0)]
    for pairs in chunks:
        if len(scored := pairs.distance[~np.isnan(pairs.distance)]):
            spread = scored[:: -(-len(scored) // _SAMPLE_OF_CHUNK)]
            parts.append(np.append(spread, [scored.min(), scored.max()]))
    return np.concatenate(parts)


def _edges(
    genuine: np.ndarray, impostor: np.ndarray, scale: Scale
) -> Float64[np.ndarray, " edges"]:
    """Bins that hold every distance. Scores that could be cosines get the bins of embeddings.

    Others get even ones. Either kind is split further where scores crowd, as probabilities do at 0.
    """
    both = np.concatenate([genuine, impostor])
    low, high = both.min(), np.nextafter(both.max(), np.inf)
    could_be_cosines = scale.sign < 0 and np.abs(scale.score(both)).max() <= 1
    edges = np.linspace(low, high, _EVEN_BINS + 1)
    if could_be_cosines:
        edges = scale.distance(COSINE.score(EDGES.astype(np.float64)))
        edges = np.concatenate([[low], edges[(low < edges) & (edges < high)], [high]])
    for sample in filter(len, (genuine, impostor)):
        bins = np.searchsorted(edges, sample, side="right")
        is_crowded = np.bincount(bins)[bins] > max(_MOST_IN_A_BIN * len(sample), 20)
        edges = np.union1d(edges, np.sort(sample[is_crowded])[:: -(-len(sample) // _EVEN_BINS)])
    return edges
