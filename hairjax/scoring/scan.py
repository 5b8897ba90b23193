"""Scoring pairs of tiles on every local device: their histograms, and their closest pairs."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32
from tqdm import tqdm

from hairjax import devices
from hairjax.cpus import cores
from hairjax.scoring.faces import PADDING, Points, Tile, pair_products
from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.histogram import BINS, bin_of

_LANES_PER_ACCELERATOR = 3  # So that one has work queued while the host reads what it has done.
_HISTOGRAM_COPIES = 64  # A GPU's threads would otherwise queue for the few bins that are popular.
_PACKINGS = (512, 16, 1)  # An accelerator sends back the first such fraction that has room.


class Job(NamedTuple):
    """The impostor pairs of two tiles, of which those closer than `reach` are wanted."""

    left: Tile
    right: Tile
    reach: float = -np.inf


class Scanned(NamedTuple):
    histogram: Int32[np.ndarray, " bins"]
    closest: ScoredPairs


def jobs_between(left: list[Tile], right: list[Tile], reach: float = -np.inf) -> list[Job]:
    """Every pair once. If `left` is `right`, those are the pairs within it."""
    if left is right:
        return [Job(x, y, reach) for x, y in itertools.combinations_with_replacement(left, 2)]
    return [Job(x, y, reach) for x, y in itertools.product(left, right)]


def scan(jobs: Sequence[Job]) -> Iterator[Scanned]:
    """In order. On a CPU each core takes a job, since XLA counts a histogram on one alone."""
    is_cpu = devices.is_cpu()
    targets = jax.local_devices()[: 1 if is_cpu else None]
    lanes = cores() if is_cpu else _LANES_PER_ACCELERATOR * len(targets)
    copies: dict[tuple[int, Any], Points] = {}

    def on(device: Any, tile: Tile) -> Points:
        if len(targets) > 1 and (id(tile), device) not in copies:
            copies[id(tile), device] = jax.device_put(tile.points, device)
        return copies.get((id(tile), device), tile.points)

    waiting: collections.deque = collections.deque()
    progress = tqdm(jobs, "Scoring pairs", unit=" tiles", delay=2, leave=False, disable=None)
    with ThreadPoolExecutor(lanes) as pool:
        for number, (job, device) in enumerate(zip(progress, itertools.cycle(targets))):
            points = on(device, job.left), on(device, job.right)
            waiting.append(pool.submit(_run, job, *points, is_cpu))
            # The first goes alone, or every lane would compile the same program.
            if len(waiting) > (2 * lanes if number else 0):
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _run(job: Job, left: Points, right: Points, is_cpu: bool) -> Scanned:
    size, reach = len(left.subject), np.float32(job.reach)
    arguments = left, right, np.bool(job.left is job.right)
    if is_cpu:
        histogram, tile = map(np.asarray, _count_tile(*arguments))
        places = np.flatnonzero(tile < reach)
        distances = tile.ravel()[places]
    else:
        for packing in _PACKINGS:
            found = _count_and_pack_tile(*arguments, reach, size**2 // packing)
            histogram, count, places, distances = jax.device_get(found)
            if count <= len(places):
                break
        places, distances = places[:count], distances[:count].copy()
    rows, columns = np.divmod(places, size)
    pairs = ScoredPairs(job.left.images[rows], job.right.images[columns], distances)
    return Scanned(histogram, pairs)


def _count(
    left: Points, right: Points, is_diagonal: Any, copies: int = 1
) -> tuple[Int32[Array, " bins"], Float[Array, "tile tile"]]:
    """The histogram, and the distances with infinity for all but impostor pairs."""
    a, b = left.subject[:, None], right.subject[None, :]
    is_impostor = jnp.where(is_diagonal, a < b, a != b) & (a != PADDING) & (b != PADDING)
    squares = left.half_square[:, None] + right.half_square[None, :]
    distances = jnp.where(is_impostor, squares - pair_products(left, right), jnp.inf)

    copy = jnp.arange(len(distances), dtype=jnp.int32)[None, :] % copies
    places = bin_of(distances) * copies + copy
    tally = jnp.zeros(BINS * copies, jnp.int32).at[places].add(1, mode="drop")
    return tally.reshape(BINS, copies).sum(1), distances


_count_tile = jax.jit(_count)


@functools.partial(jax.jit, static_argnums=4)
def _count_and_pack_tile(
    left: Points, right: Points, is_diagonal: Any, reach: Any, room: int
) -> tuple[Array, ...]:
    histogram, distances = _count(left, right, is_diagonal, _HISTOGRAM_COPIES)
    return histogram, *_pack(distances.ravel(), reach, room)


def _pack(distances: Float[Array, " pairs"], reach: Any, room: int) -> tuple[Array, Array, Array]:
    """How many are within reach, and the places and distances of the first `room` of them."""
    # `jnp.nonzero` would scatter nearly every pair onto one address.
    ranks = jnp.cumsum(distances < reach, dtype=jnp.int32)
    slots = jnp.arange(1, room + 1, dtype=jnp.int32)
    places = jnp.searchsorted(ranks, slots, method="scan_unrolled")
    return ranks[-1], places, distances.at[places].get(mode="clip")
