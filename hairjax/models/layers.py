"""Layers with PyTorch's conventions, where Flax's own differ from them."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hairjax.models.convolution import convolve

NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.9
STARTING_VALUES = {"mean": 0.0, "var": 1.0, "scale": 1.0, "bias": 0.0, "slope": 0.25}

Values = Float[Array, "... c"]
PerChannel = Float[Array, " c"]

kaiming_fan_out = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


class Conv(nn.Module):
    """A convolution with no bias."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> Float[Array, "n h2 w2 features"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", kaiming_fan_out, shape).astype(x.dtype)
        return convolve(x, kernel, self.stride)


class Slopes(nn.Module):
    """PReLU's slope for each channel. `BatchNorm` applies them, in its own pass over the data."""

    @nn.compact
    def __call__(self, channels: int) -> PerChannel:
        return self.param("slope", nn.initializers.constant(STARTING_VALUES["slope"]), (channels,))


class BatchNorm(nn.Module):
    """Batch normalisation over all devices, then PReLU if it is given slopes."""

    train: bool
    axis_name: str | None = None
    affine: bool = True

    @nn.compact
    def __call__(self, x: Values, slopes: PerChannel | None = None) -> Values:
        shape = (x.shape[-1],)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        scale, bias = jnp.ones(shape), jnp.zeros(shape)
        if self.affine:
            scale = self.param("scale", nn.initializers.ones, shape)
            bias = self.param("bias", nn.initializers.zeros, shape)
        if not self.train:
            return _normalize(x, running_mean.value, running_var.value, scale, bias, slopes)

        mean, var = _moments(jax.lax.stop_gradient(x), self.axis_name)
        count = math.prod(x.shape[:-1]) * (
            jax.lax.axis_size(self.axis_name) if self.axis_name else 1
        )
        unbiased = var * (count / (count - 1))
        running_mean.value += (1 - NORM_MOMENTUM) * (mean - running_mean.value)
        running_var.value += (1 - NORM_MOMENTUM) * (unbiased - running_var.value)
        return _normalize_batch(self.axis_name, x, mean, var, scale, bias, slopes)


def _moments(x: Values, axis_name: str | None) -> tuple[PerChannel, PerChannel]:
    wide = x.astype(jnp.float32)
    mean, square = _pooled(jnp.stack([_channel_mean(wide), _channel_mean(wide * wide)]), axis_name)
    return mean, jnp.maximum(square - mean**2, 0)


def _normalize(
    x: Values,
    mean: PerChannel,
    var: PerChannel,
    scale: PerChannel,
    bias: PerChannel,
    slopes: PerChannel | None,
) -> Values:
    gain = scale * jax.lax.rsqrt(var + NORM_EPSILON)
    y = x.astype(jnp.float32) * gain + (bias - mean * gain)
    return (y if slopes is None else jnp.where(y > 0, y, slopes * y)).astype(x.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalize_batch(axis_name: str | None, *inputs: Array | None) -> Values:
    """`_normalize`, differentiated as if `mean` and `var` were computed here from `x`.

    Written out, the gradient keeps only `x`, in the trunk's precision, and reads it twice.
    """
    return _normalize(*inputs)  # type: ignore[arg-type]


def _normalize_batch_backward(axis_name: str | None, inputs: tuple, cotangent: Values) -> tuple:
    x, mean, var, scale, bias, slopes = inputs
    # Otherwise XLA sees the forward pass in what follows, and keeps its results alive until now.
    mean, var, cotangent = jax.lax.optimization_barrier((mean, var, cotangent))
    count, inverse_std = math.prod(x.shape[:-1]), jax.lax.rsqrt(var + NORM_EPSILON)
    wide, cotangent = x.astype(jnp.float32), cotangent.astype(jnp.float32)

    def projections(values: Values) -> Float[Array, "2 c"]:
        """The means of `values`, and of its product with the standardised `x`."""
        plain = _channel_mean(values)
        return jnp.stack([plain, (_channel_mean(values * wide) - mean * plain) * inverse_std])

    local, for_slopes = projections(cotangent), None
    if slopes is not None:
        leaked = jnp.where(_normalize(wide, mean, var, scale, bias, None) > 0, 0, cotangent)
        of_leaked = projections(leaked)
        for_slopes = count * (bias * of_leaked[0] + scale * of_leaked[1])
        local, cotangent = local + (slopes - 1) * of_leaked, cotangent + (slopes - 1) * leaked
    along_bias, along_scale = _pooled(local, axis_name)
    tilt = inverse_std * along_scale
    for_x = (cotangent - wide * tilt + (mean * tilt - along_bias)) * (scale * inverse_std)
    return for_x.astype(x.dtype), None, None, count * local[1], count * local[0], for_slopes


_normalize_batch.defvjp(lambda _, *inputs: (_normalize(*inputs), inputs), _normalize_batch_backward)


def _channel_mean(x: Values) -> PerChannel:
    return x.mean(axis=tuple(range(x.ndim - 1)))


def _pooled(means: Float[Array, "2 c"], axis_name: str | None) -> Float[Array, "2 c"]:
    # Even on one device a collective is an operation of its own, which stops XLA's fusion.
    if axis_name is None or jax.lax.axis_size(axis_name) == 1:
        return means
    return jax.lax.pmean(means, axis_name)
