"""The teacher: DINOv2 fine-tuned on the labelled faces."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hair_training import dinov2
from hair_training.batches import Tree, fit, known_cross_entropy, map_batches
from hair_training.faces import Faces
from hair_training.labels import NO_BEARD, TARGETS

GRID = 14  # The size of the student's feature map.


def run_teacher(
    teacher: Tree, images: Array
) -> tuple[Float[Array, "n targets"], Float[Array, "n tokens c"]]:
    """Logits and tokens. The head reads the class token and the lower half of the face."""
    tokens = dinov2.encode(teacher["backbone"], images)
    summary = jnp.hstack([tokens[:, 0], tokens[:, -(GRID**2) // 2 :].mean(axis=1)])
    return summary @ teacher["head"]["kernel"] + teacher["head"]["bias"], tokens


def _loss(
    teacher: Tree, state: None, images: Array, targets: Array, _: Array
) -> tuple[Array, None]:
    # Smoothing keeps the teacher from learning the labels' own mistakes by heart.
    return known_cross_entropy(run_teacher(teacher, images)[0], 0.02 + 0.96 * targets), state


def train_teacher(checkpoint: Path, faces: Faces, steps: int, batch_size: int) -> Tree:
    backbone = dinov2.read_dinov2(checkpoint, GRID)
    width = backbone["embedding"]["class"].shape[-1]
    kernel = np.zeros((2 * width, len(TARGETS)), np.float32)
    teacher = {"backbone": backbone, "head": jax.device_put({"kernel": kernel, "bias": kernel[0]})}
    # A face without hair labels teaches only sex.
    weights = faces.weights * np.where(np.isnan(faces.targets[:, NO_BEARD]), 0.2, 1)
    return fit(
        _loss,
        teacher,
        None,
        faces._replace(weights=weights),
        rates={"backbone": 3e-5, "head": 5e-4},
        decay=0.0,
        steps=steps,
        batch_size=batch_size,
        title="Teacher",
    )[0]


@jax.jit
def _mirrored_mean(teacher: Tree, images: Array) -> Array:
    logits, _ = run_teacher(teacher, jnp.concatenate([images, images[:, :, ::-1]]))
    return jax.nn.sigmoid(logits.reshape(2, len(images), -1).mean(axis=0))


def teacher_labels(
    teacher: Tree, images: UInt8[np.ndarray, "n 112 112 3"], batch_size: int
) -> Float[np.ndarray, "n targets"]:
    """Probabilities, from each face and its mirror image."""
    predict = functools.partial(_mirrored_mean, teacher)
    return map_batches(predict, images, size=batch_size, title="Teacher's labels")
