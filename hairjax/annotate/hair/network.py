"""A small residual U-Net, in dense convolutions only: XLA's depthwise ones are slow on a CPU."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from hairjax.models.layers import BatchNorm, Conv

SIZE = 112
ATTRIBUTES = ("no_beard", "no_mustache", "shadow", "male")


class Outputs(NamedTuple):
    """The logits, and the features behind them, which training matches to a teacher's."""

    attribute_logits: Float[Array, "n 4"]
    mask_logits: Float[Array, "n 112 112"]
    pooled: Float[Array, "n 256"]
    features: Float[Array, "n 14 14 64"]


def standardize(images: Float[Array, "n 112 112 3"]) -> Float[Array, "n 112 112 3"]:
    """Scale by the middle of the face, so that dark and bright faces have a like contrast."""
    middle = images[:, 40:104, 28:84]
    mean = middle.mean((1, 2, 3), keepdims=True)
    deviation = middle.std((1, 2, 3), keepdims=True)
    return jnp.arcsinh((images - mean) / (deviation + 4))


def _doubled(x: Float[Array, "n h w c"]) -> Float[Array, "n 2*h 2*w c"]:
    return x.repeat(2, axis=1).repeat(2, axis=2)


class HairNetwork(nn.Module):
    """Maps aligned RGB faces, valued 0 to 255, to logits. Its shape is part of the file format."""

    train: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n 112 112 3"]) -> Outputs:
        def conv(x: Array, features: int, size: int = 3, stride: int = 1) -> Array:
            return BatchNorm(self.train)(Conv(features, size, stride)(x))

        def stage(x: Array, features: int, blocks: int) -> Array:
            x = nn.relu(conv(x, features, stride=2))
            for _ in range(blocks):
                x = nn.relu(x + conv(nn.relu(conv(x, features)), features))
            return x

        at56 = stage(standardize(images).astype(self.dtype), 16, blocks=0)
        at28 = stage(at56, 32, blocks=1)
        at14 = stage(at28, 64, blocks=2)
        at7 = stage(at14, 128, blocks=2)
        pooled = stage(at7, 256, blocks=0).astype(jnp.float32).mean((1, 2))

        features = nn.relu(conv(at14 + _doubled(conv(at7, 64, size=1)), 64))
        fine = nn.relu(conv(at28 + _doubled(conv(features, 32, size=1)), 32))
        # Each cell predicts its four quarters, which costs less than a layer at 56×56.
        quarters = nn.Dense(4)(fine.astype(jnp.float32)).reshape(-1, 28, 28, 2, 2)
        mask = quarters.transpose(0, 1, 3, 2, 4).reshape(-1, 56, 56)
        return Outputs(
            attribute_logits=nn.Dense(len(ATTRIBUTES))(pooled),
            mask_logits=jax.image.resize(mask, (len(mask), SIZE, SIZE), "bilinear"),
            pooled=pooled,
            features=features,
        )
