"""GPU optimisations on trial. Each replaces one function, and ships once a card shows its gain."""

import math
import pkgutil
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def halves_product(left: Any, right: Any) -> Array:
    """Two float16 numbers hold 22 bits, so three of their products are as good as float32's."""

    def halves(x: Array) -> tuple[Array, Array, Array]:
        scale = 2 ** jnp.floor(jnp.log2(1024 / jnp.maximum(jnp.abs(x).max(), 1e-12)))
        high = jax.lax.reduce_precision(x * scale, 5, 10)
        return high.astype(jnp.float16), (x * scale - high).astype(jnp.float16), scale

    (a, b, one), (c, d, other) = halves(left.offset), halves(right.offset)
    x, y = jnp.hstack([b, a, a]), jnp.hstack([c, d, c])
    return jnp.matmul(x, y.T, preferred_element_type=jnp.float32) / (one * other)


def split_convolution(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Float32 as three TF32 products, side by side in the channels of one convolution."""

    def parts(values: Array) -> tuple[Array, Array]:
        high = jax.lax.reduce_precision(values, 8, 10)
        return high, values - high

    if x.dtype == jnp.float32:
        (a, b), (c, d) = parts(x), parts(kernel)
        x, kernel = jnp.concatenate([b, a, a], axis=-1), jnp.concatenate([c, d, c], axis=2)
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=layout, precision="default"
    )


def wide_mean(x: Array) -> Array:
    """Several pixels as one long row, which a GPU reads in wider loads."""
    pixels = math.gcd(x.size // x.shape[-1], max(1024 // x.shape[-1], 1))
    rows = jax.lax.optimization_barrier(x.reshape(-1, pixels, x.shape[-1]).mean(0))
    return rows.mean(0)


CANDIDATES = {
    "tensor-core scores": ("hairjax.scoring.scan", "pair_products", halves_product),
    "tensor-core float32": ("hairjax.models.layers", "convolve", split_convolution),
    "wide BatchNorm sums": ("hairjax.models.layers", "_channel_mean", wide_mean),
}


def switch_on(names: Iterable[str]) -> None:
    for module, name, replacement in map(CANDIDATES.__getitem__, names):
        vars(pkgutil.resolve_name(module))[name]  # A name that has gone must not pass unnoticed.
        setattr(pkgutil.resolve_name(module), name, replacement)
