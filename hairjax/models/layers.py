"""Layers with PyTorch's conventions, where Flax's own differ from them."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.9

kaiming_fan_out = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


def precision_for(dtype: Any) -> str:
    """Unless asked for the highest precision, a GPU multiplies float32 with 10 bits of mantissa."""
    return "highest" if jnp.dtype(dtype) == jnp.float32 else "default"


class Conv(nn.Module):
    """A convolution with no bias, padded equally on all sides (unlike "SAME" at stride 2)."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> Float[Array, "n h2 w2 features"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", kaiming_fan_out, shape)
        pad = self.size // 2
        return jax.lax.conv_general_dilated(
            x,
            kernel.astype(x.dtype),
            (self.stride, self.stride),
            [(pad, pad), (pad, pad)],
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision=precision_for(x.dtype),
        )


class PReLU(nn.Module):
    """A leaky ReLU with one learned slope per channel."""

    @nn.compact
    def __call__(self, x: Float[Array, "... c"]) -> Float[Array, "... c"]:
        slope = self.param("slope", nn.initializers.constant(0.25), (x.shape[-1],))
        return jnp.where(x > 0, x, slope.astype(x.dtype) * x)


class BatchNorm(nn.Module):
    """Batch normalisation over all devices, whose running variance is the unbiased one."""

    train: bool
    axis_name: str | None = None
    affine: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "... c"]) -> Float[Array, "... c"]:
        shape = (x.shape[-1],)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        scale = self.param("scale", nn.initializers.ones, shape) if self.affine else 1.0
        bias = self.param("bias", nn.initializers.zeros, shape) if self.affine else 0.0
        mean, var = running_mean.value, running_var.value
        wide = x.astype(jnp.float32)
        if self.train:
            axes = tuple(range(x.ndim - 1))
            moments = (wide.mean(axes), jnp.square(wide).mean(axes))
            count = math.prod(x.shape[:-1])
            if self.axis_name:
                moments = jax.lax.pmean(moments, self.axis_name)
                count *= jax.lax.axis_size(self.axis_name)
            mean, var = moments[0], jnp.maximum(moments[1] - moments[0] ** 2, 0)
            running_mean.value += (1 - NORM_MOMENTUM) * (mean - running_mean.value)
            running_var.value += (1 - NORM_MOMENTUM) * (
                var * count / (count - 1) - running_var.value
            )
        return ((wide - mean) * (scale * jax.lax.rsqrt(var + NORM_EPSILON)) + bias).astype(x.dtype)
