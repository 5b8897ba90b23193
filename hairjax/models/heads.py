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
    rng: np.random.RandomState, embedding_size: int, classes: int, kept: slice = slice(None)
) -> Float[np.ndarray, "d kept"]:
    """Random unit columns. Those `kept` are the same whichever they are, and no others are held."""
    kernel = np.empty((embedding_size, len(range(classes)[kept])), np.float32)
    for row in kernel:
        row[:] = rng.uniform(-1, 1, classes)[kept]
    kernel /= np.linalg.norm(kernel, axis=0)
    return kernel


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
    norms = jnp.linalg.norm(embeddings, axis=1)
    cosines = jnp.matmul(embeddings / norms[:, None], kernel, precision="highest")
    squares = jnp.square(kernel).sum(axis=0)
    lengths = jnp.sqrt(jnp.where(squares == 0, 1, squares))  # A shard is padded with zeros.
    cosines = jnp.clip(cosines / lengths, epsilon - 1, 1 - epsilon)

    stats = _updated(stats, _quality(norms), head.averaging, axis_name)
    angular, additive = margins(head, norms, stats)
    is_target = labels[:, None] == jnp.arange(kernel.shape[1])
    angle = jnp.arccos(jnp.where(is_target, cosines, 0).sum(axis=1))
    target = jnp.cos(jnp.clip(angle + angular, epsilon, jnp.pi - epsilon)) - additive
    return head.scale * jnp.where(is_target, target[:, None], cosines), stats


def margins(
    head: Head, norms: Float[Array, " n"], stats: NormStats
) -> tuple[Array | float, Array | float]:
    """The angular and the additive margin of embeddings with these norms."""
    margin = PUBLISHED_MARGINS[head.kind] if head.margin is None else head.margin
    if head.kind != "adaface":
        return (margin, 0.0) if head.kind == "arcface" else (0.0, margin)
    spread = stats.std + EPSILONS[head.kind]
    z = jnp.clip(head.adaptivity * (_quality(norms) - stats.mean) / spread, -1, 1)
    return -margin * z, margin + margin * z


def _quality(norms: Float[Array, " n"]) -> Float[Array, " n"]:
    return jnp.clip(jax.lax.stop_gradient(norms), 0.001, 100)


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
