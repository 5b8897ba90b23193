"""What the statistics ask of a matcher's scores, whether they come from embeddings or a table.

Scores are handled as distances: lower is more alike, and NaN is a comparison that failed. In a
table by "types", the rows are the pair types of `Labels.pair_types`, then all pairs.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float, Float64, Int, Int64

from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.histogram import Histogram
from hairjax.scoring.labels import Labels

ByKinds = Float[np.ndarray, "kinds kinds"]  # A symmetric table over the categories of a pair.
Keep = Bool[np.ndarray, " images"]


class Scale(NamedTuple):
    """The user's number is `origin + sign * distance`."""

    name: str = "score"
    origin: float = 1.0
    sign: int = -1

    def score(self, distance: Any) -> Any:
        return self.origin + self.sign * distance

    def distance(self, score: Any) -> Any:
        return self.sign * (score - self.origin)


COSINE = Scale()


class Counts(NamedTuple):
    """The pairs that each subject is part of, failed ones included."""

    genuine: Int64[np.ndarray, "types subjects"]
    impostor: Int64[np.ndarray, "types subjects"]


@dataclasses.dataclass(frozen=True)
class Sums:
    """The number, Σ distance and Σ distance² of the scored pairs that each subject is part of."""

    genuine: Float64[np.ndarray, "3 types subjects"]
    impostor: Float64[np.ndarray, "3 types subjects"]

    def __sub__(self, other: Self) -> "Sums":
        return Sums(self.genuine - other.genuine, self.impostor - other.impostor)


class Wanted(NamedTuple):
    """A hint of the impostor pairs that will be asked about. Answers are right beyond it too.

    They are those within `distance`, the closest `of_all`, and the closest `of_type` of each type.
    """

    distance: float
    of_all: int
    of_type: Int[np.ndarray, "kinds kinds"]


class Impostors(Protocol):
    """The scores of impostor pairs. Except in `across_groups`, a pair lies within one group."""

    def histograms(self) -> list[Histogram]:
        """One for each of `Labels.cells`, all with the same edges."""

    def limit(self, allowed: int, keep: Keep, types: Bool[np.ndarray, "kinds kinds"]) -> float:
        """A distance that `allowed` of these pairs lie within, or fewer where scores are tied."""

    def matches(self, limits: ByKinds, keep: Keep) -> Iterable[ScoredPairs]:
        """The pairs at or within the limit of their categories, in any chunks and order."""

    def across_groups(
        self, limit: float
    ) -> tuple[Int64[np.ndarray, "groups subjects"], Iterable[ScoredPairs]]:
        """How many pairs join each subject to each other group, and those of them that match."""


class Scores(Protocol):
    """One matcher's scores. A pair is genuine if its images have one subject, and comes once."""

    @property
    def labels(self) -> Labels: ...

    @property
    def scale(self) -> Scale: ...

    @property
    def is_independent(self) -> bool:
        """Whether the subjects are made up, as the real ones are unknown."""

    @property
    def names_images(self) -> bool:
        """Whether an image is one photo, and does not stand for all of a subject's."""

    def counts(self, keep: Keep) -> Counts:
        """Of the pairs with both images in `keep`."""

    def sums(self) -> Sums: ...

    def genuine(self) -> Iterable[ScoredPairs]:
        """Every genuine pair, in chunks."""

    def between(self, subjects: Int[np.ndarray, "few 2"]) -> ScoredPairs:
        """Every pair that joins the two subjects of a row."""

    def impostors(self, wanted: Wanted) -> Impostors:
        """The pass over all impostor pairs."""


def count_pairs(labels: Labels, chunks: Iterable[ScoredPairs]) -> Counts:
    """Of listed pairs. Those that join two groups are skipped."""
    zeros = (pairs._replace(distance=np.zeros(len(pairs.first))) for pairs in chunks)
    return Counts(*_power_sums(labels, zeros, 1)[:, 0].astype(np.int64))


def sum_pairs(labels: Labels, chunks: Iterable[ScoredPairs]) -> Sums:
    """Of listed pairs. Those that failed, or that join two groups, are skipped."""
    return Sums(*_power_sums(labels, chunks, 3))


def _power_sums(
    labels: Labels, chunks: Iterable[ScoredPairs], powers: int
) -> Float64[np.ndarray, "2 powers types subjects"]:
    sums = np.zeros((2, powers, labels.cells_per_group, len(labels.subject_names)))
    for pairs in chunks:
        is_within = labels.group[pairs.first] == labels.group[pairs.second]
        first, second, distance = pairs.take(is_within & ~np.isnan(pairs.distance))
        place, one, other = labels.place_of(first, second), *labels.subject[[first, second]]
        is_same = one == other
        for side, subject, which in ((0, one, is_same), (1, one, ~is_same), (1, other, ~is_same)):
            entry, values = (place[which], subject[which]), distance[which].astype(np.float64)
            for power in range(powers):
                sums[side, power] += labels.by_type(*entry, values**power if power else None)
    return sums
