"""The networks' one convolution. Whatever makes it fast on a CPU stays behind `convolve`.

XLA's CPU convolution is near the processor's peak going forward, but its gradients are not, and
Winograd's method beats that peak on wide layers. Accelerators use their own libraries.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hairjax.models import winograd

Maps = Float[Array, "n h w c"]
Kernel = Float[Array, "size size c o"]
Prepared = Float[Array, "36 c o"]

WINOGRAD_CHANNELS = 32
"""With fewer channels, Winograd's transforms cost more than they save."""
WINOGRAD_GRADIENT_CHANNELS = 16
"""A kernel's gradient gains sooner, since its other method copies each pixel nine times."""
FULL_SPEED_OUTPUTS = 32
"""With fewer output channels, XLA's convolution leaves vector lanes idle."""
CHUNK_PIXELS = 2048
"""About how many output pixels are worked on at a time, so that they stay in the cache."""


def precision_for(dtype: Any) -> str:
    """Unless asked for the highest precision, a GPU multiplies float32 with 10 bits of mantissa."""
    return "highest" if jnp.dtype(dtype) == jnp.float32 else "default"


def convolve(x: Maps, kernel: Kernel, stride: int = 1) -> Maps:
    """Convolve, padding equally on all sides as PyTorch does (and "SAME" at stride 2 does not)."""
    if len(kernel) == 3 and x.dtype == jnp.float32:
        return _convolve(x, kernel, stride)
    return _direct(x, kernel, stride)


def prepare(kernel: Array) -> Prepared | None:
    """The work on a kernel that a CPU would otherwise repeat for each batch, if there is any."""
    if kernel.shape[:-2] != (3, 3) or not _suits_winograd(kernel.shape[2], kernel.shape[3], 1):
        return None
    return jax.jit(winograd.transform_kernel)(kernel)


def _direct(x: Maps, kernel: Kernel, stride: int | tuple[int, int], padding: Any = None) -> Maps:
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride) if isinstance(stride, int) else stride,
        padding or [(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=precision_for(x.dtype),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
@functools.partial(jax.jit, static_argnums=2)
def _convolve(x: Maps, kernel: Kernel, stride: int) -> Maps:
    return jax.lax.platform_dependent(
        cpu=lambda: _cpu_forward(x, kernel, stride), default=lambda: _direct(x, kernel, stride)
    )


@functools.partial(jax.jit, static_argnums=0)
def _backward(stride: int, inputs: tuple[Maps, Kernel], cotangent: Maps) -> tuple[Maps, Kernel]:
    x, kernel = inputs
    return jax.lax.platform_dependent(
        cpu=lambda: (
            _cpu_input_gradient(cotangent, kernel, stride)[:, : x.shape[1], : x.shape[2]],
            _cpu_kernel_gradient(x, cotangent, stride),
        ),
        default=lambda: jax.vjp(functools.partial(_direct, stride=stride), *inputs)[1](cotangent),
    )


_convolve.defvjp(lambda x, kernel, stride: (_convolve(x, kernel, stride), (x, kernel)), _backward)


def _suits_winograd(
    inputs: int, outputs: int, stride: int, fewest: int = WINOGRAD_CHANNELS
) -> bool:
    return stride == 1 and min(inputs, outputs) >= fewest


def _cpu_forward(x: Maps, kernel: Kernel, stride: int) -> Maps:
    if stride == 1 and kernel.shape[-1] < FULL_SPEED_OUTPUTS:
        return _side_by_side(
            x, kernel, math.gcd(FULL_SPEED_OUTPUTS // kernel.shape[-1], x.shape[2])
        )
    if not _suits_winograd(x.shape[-1], kernel.shape[-1], stride):
        return _direct(x, kernel, stride)
    return convolve_prepared(x, winograd.transform_kernel(kernel))


@jax.jit
def convolve_prepared(x: Maps, kernel: Prepared) -> Maps:
    y = jax.lax.map(lambda part: winograd.convolve(part, kernel), _chunks(x, _chunk_size(x)))
    return y.reshape(len(x), *y.shape[2:])


def _side_by_side(x: Maps, kernel: Kernel, pixels: int) -> Maps:
    """Compute several neighbouring pixels as if they were the channels of one."""
    shifts = [jnp.pad(kernel, [(0, 0), (k, pixels - 1 - k), (0, 0), (0, 0)]) for k in range(pixels)]
    return _direct(x, jnp.concatenate(shifts, axis=-1), (1, pixels)).reshape(*x.shape[:3], -1)


def _cpu_input_gradient(cotangent: Maps, kernel: Kernel, stride: int) -> Maps:
    reverse = kernel[::-1, ::-1].swapaxes(2, 3)
    if stride == 1:
        return _cpu_forward(cotangent, reverse, 1)
    # Even rows met only the kernel's middle row, and odd rows its outer two. So did columns.
    taps = (slice(1, 2), slice(0, 3, 2))
    phases = [
        jnp.concatenate(
            [_direct(cotangent, reverse[taps[i], taps[j]], 1, [(0, i), (0, j)]) for j in (0, 1)], -1
        )
        for i in (0, 1)
    ]
    n, height, width, _ = cotangent.shape
    return jnp.stack(phases, axis=2).reshape(n, 2 * height, 2 * width, -1)


def _cpu_kernel_gradient(x: Maps, cotangent: Maps, stride: int) -> Kernel:
    inputs, outputs = x.shape[-1], cotangent.shape[-1]
    if _suits_winograd(inputs, outputs, stride, WINOGRAD_GRADIENT_CHANNELS):
        return winograd.untransform_gradient(
            _sum_chunks(winograd.transformed_gradient, x, cotangent)
        )

    def gradient(x: Maps, cotangent: Maps) -> Float[Array, "o 9*c"]:
        _, height, width, _ = x.shape
        x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        x = jnp.concatenate([x[:, :, k : k + width : stride] for k in range(3)], axis=-1)
        x = jnp.concatenate([x[:, k : k + height : stride] for k in range(3)], axis=-1)
        return cotangent.reshape(-1, outputs).T @ x.reshape(-1, 9 * inputs)

    return _sum_chunks(gradient, x, cotangent).T.reshape(3, 3, inputs, outputs)


def _sum_chunks(function: Callable[[Maps, Maps], Array], x: Maps, cotangent: Maps) -> Array:
    size = _chunk_size(cotangent)
    zeros = jnp.zeros(jax.eval_shape(function, x[:size], cotangent[:size]).shape)
    parts = (_chunks(x, size), _chunks(cotangent, size))
    return jax.lax.scan(lambda total, part: (total + function(*part), None), zeros, parts)[0]


def _chunk_size(x: Maps) -> int:
    n, height, width, _ = x.shape
    most = max(CHUNK_PIXELS // (height * width), 1)
    return max(size for size in range(1, most + 1) if n % size == 0)


def _chunks(x: Maps, size: int) -> Float[Array, "chunks size h w c"]:
    return x.reshape(-1, size, *x.shape[1:])
