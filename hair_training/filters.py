"""Blurring and resampling of a crop, in JAX."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

from hairjax.crops import CROP


def blur(x: Float[Array, "112 112 c"], sigma: float | Array) -> Float[Array, "112 112 c"]:
    steps = jnp.arange(CROP)
    kernel = jax.nn.softmax(-0.5 * ((steps[:, None] - steps) / sigma) ** 2)
    return jnp.einsum("ij,jkc,lk->ilc", kernel, x, kernel)


def resample(x: Float[Array, "112 112 c"], across: Array, down: Array) -> Float[Array, "112 112 c"]:
    """Bilinear samples; beyond the edge, the edge's value."""
    return jax.vmap(lambda plane: map_coordinates(plane, [down, across], 1, "nearest"), -1, -1)(x)
