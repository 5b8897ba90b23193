"""The learning-rate schedule, and the optimiser that follows it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from hairjax.config import Optim


class Hyperparameters(NamedTuple):
    """The step's arguments that a new run may change without compiling again."""

    key: Array
    steps: float
    warmup_steps: float
    learning_rate: float
    power: float
    momentum: float
    weight_decay: float


def make_hyperparameters(optim: Optim, steps: int, key: Array) -> Hyperparameters:
    warmup_steps = round(steps * optim.warmup_epochs / optim.epochs)
    numbers = (optim.learning_rate, optim.power, optim.momentum, optim.weight_decay)
    return Hyperparameters(key, *map(float, (steps, warmup_steps, *numbers)))


def learning_rate(hyper: Hyperparameters, step: Int[Array, ""]) -> Float[Array, ""]:
    """Linear from 0, then polynomial down to 0. Optax's schedules take no traced lengths."""
    warming = step / jnp.maximum(hyper.warmup_steps, 1)
    remaining = (hyper.steps - step) / jnp.maximum(hyper.steps - hyper.warmup_steps, 1)
    return hyper.learning_rate * jnp.where(
        step < hyper.warmup_steps, warming, remaining**hyper.power
    )


def make_optimizer(hyper: Hyperparameters, custom: Callable | None) -> optax.GradientTransformation:
    schedule: Any = functools.partial(learning_rate, hyper)
    if custom:
        return custom(schedule)
    decay = optax.add_decayed_weights(hyper.weight_decay, _is_decayed)
    return optax.chain(decay, optax.sgd(schedule, hyper.momentum))


def _is_decayed(params: Any) -> Any:
    """All but BatchNorm, whose layers have "norm" in their names."""
    return jax.tree.map_with_path(lambda path, _: "norm" not in str(path).lower(), params)
