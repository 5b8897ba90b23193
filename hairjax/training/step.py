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
from hairjax.training.classifier import Sample, Split, margin_loss, sample_classes
from hairjax.training.optimizer import (
    Hyperparameters,
    is_elementwise,
    learning_rate,
    make_hyperparameters,
    make_optimizer,
)
from hairjax.training.state import AXES, State

Metrics = dict[str, Array]
"""Scalars, and `sums`: of each of `KINDS` of image, their number, norms and AdaFace margins."""

KINDS = ("augmented", "untouched", "spared")
"""Given new hair; not given any; and not given any though eligible, which is the like-for-like."""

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
    """What is compiled into the step. A `custom` backbone replaces that of `architecture`.

    Without a `split`, each device holds every class, and none is sampled.
    """

    architecture: Architecture
    head: Head
    dropout: float
    dtype: Any
    custom: Custom = NO_CODE
    split: Split | None = None

    def __post_init__(self) -> None:
        assert self.split or self.head.sample_rate == 1, "sampling needs a split, even into one"


def initial_state(
    seed: int, network: Network, classes: int, variables: dict[str, Any] | None = None
) -> State:
    """The state before the first step. `variables` replace a random backbone."""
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
    hyper = make_hyperparameters(Optim(), 1, jax.random.key(0))
    norm_stats = np.array(heads.INITIAL_NORM_STATS, np.float32)
    params, statistics = {"backbone": variables["params"]}, variables.get("batch_stats", {})
    state = State._make((np.zeros((), np.int32), params, None, statistics, norm_stats, None))
    if (split := network.split) is None:
        params["kernel"] = heads.initial_kernel(rng, width, classes)
        optimizer = _start_optimizer(network.custom.optimizer, hyper, params)
        return state._replace(optimizer=jax.device_get(optimizer))
    kept = devices.local_share(split.size * split.parts)
    kernel = heads.initial_kernel(rng, width, classes, kept)
    rows = np.pad(kernel.T, ((0, kept.stop - kept.start - kernel.shape[1]), (0, 0)))
    del kernel
    return _start_split(network)((state, hyper), devices.distribute(devices.split(rows)))


@functools.partial(jax.jit, static_argnums=0)
def _start_optimizer(custom: Callable | None, hyper: Hyperparameters, params: Any) -> Any:
    return make_optimizer(hyper, custom).init(params)


@functools.cache
def _start_split(network: Network) -> Callable:
    def on_device(shared: tuple[State, Hyperparameters], shard: Array) -> State:
        (state, hyper), split = shared, network.split
        optimizer = make_optimizer(hyper, network.custom.optimizer)
        assert split
        is_local = is_elementwise(optimizer, state.params["backbone"])
        params = state.params | {"kernel": shard if is_local else split.whole(shard)}
        state = state._replace(params=params, optimizer=optimizer.init(params))
        return state.parted() if is_local else state.parted(split.shard)

    return devices.map_batch(on_device, AXES)


@functools.cache
def compiled_step(
    network: Network,
) -> Callable[[State, Hyperparameters, Batch], tuple[State, Metrics]]:
    """The step over all devices. Runs of one process that share a network share it."""
    return devices.map_step(functools.partial(train_step, network), AXES)


def train_step(
    network: Network, state: State, hyper: Hyperparameters, batch: Batch
) -> tuple[State, Metrics]:
    """One device's part of a step."""
    optimizer = make_optimizer(hyper, network.custom.optimizer)
    gradient = jax.grad(loss, has_aux=True)
    if (split := network.split) is None:
        grads, (metrics, state) = gradient(state.params, network, state, hyper.key, batch)
        grads, metrics = jax.lax.pmean((grads, metrics), devices.AXIS)
        state = _updated(optimizer, state, grads)
    else:
        key = jax.random.fold_in(jax.random.fold_in(hyper.key, np.uint32(2**31)), state.step)
        sample = sample_classes(split, network.head.sample_rate, key, batch.labels)
        params = state.joined(sample.take).params
        grads, (metrics, state) = gradient(params, network, state, hyper.key, batch, sample)
        backbone, metrics = jax.lax.pmean((grads["backbone"], metrics), devices.AXIS)
        # The collectives have summed the gradients of all devices' losses.
        grads = {"backbone": backbone, "kernel": grads["kernel"] / split.parts}
        state = _updated_shards(optimizer, state, grads, split, sample)
    counts = jax.lax.psum(batch.views[0].flags.sum(axis=0), devices.AXIS)
    logged = {"norm": state.norm_stats[0], "learning_rate": learning_rate(hyper, state.step)}
    metrics["sums"] *= jax.lax.axis_size(devices.AXIS)
    metrics |= logged | dict(zip(_COUNTS, counts, strict=True))
    return state._replace(step=state.step + 1), metrics


def _updated(optimizer: optax.GradientTransformation, state: State, grads: Any) -> State:
    updates, moved = optimizer.update(grads, state.optimizer, state.params)
    params: Any = optax.apply_updates(state.params, updates)
    return state._replace(params=params, optimizer=moved)


def _updated_shards(
    optimizer: optax.GradientTransformation, state: State, grads: Any, split: Split, sample: Sample
) -> State:
    """Only the sampled classes move, and only they decay or lose momentum."""
    if is_elementwise(optimizer, grads["backbone"]):
        moved = _updated(optimizer, state.joined(sample.take), grads).parted()
    else:
        dense = sample.put(jnp.zeros_like(state.joined().params["kernel"]), grads["kernel"])
        moved = _updated(
            optimizer, state.joined(split.whole), grads | {"kernel": split.whole(dense)}
        )
        moved = moved.parted(lambda kernel: sample.take(split.shard(kernel)))
    return moved._replace(shards=jax.tree.map(sample.put, state.shards, moved.shards))


def loss(
    params: dict[str, Any],
    network: Network,
    state: State,
    key: Array,
    batch: Batch,
    sample: Sample | None = None,
) -> tuple[Float[Array, ""], tuple[Metrics, State]]:
    """The loss; then what is logged of it, and the state with its running statistics moved.

    With a `sample`, the kernel of `params` is the rows that it took.
    """
    variables = {"params": params["backbone"], "batch_stats": state.batch_stats}
    (embeddings, *second), batch_stats = _embed(network, variables, key, state.step, batch.views)
    head, kernel, running = network.head, params["kernel"], heads.NormStats(*state.norm_stats)
    if sample is None:
        logits, running = heads.margin_logits(
            head, embeddings, kernel, batch.labels, running, devices.AXIS
        )
        total = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()
    else:
        total, running = margin_loss(head, embeddings, kernel, sample, running)
    terms = {}
    if network.custom.loss:
        if sample and network.split:
            kernel = network.split.whole(sample.put(state.joined().params["kernel"], kernel))
        is_changed, *is_second_changed = (view.flags[:, 1] for view in batch.views)
        given = embeddings, is_changed, batch.labels, kernel, state.step
        own = network.custom.loss(LossInputs(*given, *second, *is_second_changed))
        if not isinstance(own, dict) or "margin" in own or any(map(np.ndim, own.values())):
            raise HairjaxError('custom.loss must return a dict of scalars, with no key "margin"')
        terms = {f"loss_{name}": term for name, term in {"margin": total, **own}.items()}
        total = sum(terms.values())
    state = state._replace(batch_stats=batch_stats, norm_stats=jnp.stack(running))
    sums = _sums_by_kind(head, embeddings, running, batch.views[0].flags)
    return total, ({"loss": total, **terms, "sums": sums}, state)


def _sums_by_kind(
    head: Head, embeddings: Float[Array, "n d"], stats: heads.NormStats, flags: Bool[Array, "n 3"]
) -> Float[Array, "kinds values"]:
    norms = jnp.linalg.norm(embeddings, axis=1)
    margins = [heads.margins(head, norms, stats)[1]] * (head.kind == "adaface")
    values = jnp.stack([jnp.ones_like(norms), norms, *margins])
    is_eligible, is_changed, _ = flags.T
    is_of_kind = jnp.stack([is_changed, ~is_changed, is_eligible & ~is_changed])
    return jnp.where(is_of_kind[:, None], values, 0).sum(axis=-1)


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
