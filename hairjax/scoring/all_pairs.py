"""The cosines of all pairs of embeddings, as the statistics ask for them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Bool, Int, Int64

from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.genuine import GenuinePairs, ScoredPairs, join
from hairjax.scoring.histogram import BINS, EDGES, Histogram, bin_of
from hairjax.scoring.labels import Labels
from hairjax.scoring.moments import pair_sums
from hairjax.scoring.scan import Job, scan
from hairjax.scoring.scores import COSINE, ByKinds, Counts, Keep, Sums, Wanted
from hairjax.scoring.survey import Survey, survey
from hairjax.scoring.thresholds import threshold_for


class AllPairs:
    """Implements `Scores`."""

    scale, is_independent, names_images = COSINE, False, True

    def __init__(self, faces: EmbeddedFaces) -> None:
        self.faces = dataclasses.replace(faces)  # A copy, so that its tiles are freed with this.
        self.labels = faces.labels
        self._genuine = GenuinePairs(self.faces)

    def counts(self, keep: Keep) -> Counts:
        return self._all_counts if keep.all() else _counts(self.labels.select(keep))

    @functools.cached_property
    def _all_counts(self) -> Counts:
        return _counts(self.labels)

    def sums(self) -> Sums:
        genuine, impostor = (
            np.stack([cell.gather(sums) for cell in self.labels.cells_of(0)], axis=1)
            for sums in pair_sums(self.faces, self._genuine)
        )
        return Sums(
            np.concatenate([self._all_counts.genuine[None], genuine / 2]),
            np.concatenate([self._all_counts.impostor[None], impostor]),
        )

    def genuine(self) -> Iterable[ScoredPairs]:
        return self._genuine

    def between(self, subjects: Int[np.ndarray, "few 2"]) -> ScoredPairs:
        parts = []
        for two in subjects:
            images = (np.flatnonzero(self.labels.subject == subject) for subject in two)
            first, second = (side.ravel() for side in np.meshgrid(*images))
            parts.append(ScoredPairs(first, second, 1 - self.faces.scores(first, second)))
        return join(parts)

    def impostors(self, wanted: Wanted) -> "_Impostors":
        return _Impostors(survey(self.faces, wanted), self._genuine)


@dataclasses.dataclass(frozen=True)
class _Impostors:
    found: Survey
    genuine: Iterable[ScoredPairs]

    def histograms(self) -> list[Histogram]:
        labels = self.found.faces.labels
        counts = np.zeros((2, len(labels.groups), labels.cells_per_group, BINS), np.int64)
        for first, second, distance in self.genuine:
            entry = labels.group[first], labels.place_of(first, second), bin_of(distance)
            np.add.at(counts[0].reshape(-1), np.ravel_multi_index(entry, counts[0].shape), 1)
        for (group, a, b), histogram in self.found.histograms.items():
            counts[1, group, labels.places[a, b]] += histogram
        counts[:, :, -1] = counts.sum(2)
        used = np.flatnonzero(counts[:, :, -1].any((0, 1)))
        first, last = used[0], used[-1] + 1
        edges = COSINE.score(EDGES[first : last + 1].astype(np.float64))
        genuine, impostor = counts.reshape(2, -1, BINS)[..., first:last]
        return [Histogram(*both, edges) for both in zip(genuine, impostor, strict=True)]

    def limit(self, allowed: int, keep: Keep, types: Bool[np.ndarray, "kinds kinds"]) -> float:
        return 1 - threshold_for(self.found, keep, types, allowed)

    def matches(self, limits: ByKinds, keep: Keep) -> Iterator[ScoredPairs]:
        faces, category = self.found.faces, self.found.faces.labels.category
        for pairs in self.found.within(keep, limits + faces.slack):
            yield _settled(faces, pairs, limits[category[pairs.first], category[pairs.second]])

    def across_groups(
        self, limit: float
    ) -> tuple[Int64[np.ndarray, "groups subjects"], Iterator[ScoredPairs]]:
        labels = self.found.faces.labels
        images = labels.images_per_subject.sum(0)
        counts = np.outer(np.bincount(labels.group, minlength=len(labels.groups)), images)
        counts[labels.group_of_subject, np.arange(len(images))] = 0
        return counts, self._matches_across(limit)

    def _matches_across(self, limit: float) -> Iterator[ScoredPairs]:
        faces = self.found.faces
        tiles = [(group, tile) for (group, _), each in faces.tiles.items() for tile in each]
        reach = limit + faces.slack
        jobs = [Job(x, y, reach) for (g, x), (h, y) in itertools.combinations(tiles, 2) if g != h]
        for _, pairs in scan(jobs):
            yield _settled(faces, pairs, np.full(len(pairs.first), limit))


def _settled(faces: EmbeddedFaces, pairs: ScoredPairs, limit: np.ndarray) -> ScoredPairs:
    """Those within their limit. Float64 decides for any that float32 puts near it."""
    is_match = pairs.distance < limit - faces.slack
    unsure = pairs.take(~is_match)
    is_match[~is_match] = 1 - faces.scores(unsure.first, unsure.second) <= limit[~is_match]
    return pairs.take(is_match)


def _counts(labels: Labels) -> Counts:
    counts = np.zeros((2, labels.cells_per_group, len(labels.subject_names)), np.int64)
    for group in range(len(labels.groups)):
        for place, cell in enumerate(labels.cells_of(group)):
            counts[:, place, labels.subjects_of(group)] = labels.pairs_per_subject(cell)
    return Counts(*counts)
