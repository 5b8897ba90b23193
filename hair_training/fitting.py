"""Fine-tuning the network that hairjax runs, from ResNet-18's ImageNet weights."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float
from tqdm import trange

from hair_training.distortions import distort
from hair_training.faces import LabelledFaces
from hair_training.labels import SHADOW
from hairjax.annotate.hair.model import Variables, variable_shapes
from hairjax.annotate.hair.network import ATTRIBUTES, HairNetwork
from hairjax.errors import HairjaxError

_PRETRAINED_RATE, _NEW_RATE = 8e-4, 3e-3
_WARM_UP = 0.05
_MASK_WEIGHT = 15.0  # Few pixels are hair, so the mean over all of them is small.
# Training draws facial hair more often than it occurs, and the rule reads doubt about everything
# as FH. These additions to the logits, chosen on the validation people, make up for both.
_LOGIT_SHIFTS = np.array([1.2, 1.2, 0.85, 0], np.float32)

_RESNET_LAYERS = {"stem": "resnet.embedder.embedder"} | {
    f"stage{stage}_{ours}": f"resnet.encoder.stages.{stage}.layers.0.{theirs}"
    for stage in range(3)
    for ours, theirs in {"first": "layer.0", "second": "layer.1", "shortcut": "shortcut"}.items()
}
_RESNET_TENSORS = {
    "kernel": "convolution.weight",
    "scale": "normalization.weight",
    "bias": "normalization.bias",
    "mean": "normalization.running_mean",
    "var": "normalization.running_var",
}


def initial_variables(resnet: Path) -> Variables:
    """Layers from microsoft/resnet-18's `model.safetensors`, and random ones for the heads."""
    random = np.random.default_rng(0)

    def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
        _, layer, tensor = name.split("/")
        if source := _RESNET_LAYERS.get(layer.removesuffix("_norm")):
            value = tensors[f"{source}.{_RESNET_TENSORS[tensor]}"]
            return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
        if tensor == "kernel":
            return random.normal(0, 0.5 * np.prod(shape[:-1]) ** -0.5, shape)
        return np.full(shape, -3.0 if layer == "mask" else tensor in ("scale", "var"))

    shapes = variable_shapes()
    try:
        tensors = safetensors.numpy.load_file(resnet)
        flat = {name: initial(name, shape).astype(np.float32) for name, shape in shapes.items()}
    except (OSError, safetensors.SafetensorError, KeyError):
        flat = {}
    if {name: value.shape for name, value in flat.items()} != shapes:
        raise HairjaxError(
            f"{resnet} is not a ResNet-18 checkpoint: give model.safetensors of microsoft/resnet-18"
        )
    return unflatten_dict(flat, sep="/")


def _known_cross_entropy(logits: Array, targets: Array) -> Float[Array, ""]:
    """The mean binary cross-entropy, to which NaN targets add nothing."""
    losses = optax.sigmoid_binary_cross_entropy(logits, jnp.nan_to_num(targets))
    return jnp.where(jnp.isnan(targets), 0, losses).mean()


def _optimizer(steps: int) -> optax.GradientTransformation:
    """Adam, with a rate that rises briefly and then falls to zero. New layers learn faster."""

    def adam(peak: float) -> optax.GradientTransformation:
        corners = np.array([[0, _WARM_UP * steps, steps], [0, peak, 0]])
        return optax.adam(lambda step: jnp.interp(step + 0.5, *corners), b2=0.99)

    def kinds(parameters: Variables) -> dict[str, str]:
        return {
            layer: "pretrained" if layer.removesuffix("_norm") in _RESNET_LAYERS else "new"
            for layer in parameters
        }

    adams = {"pretrained": adam(_PRETRAINED_RATE), "new": adam(_NEW_RATE)}
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition(adams, kinds))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=(1, 2))
def _step(
    steps: int, variables: Variables, moments: Any, faces: LabelledFaces, step: int
) -> tuple[Variables, Any, Float[Array, ""]]:
    keys = jax.random.split(jax.random.fold_in(jax.random.key(0), step), len(faces.images))
    masks = jnp.where(faces.has_mask[:, None, None], faces.masks, jnp.nan)
    images, masks = jax.vmap(distort)(keys, jnp.asarray(faces.images), masks)
    # Smoothing keeps the network from learning the labels' own mistakes by heart.
    targets = 0.02 + 0.96 * jnp.asarray(faces.targets[:, : len(ATTRIBUTES)])

    def loss(parameters: Variables) -> tuple[Array, Variables]:
        outputs: Any
        outputs, statistics = HairNetwork(train=True).apply(
            variables | {"params": parameters}, images, mutable="batch_stats"
        )
        attributes = len(ATTRIBUTES) * _known_cross_entropy(outputs.attribute_logits, targets)
        mask = _MASK_WEIGHT * _known_cross_entropy(outputs.mask_logits, masks)
        return attributes + mask, dict(statistics)

    (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(variables["params"])
    updates, moments = _optimizer(steps).update(gradients, moments)
    parameters = optax.apply_updates(variables["params"], updates)
    return statistics | {"params": parameters}, moments, value


def fit(variables: Variables, faces: LabelledFaces, steps: int, batch_size: int) -> Variables:
    """Train on distorted faces."""
    # Facial hair is rare, and stubble rarer.
    weights = faces.weights * (1 + faces.is_hairy + (faces.targets[:, SHADOW] > 0.5))
    random = np.random.default_rng(0)
    rows = random.choice(len(weights), (steps, batch_size), p=weights / weights.sum())
    moments = jax.jit(_optimizer(steps).init)(variables["params"])
    for step in (bar := trange(steps, desc="Training", mininterval=5)):
        variables, moments, loss = _step(steps, variables, moments, faces.select(rows[step]), step)
        if not np.isfinite(loss):
            raise FloatingPointError(f"the loss is {loss} at step {step}")
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
    variables["params"]["attributes"]["bias"] += _LOGIT_SHIFTS
    return jax.device_get(variables)
