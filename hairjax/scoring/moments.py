"""Sums of distances and of their squares over all pairs, in time linear in the images.

Shift a set's vectors by a point near their mean to get v, shift any other vector by the same
point to get u, and let g = ‖v‖²/2 − h with h near the mean of ‖v‖²/2. The distance is then

    ‖u − v‖² / 2 = k − z,    k = ‖u‖²/2 + h,    z = u·v − g.

The sums of z and z² over the set need only its moments Σvvᵀ, Σgv, Σv, Σg and Σg². As z is small
and centred, float32 products lose nothing that matters. The rest is added in float64.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Float64

from hairjax.scoring.faces import PADDING, EmbeddedFaces, Points, jit64, product
from hairjax.scoring.genuine import GenuinePairs

# Above this many images, a subject's own pairs are cheaper through moments than one by one.
_LARGE_SUBJECT = 1024

# Entry [a, b, p, i]: over ordered pairs from subject i's images of category a to images of
# category b, the sum of the distance to the power p + 1.
Sums = Float64[np.ndarray, "kinds kinds 2 subjects"]


class _Origin(NamedTuple):
    point: Float32[np.ndarray, " width"]
    h: np.float32


class _Moments(NamedTuple):
    """Σvvᵀ is symmetric, so its top rows and its last corner hold all of it, for less work."""

    top: Any
    corner: Any
    gv: Any
    v: Any
    gg: Any
    g: Any
    count: Any


def pair_sums(faces: EmbeddedFaces, pairs: GenuinePairs) -> tuple[Sums, Sums]:
    """The sums over genuine pairs and over impostor pairs, by subject."""
    labels = faces.labels
    row_sums = _start_row_sums(faces)  # The device works on these while the host goes on.
    is_large = labels.images_per_subject.sum(0) > _LARGE_SUBJECT

    genuine = np.zeros((labels.kinds, labels.kinds, 2, len(is_large)))
    small = faces.select(~is_large[labels.subject])
    category = small.labels.category
    for first, second, distance in GenuinePairs(small) if is_large.any() else pairs:
        entry = category[first], category[second], 0, small.labels.subject[first]
        flat = np.ravel_multi_index(entry, genuine.shape)
        np.add.at(genuine.reshape(-1), flat, distance)
        np.add.at(genuine.reshape(-1), flat + genuine.shape[-1], distance**2)
    genuine = genuine + genuine.swapaxes(0, 1)
    for subject in np.flatnonzero(is_large):
        own = faces.select(labels.subject == subject)
        _add_row_sums(genuine, own, _start_row_sums(own))

    impostor = -genuine
    _add_row_sums(impostor, faces, row_sums)
    return genuine, impostor


def _start_row_sums(faces: EmbeddedFaces) -> dict[tuple[int, int, int], list[Array]]:
    """For each group and categories a and b, the sums from each image of a to all those of b."""
    width, row_sums = faces.embeddings.shape[1], {}
    shapes = (width // 2, width), (width - width // 2,) * 2, width, width, (), (), ()
    for (group, b), images in faces.sets.items():
        sample = faces.sample(images) - faces.centre
        origin = _Origin(sample.mean(0).astype(np.float32), np.float32(sample.var(0).sum() / 2))
        moments = _Moments(*map(np.zeros, shapes))
        for tile in faces.tiles[group, b]:
            moments = _add_tile(moments, tile.points, origin)
        for a in range(faces.labels.kinds):
            if tiles := faces.tiles.get((group, a)):
                row_sums[group, a, b] = [_to_set(tile.points, origin, moments) for tile in tiles]
    return row_sums


def _add_row_sums(sums: Sums, faces: EmbeddedFaces, row_sums: dict) -> None:
    for (group, a, b), parts in jax.device_get(row_sums).items():
        subject = faces.labels.subject[faces.sets[group, a]]
        for power, values in enumerate(np.concatenate(parts, axis=1)):
            np.add.at(sums[a, b, power], subject, values[: len(subject)])


@jit64
def _add_tile(moments: _Moments, points: Points, origin: _Origin) -> _Moments:
    real = points.subject != PADDING
    v = jnp.where(real[:, None], points.offset - origin.point, 0)
    g = jnp.where(real, jnp.sum(v**2, axis=1) / 2 - origin.h, 0)
    wide = g.astype(jnp.float64)
    head, tail = jnp.split(v, [len(moments.top)], axis=1)
    blocks = product(head.T, v), product(tail.T, tail)
    tile = _Moments(*blocks, product(g, v), v.sum(0), wide @ wide, wide.sum(), real.sum())
    return jax.tree.map(jnp.add, moments, tile)


@jit64
def _to_set(points: Points, origin: _Origin, moments: _Moments) -> Float64[Array, "2 tile"]:
    u = points.offset - origin.point
    top, corner, gv, v = (moment.astype(jnp.float32) for moment in moments[:4])
    head, tail = jnp.split(u, [len(top)], axis=1)
    with_mirror = top * jnp.where(jnp.arange(len(v)) < len(top), 1, 2).astype(top.dtype)
    k = jnp.sum(u**2, axis=1).astype(jnp.float64) / 2 + origin.h
    z = product(u, v) - moments.g
    zz = jnp.sum((product(head, with_mirror) - 2 * gv) * u, axis=1) + moments.gg
    zz += jnp.sum(product(tail, corner) * tail, axis=1)
    return jnp.stack([moments.count * k - z, moments.count * k**2 - 2 * k * z + zz])
