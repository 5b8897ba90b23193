"""The learning-rate schedule, and the optimiser that follows it."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.extend
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from hairjax.config import Optim

_MIXING = re.compile("cum|sort|rev|fft|iota|random|rng|reduce_window|pad|.*callback")
"""Operations that keep an array's shape, and yet look beyond one element or at its place."""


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


def is_elementwise(optimizer: optax.GradientTransformation, backbone: Any) -> bool:
    """Whether it treats each weight of the classifier alone, and so can work on any of its rows.

    SGD and Adam do. Clipping by a norm, LAMB and Adafactor do not: run on each device's shard they
    would give each a backbone of its own, silently. This reads their traced program to tell.
    """
    shape = 7919, 104_729  # Primes that no backbone has.
    params = {"backbone": backbone, "kernel": jax.ShapeDtypeStruct(shape, jnp.float32)}
    traced = jax.make_jaxpr(lambda p: optimizer.update(p, optimizer.init(p), p))(params)
    for equation in _equations(traced.jaxpr):
        given, made = ({v.aval.shape for v in side} for side in (equation.invars, equation.outvars))
        if any(shape[1] in each for each in given | made) and (
            made != {shape} or given - {(), (1, 1), shape} or _MIXING.match(equation.primitive.name)
        ):
            return False
    return True


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        inner = list(jax.extend.core.jaxprs_in_params(equation.params))
        yield from (e for each in inner for e in _equations(each)) if inner else [equation]


def _is_decayed(params: Any) -> Any:
    """All but BatchNorm, whose layers have "norm" in their names."""
    return jax.tree.map_with_path(lambda path, _: "norm" not in str(path).lower(), params)
