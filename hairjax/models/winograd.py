"""Winograd's F(4×4, 3×3) convolution (Lavin and Gray, 2016), as plain matrix products.

Each 4×4 tile of the output takes 36 multiplications for a pair of channels, in place of 144.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4
SPAN = 6

# Interpolating at 0, ±0.7, ±1.5 and infinity rounds less than at the usual 0, ±1 and ±2.
_POINTS = np.array([0, 0.7, -0.7, 1.5, -1.5])


def _evaluation(terms: int) -> np.ndarray:
    """The matrix that evaluates a polynomial at the points. At infinity it gives the top term."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT = np.linalg.inv(_evaluation(SPAN)).T.astype(np.float32)
_KERNEL = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)
_OUTPUT = np.kron(_evaluation(TILE), _evaluation(TILE)).T.astype(np.float32)


def transform_kernel(kernel: Float[Array, "3 3 c o"]) -> Float[Array, "36 c o"]:
    return jnp.matmul(_KERNEL, kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


def convolve(x: Float[Array, "n h w c"], kernel: Float[Array, "36 c o"]) -> Float[Array, "n h w o"]:
    """The padded convolution of stride 1, with a kernel from `transform_kernel`."""
    n, height, width, _ = x.shape
    rows, columns = _tile_counts(x)
    tiles = jnp.matmul(_OUTPUT, (_transform_input(x) @ kernel).reshape(SPAN**2, -1))
    tiles = tiles.reshape(TILE, TILE, n, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return tiles.reshape(n, rows * TILE, columns * TILE, -1)[:, :height, :width]


def transformed_gradient(
    x: Float[Array, "n h w c"], cotangent: Float[Array, "n h w o"]
) -> Float[Array, "36 c o"]:
    """The gradient of `convolve` for its kernel."""
    rows, columns = _tile_counts(x)
    tiles = _padded(cotangent, margin=0).reshape(len(x), rows, TILE, columns, TILE, -1)
    tiles = jnp.matmul(_OUTPUT.T, tiles.transpose(2, 4, 0, 1, 3, 5).reshape(TILE**2, -1))
    tiles = tiles.reshape(SPAN**2, -1, cotangent.shape[-1])
    return jnp.einsum("ptc,pto->pco", _transform_input(x), tiles)


def untransform_gradient(gradient: Float[Array, "36 c o"]) -> Float[Array, "3 3 c o"]:
    return jnp.matmul(_KERNEL.T, gradient.reshape(SPAN**2, -1)).reshape(3, 3, *gradient.shape[1:])


def _tile_counts(x: Float[Array, "n h w c"]) -> tuple[int, int]:
    return -(-x.shape[1] // TILE), -(-x.shape[2] // TILE)


def _padded(x: Float[Array, "n h w c"], margin: int) -> Float[Array, "n h2 w2 c"]:
    """Fill up to whole tiles, and add a margin all round."""
    spare = [(margin, -size % TILE + margin) for size in x.shape[1:3]]
    return jnp.pad(x, [(0, 0), *spare, (0, 0)])


def _transform_input(x: Float[Array, "n h w c"]) -> Float[Array, "36 tiles c"]:
    tiles = _padded(x, margin=1)
    # One axis at a time, since XLA compiles a kernel for each slice: 12 of them, and not 36.
    for axis in (-2, -3):
        reach = tiles.shape[axis] - SPAN + 1
        places = [
            jax.lax.slice_in_dim(tiles, k, k + reach, TILE, tiles.ndim + axis) for k in range(SPAN)
        ]
        tiles = jnp.matmul(_INPUT, jnp.stack(places).reshape(SPAN, -1)).reshape(
            SPAN, *places[0].shape
        )
    return tiles.reshape(SPAN**2, -1, x.shape[-1])
