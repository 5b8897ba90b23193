"""Changes of framing, light and sharpness that take press photos towards portraits and mugshots."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, UInt8

from hairjax.crops import CROP

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CENTRE = (CROP - 1) / 2


def blur(x: Float[Array, "112 112 c"], sigma: float | Array) -> Float[Array, "112 112 c"]:
    steps = jnp.arange(CROP)
    kernel = jax.nn.softmax(-0.5 * ((steps[:, None] - steps) / sigma) ** 2)
    return jnp.einsum("ij,jkc,lk->ilc", kernel, x, kernel)


def resample(x: Float[Array, "112 112 c"], across: Array, down: Array) -> Float[Array, "112 112 c"]:
    """Bilinear samples; beyond the edge, the edge's value."""
    return jax.vmap(lambda plane: map_coordinates(plane, [down, across], 1, "nearest"), -1, -1)(x)


def distort(
    key: Array, image: UInt8[Array, "112 112 3"], mask: Float[Array, "112 112"]
) -> tuple[Float[Array, "112 112 3"], Float[Array, "112 112"]]:
    """Distort a face at random, and move its mask along. Pixels from beyond the crop get NaN."""
    draw_key, noise_key = jax.random.split(key)
    # One draw for all the settings, because each call of the generator is slow to compile.
    draws = iter(jax.random.uniform(draw_key, (48,)))

    def between(low: float, high: float) -> Array:
        return low + (high - low) * next(draws)

    def chance(probability: float) -> Array:
        return next(draws) < probability

    y, x = (jnp.indices((CROP, CROP)) - _CENTRE) / _CENTRE
    angle, zoom = between(-0.17, 0.17), jnp.exp(between(-0.09, 0.15))
    width = jnp.where(chance(0.5), -1, 1) * jnp.exp(between(-0.08, 0.08))
    across = zoom * width * (x * jnp.cos(angle) - y * jnp.sin(angle)) + between(-0.08, 0.08)
    down = zoom * (x * jnp.sin(angle) + y * jnp.cos(angle)) + between(-0.06, 0.09)
    stacked = jnp.dstack([image / 255, mask])
    stacked = resample(stacked, _CENTRE * (across + 1), _CENTRE * (down + 1))
    is_outside = jnp.maximum(abs(across), abs(down)) > 1.01
    pixels, mask = stacked[..., :3], jnp.where(is_outside, jnp.nan, stacked[..., 3])

    sharpening = jnp.where(chance(0.8), between(0, 1.7) ** 2, between(-1, 0))
    pixels = jnp.clip(pixels + sharpening * (pixels - blur(pixels, between(0.6, 1.6))), 0, 1)
    side_light = between(-0.4, 0.4) * x + between(-0.3, 0.3) * y
    flash = between(-0.1, 0.3) * (0.4 - x**2 - y**2)
    tint = jnp.stack([between(-0.12, 0.12) for _ in range(3)])
    pixels **= jnp.exp(between(-0.5, 0.55))
    pixels *= jnp.exp((side_light + flash + between(-0.4, 0.25))[..., None] + tint)
    grey = (pixels * _LUMA).sum(axis=-1, keepdims=True)
    pixels = grey + jnp.where(chance(0.25), 0, between(0.4, 1.3)) * (pixels - grey)
    pixels += between(0, 0.35) ** 2 * (1 - pixels)
    pixels += between(0, 0.16) ** 2 * jax.random.normal(noise_key, (CROP, CROP, 1))

    # A tight photo leaves a plain border once aligned; caps and dark glasses cover the top.
    is_border = is_outside | (across < between(-1.1, -0.7)) | (across > between(0.7, 1.1))
    is_cover = (abs(x - between(-1, 1)) < between(0.2, 0.8)) & (abs(y - between(-1, -0.2)) < 0.2)
    is_hidden = (is_border & chance(0.3)) | (is_cover & chance(0.2))
    pixels = jnp.where(is_hidden[..., None], jnp.maximum(between(-1, 1), 0), pixels)
    return 255 * jnp.clip(pixels, 0, 1), jnp.where(is_hidden, 0, mask)
