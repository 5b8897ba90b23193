"""Each probe's closest gallery image of another person, a tile at a time, on the device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float64, Int
from tqdm import tqdm

from hairjax.scoring.faces import PADDING, EmbeddedFaces, Points, jit64, pair_products

_HOST_BLOCK = 512  # Few enough to stay in the processor's cache.


def nearest_others(
    faces: EmbeddedFaces,
    enrolled: Bool[np.ndarray, "galleries images"],
    probes: Bool[np.ndarray, "galleries images"],
) -> Float64[np.ndarray, "galleries images"]:
    """Cosine distances, exact to float32. Infinity where there is nobody else, or no search.

    Galleries overlap, so they are cut into the parts that they share, and no pair is scored twice.
    """
    nearest = np.full(enrolled.shape, np.inf)
    memberships, part_of = np.unique(enrolled, axis=1, return_inverse=True)
    parts = [
        (galleries, np.flatnonzero(part_of == part), np.flatnonzero(probes[galleries].any(0)))
        for part, galleries in enumerate(memberships.T)
    ]
    total = sum(len(images) * len(searched) for _, images, searched in parts)
    bar = functools.partial(tqdm, unit=" pairs", unit_scale=True, leave=False, disable=None)
    with bar(total=total, desc="Searching", delay=2) as progress:
        for galleries, images, searched in parts:
            tiles = faces.to_device(images) if len(searched) else []
            for start in range(0, len(searched), faces.tile_size):
                (probe,) = faces.to_device(searched[start : start + faces.tile_size])
                best = jax.device_put(np.full(faces.tile_size, np.inf, np.float32))
                for tile in tiles:
                    best = _closer(best, probe.points, tile.points)
                entries = np.ix_(galleries, probe.images)
                found = np.asarray(best)[: len(probe.images)]
                nearest[entries] = np.minimum(nearest[entries], found)
                progress.update(len(probe.images) * len(images))
    return np.where(probes, nearest, np.inf)


def nearest_others_exactly(
    faces: EmbeddedFaces, gallery: Int[np.ndarray, " enrolled"], probes: Int[np.ndarray, " few"]
) -> Float64[np.ndarray, " few"]:
    """The same in float64, for the few probes whose outcome float32 cannot settle."""
    subject, nearest = faces.labels.subject, np.full(len(probes), np.inf)
    for start in range(0, len(probes), _HOST_BLOCK):
        part = slice(start, start + _HOST_BLOCK)
        x = faces.raw(probes[part])
        for block in np.split(gallery, range(_HOST_BLOCK, len(gallery), _HOST_BLOCK)):
            is_other = subject[probes[part], None] != subject[block]
            y = faces.raw(block)
            distances = 1 - x @ y.T / np.sqrt(np.outer(np.vecdot(x, x), np.vecdot(y, y)))
            found = distances.min(axis=1, where=is_other, initial=np.inf)
            nearest[part] = np.minimum(nearest[part], found)
    return nearest


@jit64
def _closer(best: Float[Array, " tile"], probes: Points, gallery: Points) -> Float[Array, " tile"]:
    is_other = (probes.subject[:, None] != gallery.subject) & (gallery.subject != PADDING)
    distances = gallery.half_square - pair_products(probes, gallery)
    closest = jnp.where(is_other, distances, jnp.inf).min(axis=1)
    return jnp.minimum(best, closest + probes.half_square)
