"""The loss, and the one compiled function that advances the state."""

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
from hairjax.config import NO_CODE, Custom, Head, Optim
from hairjax.crops import CROP
from hairjax.errors import HairjaxError
from hairjax.models import heads
from hairjax.models.backbone import Architecture, Backbone, initial_variables, random_variables
from hairjax.training.optimizer import (
    Hyperparameters,
    learning_rate,
    make_hyperparameters,
    make_optimizer,
)
from hairjax.training.state import State

Metrics = dict[str, Float[Array, ""]]

_COUNTS = ("eligible", "augmented", "unannotated")


class View(NamedTuple):
    """Augmented images. `flags` are each image's (eligible, augmented, unannotated), to log."""

    images: UInt8[Array, "n 112 112 3"]
    flags: Bool[Array, "n 3"]


class Batch(NamedTuple):
    views: tuple[View, ...]
    labels: Int[Array, " n"]


class LossInputs(NamedTuple):
    """What `Custom.loss` is given: one device's share of the batch, with raw embeddings."""

    embeddings: Float[Array, "n d"]
    has_new_hair: Bool[Array, " n"]
    labels: Int[Array, " n"]
    kernel: Float[Array, "d classes"]
    step: Int[Array, ""]
    second_embeddings: Float[Array, "n d"] | None = None
    second_has_new_hair: Bool[Array, " n"] | None = None


@dataclasses.dataclass(frozen=True)
class Network:
    """What is compiled into the step. A `custom` backbone replaces that of `architecture`."""

    architecture: Architecture
    head: Head
    dropout: float
    dtype: Any
    custom: Custom = NO_CODE


def initial_state(
    seed: int, network: Network, classes: int, variables: dict[str, Any] | None = None
) -> State:
    """The state before the first step, on the host. `variables` replace a random backbone."""
    rng, width = np.random.RandomState(seed), network.architecture.embedding_size
    if (own := network.custom.backbone) is not None:
        variables = variables or jax.jit(random_variables, static_argnums=0)(
            own, jax.random.key(seed)
        )
        images = np.zeros((2, CROP, CROP, 3), np.uint8)
        output = jax.eval_shape(lambda: own.apply(variables, images, False))
        if np.ndim(output) != 2 or not variables.keys() <= {"params", "batch_stats"}:
            raise HairjaxError(
                "custom.backbone must return one array of shape (images, width), and keep no "
                "variables but params and batch_stats"
            )
        width = output.shape[1]
    variables = variables or initial_variables(network.architecture, rng)
    params = {"backbone": variables["params"], "kernel": heads.initial_kernel(rng, width, classes)}
    hyper = make_hyperparameters(Optim(), 1, jax.random.key(0))
    optimizer = jax.device_get(_start_optimizer(network.custom.optimizer, hyper, params))
    norm_stats = np.array(heads.INITIAL_NORM_STATS, np.float32)
    statistics = variables.get("batch_stats", {})
    return State._make((np.zeros((), np.int32), params, optimizer, statistics, norm_stats))


@functools.partial(jax.jit, static_argnums=0)
def _start_optimizer(custom: Callable | None, hyper: Hyperparameters, params: Any) -> Any:
    return make_optimizer(hyper, custom).init(params)


@functools.cache
def compiled_step(
    network: Network,
) -> Callable[[State, Hyperparameters, Batch], tuple[State, Metrics]]:
    """The step over all devices. Runs of one process that share a network share it."""
    return devices.map_step(functools.partial(train_step, network))


def train_step(
    network: Network, state: State, hyper: Hyperparameters, batch: Batch
) -> tuple[State, Metrics]:
    """One device's part of a step."""
    gradient = jax.grad(loss, has_aux=True)
    grads, (metrics, state) = gradient(state.params, network, state, hyper.key, batch)
    grads, metrics = jax.lax.pmean((grads, metrics), devices.AXIS)
    optimizer = make_optimizer(hyper, network.custom.optimizer)
    updates, moved = optimizer.update(grads, state.optimizer, state.params)
    counts = jax.lax.psum(batch.views[0].flags.sum(axis=0), devices.AXIS)
    logged = {"norm": state.norm_stats[0], "learning_rate": learning_rate(hyper, state.step)}
    params: Any = optax.apply_updates(state.params, updates)
    state = state._replace(step=state.step + 1, params=params, optimizer=moved)
    return state, metrics | logged | dict(zip(_COUNTS, counts, strict=True))


def loss(
    params: dict[str, Any], network: Network, state: State, key: Array, batch: Batch
) -> tuple[Float[Array, ""], tuple[Metrics, State]]:
    """The loss; then it and its terms by name, and the state with its running statistics moved."""
    variables = {"params": params["backbone"], "batch_stats": state.batch_stats}
    (embeddings, *second), batch_stats = _embed(network, variables, key, state.step, batch.views)
    running = heads.NormStats(*state.norm_stats)
    logits, running = heads.margin_logits(
        network.head, embeddings, params["kernel"], batch.labels, running, devices.AXIS
    )
    total = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()
    terms = {}
    if network.custom.loss:
        is_changed, *is_second_changed = (view.flags[:, 1] for view in batch.views)
        given = embeddings, is_changed, batch.labels, params["kernel"], state.step
        own = network.custom.loss(LossInputs(*given, *second, *is_second_changed))
        if not isinstance(own, dict) or "margin" in own or any(map(np.ndim, own.values())):
            raise HairjaxError('custom.loss must return a dict of scalars, with no key "margin"')
        terms = {f"loss_{name}": term for name, term in {"margin": total, **own}.items()}
        total = sum(terms.values())
    state = state._replace(batch_stats=batch_stats, norm_stats=jnp.stack(running))
    return total, ({"loss": total, **terms}, state)


def _embed(
    network: Network, variables: dict[str, Any], key: Array, step: Array, views: tuple[View, ...]
) -> tuple[list[Float[Array, "n d"]], dict[str, Any]]:
    """All views pass as one batch, so that BatchNorm cannot hide how they differ."""
    images = jnp.concatenate([view.images for view in views])
    keys = devices.image_keys(key, step, len(views[0].images))
    if (own := network.custom.backbone) is not None:
        embeddings, moved = own.apply(
            variables, images, True, rngs={"params": keys[0]}, mutable="batch_stats"
        )
        moved = jax.lax.pmean(moved, devices.AXIS)
    else:
        keep, shape = 1 - network.dropout, network.architecture.feature_shape
        # An image's views share their dropout, so that only the augmentation tells them apart.
        kept = jax.vmap(lambda key: jax.random.bernoulli(key, keep, shape))(keys)
        scale = jnp.concatenate([kept / keep] * len(views))
        backbone = Backbone(network.architecture, network.dtype, devices.AXIS)
        embeddings, moved = backbone.apply(variables, images, True, scale, mutable="batch_stats")
    return jnp.split(embeddings.astype(jnp.float32), len(views)), moved.get("batch_stats", {})
