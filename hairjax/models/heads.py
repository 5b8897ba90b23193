"""Margin heads: AdaFace (Kim et al., 2022), ArcFace and CosFace."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hairjax.config import Head

PUBLISHED_MARGINS = {"adaface": 0.4, "arcface": 0.5, "cosface": 0.4}
EPSILONS = {"adaface": 1e-3, "arcface": 1e-4, "cosface": 1e-4}


class NormStats(NamedTuple):
    """AdaFace's running statistics of the embeddings' norms."""

    mean: Float[Array, ""]
    std: Float[Array, ""]


INITIAL_NORM_STATS = (20.0, 100.0)


def initial_kernel(
    rng: np.random.RandomState, embedding_size: int, classes: int
) -> Float[np.ndarray, "d classes"]:
    kernel = rng.uniform(-1, 1, (embedding_size, classes)).astype(np.float32)
    return kernel / np.linalg.norm(kernel, axis=0)


def margin_logits(
    head: Head,
    embeddings: Float[Array, "n d"],
    kernel: Float[Array, "d classes"],
    labels: Int[Array, " n"],
    stats: NormStats,
    axis_name: str | None = None,
) -> tuple[Float[Array, "n classes"], NormStats]:
    """Scaled cosines with the margin taken off each target, and the updated norm statistics.

    A target's logit is `scale * (cos(angle + angular) - additive)`. ArcFace has the angular
    margin alone and CosFace the additive one. AdaFace moves between the two with the norm of the
    raw embedding, which stands in for the image's quality.
    """
    epsilon = EPSILONS[head.kind]
    margin = PUBLISHED_MARGINS[head.kind] if head.margin is None else head.margin
    norms = jnp.linalg.norm(embeddings, axis=1)
    cosines = jnp.matmul(embeddings / norms[:, None], kernel, precision="highest")
    cosines = jnp.clip(cosines / jnp.linalg.norm(kernel, axis=0), epsilon - 1, 1 - epsilon)

    quality = jnp.clip(jax.lax.stop_gradient(norms), 0.001, 100)
    stats = _updated(stats, quality, head.averaging, axis_name)
    z = jnp.clip(head.adaptivity * (quality - stats.mean) / (stats.std + epsilon), -1, 1)
    margins: dict[str, tuple[Array | float, Array | float]] = {
        "adaface": (-margin * z, margin + margin * z),
        "arcface": (margin, 0.0),
        "cosface": (0.0, margin),
    }
    angular, additive = margins[head.kind]

    is_target = labels[:, None] == jnp.arange(kernel.shape[1])
    angle = jnp.arccos(jnp.where(is_target, cosines, 0).sum(axis=1))
    target = jnp.cos(jnp.clip(angle + angular, epsilon, jnp.pi - epsilon)) - additive
    return head.scale * jnp.where(is_target, target[:, None], cosines), stats


def _updated(
    stats: NormStats, norms: Float[Array, " n"], weight: float, axis_name: str | None
) -> NormStats:
    if axis_name:
        # The mean of the devices' standard deviations is not the batch's.
        norms = jax.lax.all_gather(norms, axis_name)
    return NormStats(
        weight * norms.mean() + (1 - weight) * stats.mean,
        weight * norms.std(ddof=1) + (1 - weight) * stats.std,
    )
