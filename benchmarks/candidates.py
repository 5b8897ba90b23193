"""GPU optimisations on trial. Each ships once a card shows its gain."""

import math
import os
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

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


def pack_by_runs(distances: Array, reach: Array, room: int) -> tuple[Array, Array, Array]:
    """Most runs of 32 neighbours hold no close pair, and are dropped before anything is ranked."""

    def first_true(mask: Array, room: int) -> tuple[Array, Array]:
        ranks, places = jnp.cumsum(mask, dtype=jnp.int32), jnp.arange(len(mask), dtype=jnp.int32)
        padding = jnp.full(room, len(mask), jnp.int32)
        return padding.at[jnp.where(mask, ranks - 1, room)].set(places, mode="drop"), ranks[-1]

    runs = distances.reshape(-1, 32)
    chosen, run_count = first_true(runs.min(axis=1) < reach, min(room, len(runs)))
    candidates = runs.at[chosen].get(mode="fill", fill_value=jnp.inf).ravel()
    kept, count = first_true(candidates < reach, room)
    return jnp.maximum(run_count, count), chosen[kept // 32] * 32 + kept % 32, candidates[kept]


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


def _replace(module: str, name: str, replacement: Callable) -> None:
    mock.patch(f"hairjax.{module}.{name}", replacement).start()


def _skip_autotuning() -> None:
    flags = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}"


CANDIDATES: dict[str, Callable[[], None]] = {
    "tensor-core scores": lambda: _replace("scoring.scan", "pair_products", halves_product),
    "packing by runs": lambda: _replace("scoring.scan", "_pack", pack_by_runs),
    "no autotuning": _skip_autotuning,
    "tensor-core float32": lambda: _replace("models.layers", "convolve", split_convolution),
    "wide BatchNorm sums": lambda: _replace("models.layers", "_channel_mean", wide_mean),
}


def switch_on(names: Iterable[str]) -> None:
    """Call it before JAX is first used."""
    for name in names:
        CANDIDATES[name]()
