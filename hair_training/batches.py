"""Running over faces in batches of one size, so that each function compiles once."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from tqdm import tqdm, trange

from hair_training.distortions import distort
from hair_training.faces import Faces
from hair_training.labels import SHADOW

Tree = Any
Loss = Callable[[Tree, Tree, Array, Array, Array], tuple[Array, Tree]]
"""(parameters, state, images, targets, masks) to (loss, new state)."""

_WARM_UP = 0.05
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


def map_batches(function: Callable, *arrays: np.ndarray, size: int, title: str) -> Tree:
    """Apply `function` to the rows of `arrays`, and join its results in host memory."""
    count = len(arrays[0])
    batches = np.resize(np.arange(count), (-(-count // size), size))
    results = [
        jax.device_get(function(*(array[rows] for array in arrays)))
        for rows in tqdm(batches, title, disable=None)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def known_cross_entropy(logits: Array, targets: Array) -> Float[Array, ""]:
    """The mean binary cross-entropy, to which NaN targets add nothing."""
    losses = optax.sigmoid_binary_cross_entropy(logits, jnp.nan_to_num(targets))
    return jnp.where(jnp.isnan(targets), 0, losses).mean()


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _step(loss: Loss, carried: Tree, rates: Tree, decay: float, batch: Tree, key: Array) -> Tree:
    parameters, moments, state = carried
    images, targets, masks, has_mask = batch
    masks = jnp.where(has_mask[:, None, None], masks, jnp.nan)
    images, masks = jax.vmap(distort)(jax.random.split(key, len(images)), images, masks)
    (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(
        parameters, state, images, targets, masks
    )
    updates, moments = _ADAM.update(gradients, moments)

    def descend(rate: Array, parameter: Array, update: Array) -> Array:
        return parameter - rate * (update + decay * (parameter.ndim > 1) * parameter)

    parameters = {
        name: jax.tree.map(functools.partial(descend, rate), parameters[name], updates[name])
        for name, rate in rates.items()
    }
    return (parameters, moments, state), value


@jax.jit
def _draw(arrays: Tree, rows: Array, step: int) -> tuple[Tree, Array]:
    return [array[rows] for array in arrays], jax.random.fold_in(jax.random.key(0), step)


def fit(
    loss: Loss,
    parameters: dict[str, Tree],
    state: Tree,
    faces: Faces,
    *,
    rates: dict[str, float],
    decay: float,
    steps: int,
    batch_size: int,
    title: str,
) -> tuple[dict[str, Tree], Tree]:
    """AdamW on distorted faces, with a peak learning rate for each group of parameters."""
    arrays = jax.device_put((faces.images, faces.targets, faces.masks, faces.has_mask))
    # Facial hair is rare, and stubble rarer.
    weights = faces.weights * (1 + faces.is_hairy + (faces.targets[:, SHADOW] > 0.5))
    rows = np.random.default_rng(0).choice(
        len(weights), (steps, batch_size), p=weights / weights.sum()
    )
    carried = parameters, jax.jit(_ADAM.init)(parameters), state
    for step in (bar := trange(steps, desc=title, mininterval=2)):
        progress = (step + 0.5) / steps
        scale = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        scaled = {name: rate * scale for name, rate in rates.items()}
        carried, value = _step(loss, carried, scaled, decay, *_draw(arrays, rows[step], step))
        if step % 100 == 0 or step == steps - 1:
            if not np.isfinite(value):
                raise FloatingPointError(f"{title}: the loss is {value} at step {step}")
            bar.set_postfix(loss=f"{value:.3f}", refresh=False)
    return carried[0], carried[2]
