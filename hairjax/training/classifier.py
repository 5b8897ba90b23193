"""The classifier split among the devices, and Partial FC (An et al., arXiv 2203.15565).

Each device holds consecutive classes as the rows of its shard, so that a sampled class is one run
of memory. All that takes a shard runs inside the step.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from hairjax.config import Head
from hairjax.devices import AXIS
from hairjax.models import heads

BLOCK = 1009
"""Negatives are drawn from each block of so many classes. It must be prime."""

Shard = Float[Array, "size d"]


@dataclasses.dataclass(frozen=True)
class Split:
    """`classes` shared by `parts` devices. The last shards end in rows of zeros."""

    classes: int
    parts: int

    @property
    def size(self) -> int:
        return -(-self.classes // self.parts)

    def first(self) -> Int[Array, ""]:
        return jax.lax.axis_index(AXIS) * self.size

    def whole(self, shard: Shard) -> Float[Array, "d classes"]:
        """The kernel as one device would hold it. It costs nothing unless it is used."""
        return jax.lax.all_gather(shard, AXIS, tiled=True)[: self.classes].T

    def shard(self, kernel: Float[Array, "d classes"]) -> Shard:
        rows = jnp.pad(kernel.T, ((0, self.size * self.parts - self.classes), (0, 0)))
        return jax.lax.dynamic_slice_in_dim(rows, self.first(), self.size)


class Sample(NamedTuple):
    """The classes of one shard that take part in a step, each in a slot.

    Attributes:
        rows: each slot's row of the shard, past its end for an empty slot. None is all, in order.
        targets: the slot of each image of the whole batch; -1 if another device has its class.
    """

    rows: Int[Array, " slots"] | None
    is_filled: Bool[Array, " slots"]
    targets: Int[Array, " batch"]

    def take(self, shard: Shard) -> Float[Array, "slots d"]:
        if self.rows is None:
            return shard
        return shard.at[self.rows].get(mode="fill", fill_value=0, unique_indices=True)

    def put(self, shard: Shard, taken: Float[Array, "slots d"]) -> Shard:
        if self.rows is None:
            return taken
        return shard.at[self.rows].set(taken, mode="drop", unique_indices=True)


def sample_classes(split: Split, rate: float, key: Array, labels: Int[Array, " n"]) -> Sample:
    """The classes of the whole batch, and a share `rate` of the others.

    The draw depends on `key` alone, so the devices together hold the same however many they are.
    """
    first, size = split.first(), split.size
    wanted = jax.lax.all_gather(labels, AXIS, tiled=True) - first
    is_here = (wanted >= 0) & (wanted < size)
    if rate == 1:
        is_real = first + jnp.arange(size) < split.classes
        return Sample(None, is_real, jnp.where(is_here, wanted, -1))

    blocks = first // BLOCK + jnp.arange(-(-size // BLOCK) + (split.parts > 1))
    drawn = jax.vmap(lambda block: _draw(key, block, round(rate * BLOCK)))(blocks).ravel()
    rows = jnp.concatenate([drawn - first, wanted])
    is_valid = (rows >= 0) & (rows < jnp.minimum(size, split.classes - first))
    slots = jnp.arange(len(rows))
    # A class that is listed several times keeps its last slot.
    slot_of = jnp.full(size, -1).at[jnp.where(is_valid, rows, size)].max(slots, mode="drop")
    is_filled = is_valid & (slot_of[rows] == slots)
    targets = jnp.where(is_here, slot_of[wanted], -1)
    return Sample(jnp.where(is_filled, rows, size + slots), is_filled, targets)


def _draw(key: Array, block: Int[Array, ""], count: int) -> Int[Array, " count"]:
    """Distinct classes of a block, with no shuffle of it: a random start and stride.

    Modulo a prime, every class, and every two, are as likely as in a shuffle.
    """
    low = jnp.array([0, 1])
    start, stride = jax.random.randint(jax.random.fold_in(key, block), (2,), low, BLOCK)
    return block * BLOCK + (start + stride * jnp.arange(count)) % BLOCK


def margin_loss(
    head: Head,
    embeddings: Float[Array, "n d"],
    taken: Float[Array, "slots d"],
    sample: Sample,
    stats: heads.NormStats,
) -> tuple[Float[Array, ""], heads.NormStats]:
    """The mean loss of the whole batch. Of the logits, three numbers an image leave a device."""
    everyone = jax.lax.all_gather(embeddings, AXIS, tiled=True)
    logits, stats = heads.margin_logits(head, everyone, taken.T, sample.targets, stats)
    is_target = sample.targets[:, None] == jnp.arange(len(taken))
    target = jnp.where(is_target, logits, 0).sum(axis=1)
    logits = jnp.where(sample.is_filled, logits, -jnp.inf)
    top = jax.lax.pmax(jax.lax.stop_gradient(logits).max(axis=1), AXIS)
    total, target = jax.lax.psum((jnp.exp(logits - top[:, None]).sum(axis=1), target), AXIS)
    return (jnp.log(total) + (top - target)).mean(), stats
