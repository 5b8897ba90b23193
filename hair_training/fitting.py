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
from numpy.random import Generator
from tqdm import trange

from hair_training.distortions import distort
from hair_training.faces import LabelledFaces
from hairjax.annotate.hair.model import Variables, variable_shapes
from hairjax.annotate.hair.network import ATTRIBUTES, HairNetwork
from hairjax.errors import HairjaxError

_MUON_RATE, _ADAM_RATE, _DECAY = 2.5e-3, 3e-3, 0.05
_FROZEN = ("stem", "stage0")  # They get no gradient, and must not decay either.
_WARM_UP = 0.03
_HARDNESS = 0.4, 1.4  # Bounds on the factor that a face's last loss puts on its chance.
_MASK_WEIGHT = 12.0  # Few pixels are hair, so the mean over all of them is small.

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


def _known_cross_entropy(logits: Array, targets: Array) -> Array:
    """Each element's binary cross-entropy, or 0 where its target is NaN."""
    losses = optax.sigmoid_binary_cross_entropy(logits, jnp.nan_to_num(targets))
    return jnp.where(jnp.isnan(targets), 0, losses)


def _optimizer(steps: int) -> optax.GradientTransformation:
    """Muon for the convolutions and Adam for the rest, at rates that rise briefly and then fall."""

    def rate(peak: float) -> optax.Schedule:
        corners = np.array([[0, _WARM_UP * steps, steps], [0, peak, 0]])
        return lambda step: jnp.interp(step + 0.5, *corners)

    def kind(path: tuple, value: Array) -> str:
        if path[0].key.startswith(_FROZEN):
            return "frozen"
        return "muon" if value.ndim == 4 else "adam"

    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    by_kind = {
        "frozen": optax.set_to_zero(),
        "adam": optax.adam(rate(_ADAM_RATE), b2=0.99),
        "muon": optax.contrib.muon(
            rate(_MUON_RATE),
            ns_steps=4,
            beta=0.9,
            weight_decay=_DECAY,
            consistent_rms=0.2,
            muon_weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: as_matrix, tree),
        ),
    }
    kinds = functools.partial(jax.tree.map_with_path, kind)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition(by_kind, kinds))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=(1, 2))
def _step(
    steps: int,
    variables: Variables,
    moments: Any,
    images: Float[Array, "n 112 112 3"],
    masks: Float[Array, "n 112 112"],
    targets: Float[Array, "n attributes"],
) -> tuple[Variables, Any, Float[Array, " n"]]:
    """One update. It also returns each face's loss on the attributes."""

    def loss(parameters: Variables) -> tuple[Array, tuple[Variables, Array]]:
        outputs: Any
        outputs, statistics = HairNetwork(train=True).apply(
            variables | {"params": parameters}, images, mutable="batch_stats"
        )
        # Smoothing keeps the network from learning the labels' own mistakes by heart.
        attributes = _known_cross_entropy(outputs.attribute_logits, 0.01 + 0.98 * targets)
        losses, mask = attributes.sum(axis=1), _known_cross_entropy(outputs.mask_logits, masks)
        return losses.mean() + _MASK_WEIGHT * mask.mean(), (dict(statistics), losses)

    parameters = variables["params"]
    gradients, (statistics, losses) = jax.grad(loss, has_aux=True)(parameters)
    updates, moments = _optimizer(steps).update(gradients, moments, parameters)
    return statistics | {"params": optax.apply_updates(parameters, updates)}, moments, losses


def _distorted(random: Generator, faces: LabelledFaces) -> tuple[np.ndarray, ...]:
    """A batch's images, masks and targets."""
    masks = np.where(faces.has_mask[:, None, None], faces.masks, np.float32(np.nan))
    pairs = map(functools.partial(distort, random), faces.images, masks)
    return *map(np.stack, zip(*pairs, strict=True)), faces.targets[:, : len(ATTRIBUTES)]


def fit(variables: Variables, faces: LabelledFaces, steps: int, batch_size: int) -> Variables:
    """Train on distorted faces, drawing more often those that were hard the last time."""
    weights = faces.weights * (1 + 0.5 * faces.is_hairy + faces.is_hidden)
    random = np.random.default_rng(0)
    hardness = np.ones(len(weights))
    moments = jax.jit(_optimizer(steps).init)(variables["params"])
    for step in (bar := trange(steps, desc="Training", mininterval=5)):
        chances = weights * hardness
        rows = random.choice(len(chances), batch_size, p=chances / chances.sum())
        batch = _distorted(random, faces.select(rows))
        variables, moments, losses = _step(steps, variables, moments, *batch)
        # Capped, or the faces with wrong labels would take over.
        hardness[rows] = np.clip(losses, *_HARDNESS)
        if not np.isfinite(loss := np.mean(losses)):
            raise FloatingPointError(f"the loss is {loss} at step {step}")
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
    return jax.device_get(variables)
