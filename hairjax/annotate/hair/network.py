"""The front of a ResNet-18, one block a stage, with a head for attributes and one for the mask."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hairjax.crops import CROP
from hairjax.models.layers import BatchNorm, Conv

ATTRIBUTES = ("no_beard", "no_mustache", "shadow", "male", "hidden")
"""`hidden` is a chin that is covered, turned away or too blurred or dark to read."""


class Outputs(NamedTuple):
    attribute_logits: Float[Array, "n 5"]
    mask_logits: Float[Array, "n 112 112"]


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

    @nn.compact
    def __call__(self, images: Float[Array, "n 112 112 3"]) -> Outputs:
        def conv(name: str, x: Array, features: int, size: int = 3, stride: int = 1) -> Array:
            x = Conv(features, size, stride, name=name)(x)
            return BatchNorm(self.train, name=f"{name}_norm")(x)

        def block(name: str, x: Array, features: int, stride: int) -> Array:
            y = nn.relu(conv(f"{name}_first", x, features, stride=stride))
            if stride > 1:
                x = conv(f"{name}_shortcut", x, features, 1, stride)
            return nn.relu(x + conv(f"{name}_second", y, features))

        at56 = nn.relu(conv("stem", standardize(images), 64, size=7, stride=2))
        at28 = block("stage0", nn.max_pool(at56, (3, 3), (2, 2), [(1, 1), (1, 1)]), 64, 1)
        # These layers keep their ImageNet weights, which lets a CPU train the rest.
        at28 = jax.lax.stop_gradient(at28)
        at14 = block("stage1", at28, 128, 2)
        at7 = block("stage2", at14, 256, 2)

        coarse = conv("from14", at14, 32, size=1) + _doubled(conv("from7", at7, 32, size=1))
        coarse = conv("merge14", nn.relu(coarse), 32)
        fine = nn.relu(conv("from28", at28, 32, size=1) + _doubled(coarse))
        fine = nn.relu(conv("merge28", fine, 32))
        # Each cell predicts its four quarters, which costs less than a layer at 56×56.
        quarters = nn.Dense(4, name="mask")(fine).reshape(-1, 28, 28, 2, 2)
        mask = quarters.transpose(0, 1, 3, 2, 4).reshape(-1, 56, 56)

        # The upper and lower face, then what the mask's layers find at the upper lip and the chin.
        regions = at7[:, :4], at7[:, 4:], fine[:, 19:24, 9:19], fine[:, 24:, 5:23]
        summary = jnp.hstack([region.mean((1, 2)) for region in regions])
        return Outputs(
            attribute_logits=nn.Dense(len(ATTRIBUTES), name="attributes")(summary),
            mask_logits=jax.image.resize(mask, (len(mask), CROP, CROP), "bilinear"),
        )
