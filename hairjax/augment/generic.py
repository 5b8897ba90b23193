"""The horizontal flip, and AdaFace's crop, low-resolution and colour steps, each for one image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

Image = UInt8[Array, "size size 3"]

GREY_WEIGHTS = (0.299, 0.587, 0.114)
RESIZE_METHODS = ("nearest", "linear", "area", "cubic", "lanczos4")


def flip(key: Array, image: Image) -> Image:
    del key
    return image[:, ::-1]


def crop(key: Array, image: Image) -> Image:
    """Blacken all but a box of 20–100% of the area, with an aspect from 3/4 to 4/3."""
    size, tries = len(image), 10
    area_key, aspect_key, corner_key = jax.random.split(key, 3)
    area = size**2 * jax.random.uniform(area_key, (tries, 1), minval=0.2)
    aspect = (4 / 3) ** jax.random.uniform(aspect_key, (tries, 1), minval=-1)
    sides = jnp.round(jnp.sqrt(area * aspect ** jnp.array([-1, 1]))).astype(jnp.int32)
    fits = (sides <= size).all(axis=1)
    side = jnp.where(fits.any(), sides[fits.argmax()], size)
    offsets = jnp.arange(size)[:, None] - jax.random.randint(corner_key, (2,), 0, size - side + 1)
    rows, columns = ((offsets >= 0) & (offsets < side)).T
    return jnp.where((rows[:, None] & columns)[..., None], image, 0)


def low_resolution(key: Array, image: Image) -> Image:
    """Shrink to 20–100% of the side and enlarge again, each by a random method."""
    size = len(image)
    side_key, method_key = jax.random.split(key)
    side = (size * jax.random.uniform(side_key, minval=0.2)).astype(jnp.int32)
    shrink, enlarge = jax.random.randint(method_key, (2,), 0, len(RESIZE_METHODS))
    for weights in (
        resize_weights(size, side, shrink, size),
        resize_weights(side, size, enlarge, size),
    ):
        pixels = image.astype(jnp.float32)
        image = _to_bytes(jnp.einsum("ay,yxc,bx->abc", weights, pixels, weights))
    return image


def resize_weights(
    source: Int[Array, ""] | int, target: Int[Array, ""] | int, method: Int[Array, ""], size: int
) -> Float[Array, "size size"]:
    """One axis of OpenCV's resize as a matrix, padded to `size` so that its shape is fixed."""
    ratio = source / target
    outputs = jnp.arange(size)[:, None]
    taps = jnp.arange(-4, size + 4)
    distance = jnp.abs((outputs + 0.5) * ratio - 0.5 - taps)
    overlap = jnp.minimum((outputs + 1) * ratio, taps + 1) - jnp.maximum(outputs * ratio, taps)
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (distance - 1) * (distance - 2) ** 2
    weights = jnp.stack(
        [
            taps == outputs * source // target,
            jnp.maximum(1 - distance, 0),
            jnp.maximum(overlap, 0),
            jnp.where(distance < 1, near, jnp.where(distance < 2, far, 0)),
            jnp.where(distance < 4, jnp.sinc(distance) * jnp.sinc(distance / 4), 0),
        ]
    )[method]
    weights = weights / jnp.maximum(weights.sum(axis=1, keepdims=True), 1e-6)
    edge_repeated = jnp.clip(taps, 0, source - 1)[:, None] == jnp.arange(size)
    return jnp.where(outputs < target, weights @ edge_repeated.astype(jnp.float32), 0)


def color(key: Array, image: Image) -> Image:
    """Scale brightness, contrast and saturation by 0.5 to 1.5 each, in random order."""
    factor_key, order_key = jax.random.split(key)
    factors = jax.random.uniform(factor_key, (3,), minval=0.5, maxval=1.5)
    for kind, factor in zip(jax.random.permutation(order_key, 3), factors, strict=True):
        grey = (image * jnp.array(GREY_WEIGHTS)).sum(axis=-1, keepdims=True)
        neutral = jnp.where(kind == 0, 0, jnp.where(kind == 1, grey.mean(), grey))
        image = _to_bytes(neutral + factor * (image - neutral))
    return image


def _to_bytes(pixels: Float[Array, "size size 3"]) -> Image:
    return jnp.clip(jnp.round(pixels), 0, 255).astype(jnp.uint8)
