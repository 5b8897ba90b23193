"""All of a batch's augmentation, in order."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt8

from hairjax.augment import generic
from hairjax.augment.hair import Donors, Faces, paste_hair
from hairjax.config import Augment, Fill, Region
from hairjax.errors import HairjaxError

GENERIC_STEPS = {
    "crop": generic.crop,
    "low_resolution": generic.low_resolution,
    "color": generic.color,
    "flip": generic.flip,
}


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Which steps run. This is compiled in, and their probabilities are not."""

    hair: tuple[Region, Fill] | None
    steps: tuple[str, ...]
    custom: Callable | None = None


class Augmented(NamedTuple):
    images: UInt8[Array, "n size size 3"]
    has_new_hair: Bool[Array, " n"]


def make_pipeline(
    config: Augment, custom: Callable | None = None
) -> tuple[Pipeline, dict[str, float]]:
    """Split a config into the pipeline and the probability of each step."""
    probabilities = {name: getattr(config, name) for name in GENERIC_STEPS}
    steps = tuple(name for name, probability in probabilities.items() if probability > 0)
    hair = (config.region, config.fill) if config.probability > 0 else None
    return Pipeline(hair, steps, custom), {"hair": config.probability, **probabilities}


def augment(
    pipeline: Pipeline,
    probabilities: dict[str, float],
    keys: Array,
    faces: Faces,
    eligible: Bool[Array, " n"],
    donors: Donors | None,
) -> Augmented:
    """Paste hair on some eligible faces, then apply the generic steps to some of all faces.

    `keys` has one key per face. Each step draws from a stream of its own, so that switching one
    on leaves the others' draws alone.
    """

    def split(name: str) -> Array:
        stream = ("hair", *GENERIC_STEPS, "custom").index(name)
        return jax.vmap(lambda key: jax.random.split(jax.random.fold_in(key, stream)))(keys)

    def draw(name: str) -> tuple[Bool[Array, " n"], Array]:
        pairs = split(name)
        return jax.vmap(jax.random.uniform)(pairs[:, 0]) < probabilities[name], pairs[:, 1]

    images, has_new_hair = faces.images, jnp.zeros_like(eligible)
    if pipeline.hair:
        chosen, step_keys = draw("hair")
        has_new_hair = chosen & eligible
        images = paste_hair(step_keys, faces, has_new_hair, donors, *pipeline.hair)
    if pipeline.custom:
        images = jax.vmap(pipeline.custom)(split("custom")[:, 0], faces._replace(images=images))
        if images.dtype != jnp.uint8 or images.shape != faces.images.shape:
            raise HairjaxError(
                f"custom.augment returned {images.dtype} of shape {images.shape[1:]}: return the "
                f"image as it came, in uint8 of shape {faces.images.shape[1:]}"
            )
    for name in pipeline.steps:
        chosen, step_keys = draw(name)
        changed = jax.vmap(GENERIC_STEPS[name])(step_keys, images)
        images = jnp.where(chosen[:, None, None, None], changed, images)
    return Augmented(images, has_new_hair)
