"""Distilling the teacher and the masks into the network that hairjax runs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import unflatten_dict
from jaxtyping import Array

from hair_training.batches import Tree, fit, known_cross_entropy
from hair_training.faces import Faces
from hair_training.teacher import run_teacher
from hairjax.annotate.hair.model import Variables, variable_shapes
from hairjax.annotate.hair.network import ATTRIBUTES, HairNetwork
from hairjax.devices import trunk_dtype

_MASK_WEIGHT = 10.0  # Few pixels are hair, so the mean over all of them is small.


def _mismatch(predicted: Array, tokens: Array) -> Array:
    """Cosine distance to what sets each face's tokens apart from the batch's."""
    return optax.cosine_distance(predicted, tokens - tokens.mean(axis=0), epsilon=1e-6).mean()


def _loss(
    parameters: Tree, state: Tree, images: Array, targets: Array, masks: Array
) -> tuple[Array, Tree]:
    network = HairNetwork(train=True, dtype=trunk_dtype("auto"))
    variables = {"params": parameters["network"], "batch_stats": state["batch_stats"]}
    outputs: Any
    outputs, updated = network.apply(variables, images, mutable="batch_stats")
    logits, tokens = run_teacher(state["teacher"], images)
    # The teacher sees the distorted face, so it knows when a goatee has left the crop.
    seen = jax.nn.sigmoid(logits)
    targets = jnp.where(jnp.isnan(targets), seen, (targets + seen) / 2)[:, : len(ATTRIBUTES)]
    patches = outputs.features.reshape(len(images), -1, outputs.features.shape[-1])
    loss = (
        len(ATTRIBUTES) * known_cross_entropy(outputs.attribute_logits, targets)
        + _MASK_WEIGHT * known_cross_entropy(outputs.mask_logits, masks)
        + _mismatch(outputs.pooled @ parameters["to_teacher"]["pooled"], tokens[:, 0])
        + _mismatch(patches @ parameters["to_teacher"]["patches"], tokens[:, 1:])
    )
    return loss, state | updated


def train_student(teacher: Tree, faces: Faces, steps: int, batch_size: int) -> Variables:
    """Train from scratch. The teacher's arrays are used up."""
    random = np.random.default_rng(0)

    # In NumPy, because Flax's initialisers are slow to compile for a GPU.
    def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 1:
            return np.full(shape, name.endswith(("scale", "var")), np.float32)
        return random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)

    flat = {name: initial(name, shape) for name, shape in variable_shapes().items()}
    variables = unflatten_dict(flat, sep="/")
    width = teacher["backbone"]["embedding"]["class"].shape[-1]
    to_teacher = {"pooled": initial("", (256, width)), "patches": initial("", (64, width))}
    parameters, state = fit(
        _loss,
        jax.device_put({"network": variables["params"], "to_teacher": to_teacher}),
        jax.device_put({"batch_stats": variables["batch_stats"], "teacher": teacher}),
        faces,
        rates={"network": 4e-3, "to_teacher": 4e-3},
        decay=0.05,
        steps=steps,
        batch_size=batch_size,
        title="Student",
    )
    return jax.device_get({"params": parameters["network"], "batch_stats": state["batch_stats"]})
