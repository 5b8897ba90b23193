"""The training state, and the one compiled function that advances it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, UInt8

from hairjax import devices
from hairjax.config import Head, Optim
from hairjax.models import heads
from hairjax.models.backbone import Architecture, Backbone, initial_variables

METRICS = ("loss", "norm", "learning_rate", "eligible", "augmented", "unannotated")


class State(NamedTuple):
    """All that changes in training. `params` and `velocity` have a `backbone` and a `kernel`."""

    step: Int[Array, ""]
    params: dict[str, Any]
    velocity: dict[str, Any]
    batch_stats: dict[str, Any]
    norm_stats: Float[Array, " 2"]


class Batch(NamedTuple):
    """Augmented images. `flags` are each image's (eligible, augmented, unannotated), to log."""

    images: UInt8[Array, "n 112 112 3"]
    labels: Int[Array, " n"]
    flags: Bool[Array, "n 3"]


class Settings(NamedTuple):
    """The step's arguments that a new run may change without compiling again."""

    key: Array
    steps: float
    warmup_steps: float
    learning_rate: float
    power: float
    momentum: float
    weight_decay: float


@dataclasses.dataclass(frozen=True)
class Network:
    """What is compiled into the step."""

    architecture: Architecture
    head: Head
    dropout: float
    dtype: Any


def make_settings(optim: Optim, steps: int, key: Array) -> Settings:
    warmup_steps = round(steps * optim.warmup_epochs / optim.epochs)
    numbers = (optim.learning_rate, optim.power, optim.momentum, optim.weight_decay)
    return Settings(key, *map(float, (steps, warmup_steps, *numbers)))


def initial_state(
    seed: int, architecture: Architecture, classes: int, variables: dict[str, Any] | None = None
) -> State:
    """The state before the first step, on the host. `variables` replace a random backbone."""
    rng = np.random.RandomState(seed)
    variables = variables or initial_variables(architecture, rng)
    kernel = heads.initial_kernel(rng, architecture.embedding_size, classes)
    params = {"backbone": variables["params"], "kernel": kernel}
    velocity = jax.tree.map(np.zeros_like, params)
    norm_stats = np.array(heads.INITIAL_NORM_STATS, np.float32)
    step = np.zeros((), np.int32)
    return State._make((step, params, velocity, variables["batch_stats"], norm_stats))


def learning_rate(settings: Settings, step: Int[Array, ""]) -> Float[Array, ""]:
    """Linear from 0 over the warm-up, then polynomial down to 0."""
    warming = step / jnp.maximum(settings.warmup_steps, 1)
    remaining = (settings.steps - step) / jnp.maximum(settings.steps - settings.warmup_steps, 1)
    share = jnp.where(step < settings.warmup_steps, warming, remaining**settings.power)
    return settings.learning_rate * share


@functools.cache
def compiled_step(network: Network) -> Callable[[State, Settings, Batch], tuple[State, Array]]:
    """The step over all devices. Runs of one process that share a network share it."""
    return devices.map_step(functools.partial(train_step, network))


def train_step(
    network: Network, state: State, settings: Settings, batch: Batch
) -> tuple[State, Float[Array, " metrics"]]:
    """One device's part of an SGD step. It returns the new state and the `METRICS`."""
    backbone = Backbone(network.architecture, network.dtype, devices.AXIS)
    keys = devices.image_keys(settings.key, state.step, len(batch.labels))
    dropout_scale = jax.vmap(functools.partial(_dropout_scale, network))(keys)

    def loss_of(params: dict[str, Any]) -> tuple[Array, tuple]:
        variables = {"params": params["backbone"], "batch_stats": state.batch_stats}
        embeddings, updated = backbone.apply(
            variables, batch.images, True, dropout_scale, mutable="batch_stats"
        )
        logits, norm_stats = heads.margin_logits(
            network.head,
            embeddings,
            params["kernel"],
            batch.labels,
            heads.NormStats(*state.norm_stats),
            devices.AXIS,
        )
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()
        return loss, (updated["batch_stats"], jnp.stack(norm_stats))

    (loss, (batch_stats, norm_stats)), grads = jax.value_and_grad(loss_of, has_aux=True)(
        state.params
    )
    loss, grads = jax.lax.pmean((loss, grads), devices.AXIS)

    rate = learning_rate(settings, state.step)
    grads = optax.tree.add_scale(grads, settings.weight_decay, _decayed(state.params))
    velocity = optax.tree.add_scale(grads, settings.momentum, state.velocity)
    params = optax.tree.add_scale(state.params, -rate, velocity)

    counts = jax.lax.psum(batch.flags.sum(axis=0), devices.AXIS)
    metrics = jnp.stack([loss, norm_stats[0], rate, *counts], dtype=jnp.float32)
    return State(state.step + 1, params, velocity, batch_stats, norm_stats), metrics


def _dropout_scale(network: Network, key: Array) -> Float[Array, "h w c"]:
    keep = 1 - network.dropout
    return jax.random.bernoulli(key, keep, network.architecture.feature_shape) / keep


def _decayed(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with zeros for those of BatchNorm, whose layers have "norm" in the name."""
    return jax.tree.map_with_path(
        lambda path, x: jnp.zeros_like(x) if "norm" in jax.tree_util.keystr(path) else x, params
    )
