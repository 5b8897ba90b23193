"""The mustache and beard areas, as polygons over the 68 landmarks."""

import functools
import operator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

MUSTACHE = np.array([*range(31, 36), *range(54, 47, -1)])
"""The base of the nose, then back along the upper lip."""
BEARD = np.array([*range(2, 15), *range(54, 60), 48])
"""The jaw, then back along the lower lip."""


def row_crossings(
    corners: Float[Array, "*batch corners 2"], size: int
) -> Float[Array, "*batch corners size"]:
    """The x at which each edge of a polygon crosses each row of pixel centres; NaN if it does not.

    Edges run top down, so two polygons that share one get the very same crossings and no seam.
    """
    following = jnp.roll(corners, -1, axis=-2)
    descends = corners[..., 1:] <= following[..., 1:]
    top_x, top_y = jnp.split(jnp.where(descends, corners, following), 2, axis=-1)
    bottom_x, bottom_y = jnp.split(jnp.where(descends, following, corners), 2, axis=-1)
    y = jnp.arange(size)
    x = top_x + (y - top_y) * ((bottom_x - top_x) / (bottom_y - top_y))
    return jnp.where((top_y <= y) & (y < bottom_y), x, jnp.nan)


def polygon_mask(corners: Float[Array, "corners 2"], size: int) -> Bool[Array, "size size"]:
    """The pixels whose centres lie inside, by the even-odd rule. Corners are (x, y)."""
    x = jnp.arange(size)
    return functools.reduce(operator.xor, (x < c[:, None] for c in row_crossings(corners, size)))


def mustache_mask(landmarks: Float[Array, "68 2"], size: int) -> Bool[Array, "size size"]:
    return polygon_mask(landmarks[MUSTACHE], size)


def mustache_beard_mask(landmarks: Float[Array, "68 2"], size: int) -> Bool[Array, "size size"]:
    return mustache_mask(landmarks, size) | polygon_mask(landmarks[BEARD], size)
