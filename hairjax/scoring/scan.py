"""The pass over all impostor pairs, a tile at a time, on the device.

One pass counts the histograms and lists the closest pairs. How close is close enough comes from
the running histogram, on the device, so the list is complete without a second pass or a wait for
the host. Thresholds and false matches are then found in that list.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int64
from tqdm import tqdm

from hairjax import devices
from hairjax.scoring.faces import PADDING, EmbeddedFaces, Points, Tile, jit64, product
from hairjax.scoring.genuine import ScoredPairs, join
from hairjax.scoring.histogram import BINS, EDGES, bin_of

MAX_LISTED = 16_000_000
_TILES_IN_FLIGHT = 4
_HISTOGRAM_COPIES = 64  # A GPU's threads would otherwise queue for the few bins that are popular.
_PACKING = 128  # An accelerator sends back at most this fraction of a tile, packed.

ByKinds = Float[np.ndarray, "kinds kinds"]  # A symmetric table over the categories of a pair.


class _Wanted(NamedTuple):
    """List pairs within `distance`, and the closest so many of all and of this pair type."""

    distance: float
    of_all: int = 0
    of_type: int = 0
    slack: float = 0.0
    before_type: Any = np.zeros(BINS, np.int64)


class _Scanned(NamedTuple):
    counts: Int64[Array, " bins"]
    reach: Any
    distances: Float[Array, "tile tile"]
    packed: tuple[Array, Array, Array] | None


@dataclasses.dataclass(frozen=True)
class Survey:
    """What one pass found.

    Attributes:
        histograms: of impostor pairs, by group and categories a ≤ b.
        closest: every impostor pair that is closer than the `reach` of its categories.
    """

    faces: EmbeddedFaces
    histograms: dict[tuple[int, int, int], Int64[np.ndarray, " bins"]]
    closest: ScoredPairs
    reach: ByKinds

    def within(self, keep: Bool[np.ndarray, " images"], limit: ByKinds) -> Iterator[ScoredPairs]:
        """The impostor pairs among `keep` that are closer than `limit`, by a new pass if need be.

        All pairs of two subjects come in one chunk, unless `split_subjects` names one of them.
        """
        category, chunks = self.faces.labels.category, iter([self.closest])
        if (limit > self.reach).any():
            chunks = self._rescan(keep, float(limit.max()))
        for pairs in chunks:
            pairs = pairs.take(pairs.distance < limit.max())
            first, second, distance = pairs
            is_close = distance < limit[category[first], category[second]]
            yield pairs.take(is_close & keep[first] & keep[second])

    def split_subjects(self, keep: Bool[np.ndarray, " images"]) -> Bool[np.ndarray, " subjects"]:
        labels, size = self.faces.labels, self.faces.tile_size
        is_split = np.zeros(len(labels.subject_names), bool)
        for images in self._by_subject(keep):
            is_split[labels.subject[images[size::size]]] = True
        return is_split

    def _by_subject(self, keep: np.ndarray) -> list[np.ndarray]:
        labels, images = self.faces.labels, np.flatnonzero(keep)
        images = images[np.argsort(labels.subject[images], kind="stable")]
        return np.split(images, np.flatnonzero(np.diff(labels.group[images])) + 1)

    def _rescan(self, keep: np.ndarray, distance: float) -> Iterator[ScoredPairs]:
        for images in self._by_subject(keep):
            tiles = self.faces.to_device(images)
            jobs = _jobs(tiles, tiles)
            found = _scan(jobs, np.zeros(BINS, np.int64), _Wanted(distance + self.faces.slack))
            yield from (pairs for pairs, _ in _progress(found, total=len(jobs)))


def survey(faces: EmbeddedFaces, distance: float = 0, of_all: int = 0, of_type: Any = 0) -> Survey:
    """Count every impostor pair, and list the closest.

    Args:
        distance: list the pairs that are closer than this,
        of_all: and at least this many of the closest,
        of_type: and, by categories, at least this many of the closest of each pair type.
    """
    kinds, groups = faces.labels.kinds, range(len(faces.labels.groups))
    of_type = np.broadcast_to(of_type, (kinds, kinds))
    jobs = {
        (a, b): {
            group: _jobs(faces.tiles.get((group, a), []), faces.tiles.get((group, b), []))
            for group in groups
        }
        for a, b in itertools.combinations_with_replacement(range(kinds), 2)
    }
    counts, histograms = np.zeros(BINS, np.int64), {}
    closest, reach = join([]), np.full((kinds, kinds), np.inf)
    with _progress(total=sum(len(j) for each in jobs.values() for j in each.values())) as progress:
        for (a, b), jobs_by_group in jobs.items():
            wanted = _Wanted(float(distance), of_all, int(of_type[a, b]), faces.slack, counts)
            listing = _Listing(MAX_LISTED - len(closest.first))
            for group, group_jobs in jobs_by_group.items():
                latest: Any = counts
                for pairs, scanned in _scan(group_jobs, counts, wanted, listing):
                    listing.add(pairs, float(scanned.reach))
                    latest = scanned.counts
                    progress.update()
                if group_jobs:
                    histograms[group, a, b] = np.asarray(latest) - counts
                counts = np.asarray(latest)
            closest = join([closest, listing.pruned()])
            reach[a, b] = reach[b, a] = listing.reach
    return Survey(faces, histograms, closest, reach)


class _Listing:
    """The pairs within a shrinking reach. Past `room` it gives up, so that memory stays bounded."""

    def __init__(self, room: int) -> None:
        self.room, self.reach = room, np.inf
        self._parts: list[ScoredPairs] = []
        self._count = 0

    def add(self, pairs: ScoredPairs, reach: float) -> None:
        self.reach = min(self.reach, reach)
        self._parts.append(pairs)
        self._count += len(pairs.first)
        if self._count > self.room and len(self.pruned().first) > self.room // 2:
            self.reach, self._parts, self._count = -np.inf, [], 0

    def pruned(self) -> ScoredPairs:
        pairs = join([part.take(part.distance < np.float64(self.reach)) for part in self._parts])
        self._parts, self._count = [pairs], len(pairs.first)
        return pairs


def _jobs(left: list[Tile], right: list[Tile]) -> list[tuple[Tile, Tile]]:
    if left is right:
        return list(itertools.combinations_with_replacement(left, 2))
    return list(itertools.product(left, right))


_progress = functools.partial(
    tqdm, desc="Scoring pairs", unit=" tiles", delay=2, leave=False, disable=None
)


def _scan(
    jobs: Sequence[tuple[Tile, Tile]], counts: Any, wanted: _Wanted, listing: _Listing | None = None
) -> Iterator[tuple[ScoredPairs, _Scanned]]:
    """Read each tile's result only once the device has later ones to work on."""
    with jax.enable_x64(True):
        counts, wanted = jax.device_put((counts, wanted))
    kernel = _scan_tile if devices.is_cpu() else _scan_and_pack_tile
    waiting: collections.deque = collections.deque()
    for number, (left, right) in enumerate(jobs, 1):
        scanned = kernel(left.points, right.points, np.bool(left is right), counts, wanted)
        counts = scanned.counts
        jax.copy_to_host_async((scanned.reach, scanned.packed))
        waiting.append((left, right, scanned))
        while len(waiting) > (_TILES_IN_FLIGHT if number < len(jobs) else 0):
            done = waiting.popleft()
            has_given_up = listing is not None and listing.reach < 0
            yield join([]) if has_given_up else _listed(*done), done[-1]


def _listed(left: Tile, right: Tile, scanned: _Scanned) -> ScoredPairs:
    packed = jax.device_get(scanned.packed)
    if packed is not None and packed[0] <= len(packed[1]):
        places, distances = packed[1][: packed[0]], packed[2][: packed[0]]
    else:
        tile = np.asarray(scanned.distances).ravel()
        places = np.flatnonzero(tile < np.asarray(scanned.reach))
        distances = tile[places]
    rows, columns = np.divmod(places, len(scanned.distances))
    return ScoredPairs(left.images[rows], right.images[columns], distances)


def _count_tile(
    left: Points, right: Points, is_diagonal: Any, counts: Any, wanted: _Wanted, copies: int
) -> _Scanned:
    a, b = left.subject[:, None], right.subject[None, :]
    is_impostor = jnp.where(is_diagonal, a < b, a != b) & (a != PADDING) & (b != PADDING)
    squares = left.half_square[:, None] + right.half_square[None, :]
    distances = jnp.where(is_impostor, squares - product(left.offset, right.offset.T), jnp.inf)

    copy = jnp.arange(len(distances), dtype=jnp.int32)[None, :] % copies
    places = bin_of(distances) * copies + copy
    tally = jnp.zeros(BINS * copies, jnp.int32).at[places].add(1, mode="drop")
    counts = counts + tally.reshape(BINS, copies).sum(1)

    running = jnp.cumsum(jnp.stack([counts, counts - wanted.before_type]), axis=1)
    bins = jnp.maximum((running[0] < wanted.of_all).sum(), (running[1] < wanted.of_type).sum())
    reach = jnp.maximum(jnp.take(EDGES, bins + 1, mode="clip"), wanted.distance) + 4 * wanted.slack
    return _Scanned(counts, reach.astype(jnp.float32), distances, None)


_scan_tile = jit64(functools.partial(_count_tile, copies=1))


@jit64
def _scan_and_pack_tile(*arguments: Any) -> _Scanned:
    scanned = _count_tile(*arguments, copies=_HISTOGRAM_COPIES)  # type: ignore[misc]
    tile = scanned.distances.ravel()
    # `jnp.nonzero` would scatter nearly every pair onto one address.
    ranks = jnp.cumsum(tile < scanned.reach, dtype=jnp.int32)
    slots = jnp.arange(1, len(tile) // _PACKING + 1, dtype=jnp.int32)
    places = jnp.searchsorted(ranks, slots, method="scan_unrolled")
    return scanned._replace(packed=(ranks[-1], places, tile.at[places].get(mode="clip")))
