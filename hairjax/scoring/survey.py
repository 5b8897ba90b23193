"""The pass over all impostor pairs, which counts their histograms and lists the closest.

A sample of the pairs says beforehand how close is close enough. Thresholds and false matches are
then found in the list. Where it falls short the pairs are scored again, so results stay exact.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int64

from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.genuine import ScoredPairs, join
from hairjax.scoring.histogram import BINS, EDGES
from hairjax.scoring.scan import Job, jobs_between, scan
from hairjax.scoring.scores import ByKinds, Keep, Wanted

_MARGIN = 1.25  # For the sample's error.
_FEWEST_SAMPLED = 30

PairType = tuple[int, int]
Block = tuple[int, int, int]  # A group, and categories a ≤ b.


@dataclasses.dataclass(frozen=True)
class Survey:
    """`closest` has every impostor pair that is closer than the `reach` of its type."""

    faces: EmbeddedFaces
    histograms: dict[Block, Int64[np.ndarray, " bins"]]
    closest: dict[PairType, ScoredPairs]
    reach: ByKinds

    def within(self, keep: Keep, limit: ByKinds) -> Iterator[ScoredPairs]:
        """The impostor pairs among `keep` that are closer than `limit`, in chunks."""
        is_everyone = keep.all()
        for pair_type, listed in self.closest.items():
            bound, chunks = limit[pair_type], iter([listed])
            if bound > self.reach[pair_type]:
                blocks = [b for b in self.histograms if b[1:] == pair_type]
                reach = bound + self.faces.slack
                jobs = [job for block in blocks for job in _jobs(self.faces, block, reach)]
                chunks = (scanned.closest for scanned in scan(jobs))
            for pairs in chunks:
                pairs = pairs.take(np.flatnonzero(pairs.distance < bound))
                yield pairs if is_everyone else pairs.take(keep[pairs.first] & keep[pairs.second])


def survey(faces: EmbeddedFaces, wanted: Wanted | None = None) -> Survey:
    """Count every impostor pair, and list those that are `wanted`."""
    two_sets = itertools.combinations_with_replacement(faces.sets, 2)
    blocks = [(group, a, b) for (group, a), (other, b) in two_sets if group == other]
    reach = np.full((faces.labels.kinds,) * 2, np.inf if wanted else -np.inf)
    if wanted:
        for (a, b), distance in _estimate_reach(faces, blocks, wanted).items():
            reach[a, b] = reach[b, a] = distance

    jobs = [(block, job) for block in blocks for job in _jobs(faces, block, reach[block[1:]])]
    histograms = {block: np.zeros(BINS, np.int64) for block in blocks}
    parts: dict[PairType, list[ScoredPairs]] = {block[1:]: [] for block in blocks}
    room = most_listed(faces)
    for (block, _), scanned in zip(jobs, scan([job for _, job in jobs]), strict=True):
        histograms[block] += scanned.histogram
        if (room := room - len(scanned.closest.first)) >= 0:
            parts[block[1:]].append(scanned.closest)
        else:  # Memory stays bounded, at the price of further passes.
            reach[block[1:]] = reach[block[:0:-1]] = -np.inf
    return Survey(faces, histograms, {key: join(each) for key, each in parts.items()}, reach)


def most_listed(faces: EmbeddedFaces) -> int:
    """At 12 bytes a pair: 0.2 GB, or for a larger set less than its embeddings take."""
    return max(16_000_000, faces.embeddings.size // 4)


def _jobs(faces: EmbeddedFaces, block: Block, reach: float = -np.inf) -> list[Job]:
    group, a, b = block
    return jobs_between(faces.tiles[group, a], faces.tiles[group, b], reach)


def _estimate_reach(
    faces: EmbeddedFaces, blocks: list[Block], wanted: Wanted
) -> dict[PairType, float]:
    """From the first tiles of each block, which are a random sample of it."""
    firsts = [Job(faces.tiles[group, a][0], faces.tiles[group, b][0]) for group, a, b in blocks]
    counts = {block[1:]: np.zeros((2, BINS)) for block in blocks}
    for (group, a, b), job, scanned in zip(blocks, firsts, scan(firsts), strict=True):
        pairs = len(faces.sets[group, a]) * len(faces.sets[group, b])
        weight = pairs / (len(job.left.images) * len(job.right.images))
        counts[a, b] += np.outer([1, weight], scanned.histogram)
    running = {pair_type: each.cumsum(axis=1) for pair_type, each in counts.items()}

    def edge(running: np.ndarray, number: int) -> float:
        sampled, expected = running
        last = max(expected.searchsorted(_MARGIN * number), sampled.searchsorted(_FEWEST_SAMPLED))
        return float(EDGES[min(last + 1, BINS)]) if number else 0.0

    least = max(wanted.distance, edge(np.sum(list(running.values()), axis=0), wanted.of_all))
    reaches = {}
    for pair_type, own in running.items():
        reach = max(least, edge(own, wanted.of_type[pair_type])) + 4 * faces.slack
        is_too_many = own[1, min(int(EDGES.searchsorted(reach)), BINS) - 1] > most_listed(faces)
        reaches[pair_type] = -np.inf if is_too_many else float(np.float32(reach))
    return reaches
