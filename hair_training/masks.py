"""Masks from image-level labels.

A linear probe learns hair from the DINOv2 patches that the seeds settle, and judges the others.
Each face's own colours then move the edges from the patch grid onto the hair.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Bool, Float

from hair_training import dinov2
from hair_training.batches import with_progress
from hair_training.faces import LabelledFaces
from hair_training.filters import blur
from hair_training.labels import CHEEKS, NO_BEARD, NO_MUSTACHE
from hair_training.seeds import jaw_line, reach, seeds
from hairjax.crops import CROP, map_batches

GRID = 28
# The last layers describe the whole face, and would spread a goatee over the cheeks.
_DEPTHS = (6, 9)
_PROBE_FACES = 768
_HALF = CROP // 2
_FIRST_ROW = 11  # Of patches. No facial hair grows above it.
_TOP = _FIRST_ROW * _HALF // GRID


class Probe(NamedTuple):
    backbone: dinov2.Weights
    coefficients: Float[np.ndarray, " features+1"]


@jax.jit
def _patches(backbone: dinov2.Weights, images: Array) -> Float[Array, "n patches features"]:
    return dinov2.encode(backbone, images, _DEPTHS, _FIRST_ROW)[:, 1:].astype(jnp.float16)


def _seeds_of(faces: LabelledFaces, rows: np.ndarray) -> Bool[np.ndarray, "2 n 112 112"]:
    found = [
        seeds(points, t[NO_BEARD] < 0.5, t[NO_MUSTACHE] < 0.5, t[CHEEKS] > 0.5)
        for points, t in zip(faces.landmarks[rows], faces.targets[rows], strict=True)
    ]
    return np.stack(found, axis=1)


def _per_patch(regions: np.ndarray) -> Float[np.ndarray, "n patches"]:
    side = CROP // GRID
    shares = regions.reshape(-1, GRID, side, GRID, side).mean((2, 4))
    return shares[:, _FIRST_ROW:].reshape(len(regions), -1)


def fit_probe(checkpoint: Path, faces: LabelledFaces) -> Probe:
    """Fit the probe on labelled faces, three quarters of them with facial hair."""
    random = np.random.default_rng(0)
    hairy = random.permutation(np.flatnonzero(faces.is_grown))
    hairy = hairy[: _PROBE_FACES * 3 // 4]
    clean = random.permutation(np.flatnonzero(faces.is_clean))[: len(hairy) // 3 + 1]
    rows = np.concatenate([hairy, clean])
    sure, possible = _seeds_of(faces, rows)
    given = faces.has_mask[rows]
    sure[given] = possible[given] = faces.masks[rows][given]
    is_hair, is_bare = _per_patch(sure) >= 0.5, _per_patch(possible) == 0
    is_near = _per_patch(np.stack([reach(points) for points in faces.landmarks[rows]])) > 0
    is_used = is_hair | (is_bare & (is_near | (random.random(is_near.shape) < 0.3)))
    # Small mustaches and goatees would be outvoted by full beards.
    hair_weights = 18 / np.sqrt(np.maximum(is_hair.sum(axis=1, keepdims=True), 4))

    backbone = dinov2.read_dinov2(checkpoint, GRID)
    encode = functools.partial(_patches, backbone)
    features = map_batches(encode, faces.images[rows], size=1, mapper=with_progress("Probe"))
    weights = np.where(is_hair, hair_weights, 1)
    return Probe(backbone, _logistic(features[is_used], is_hair[is_used], weights[is_used]))


def _logistic(features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ridge logistic regression on standardised features: the intercept, then raw slopes."""

    @jax.jit
    @jax.value_and_grad
    def loss(coefficients: Array, x: Array, y: Array, w: Array) -> Array:
        slopes = coefficients[1:]
        logits = coefficients[0] + ((x - mean) * (slopes / deviation)).sum(axis=1)
        return jnp.average(jax.nn.softplus(logits) - y * logits, weights=w) + 0.01 * slopes @ slopes

    sample = features[:: len(features) // 20_000 + 1].astype(np.float32)
    mean, deviation = sample.mean(axis=0), sample.std(axis=0) + 1e-6
    data = jax.device_put((features, labels, weights))
    found = scipy.optimize.minimize(
        lambda point: [np.asarray(part, float) for part in loss(point, *data)],
        np.zeros(len(mean) + 1),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 60},
    ).x
    slopes = found[1:] / deviation
    return np.append(found[0] - mean @ slopes, slopes).astype(np.float32)


def refine(
    logits: Float[Array, "grid grid"],
    colours: Float[Array, "112 112 3"],
    possible: Bool[Array, "112 112"],
    is_face: Bool[Array, "112 112"],
) -> Bool[Array, "112 112"]:
    """Add to each pixel's logit how much more its Lab colour is like nearby hair than the rest."""

    def halved(x: Array) -> Array:
        x = jnp.atleast_3d(x).astype(jnp.float32)
        return jax.image.resize(x, (_HALF, _HALF, x.shape[-1]), "linear")[_TOP:].reshape(
            -1, x.shape[-1]
        )

    def kernel(x: Array) -> Array:
        return jnp.exp(-0.5 * jnp.square(x[:, None] - x).sum(axis=-1))

    contrast = colours[56:104, 28:84, 0].std() + 2
    near = kernel(jnp.indices((_HALF - _TOP, _HALF)).reshape(2, -1).T / 6)
    alike = near * kernel(halved(colours) * jnp.array([2, 5, 5]) / contrast)
    # Beyond the jaw lie collars and shadows, so hair there needs more evidence.
    refined = prior = halved(logits) - 1.5 * (1 - halved(is_face))
    for _ in range(2):
        hair = jax.nn.sigmoid(refined) * halved(possible)
        classes = jnp.hstack([hair, 1 - hair])
        density = (alike @ classes) / (near @ classes + 1e-3) + 0.01
        refined = prior + 1.5 * jnp.log(density[:, :1] / density[:, 1:])
    whole = jnp.pad(refined.reshape(-1, _HALF), [(_TOP, 0), (0, 0)], constant_values=-9)
    whole = jax.image.resize(whole[..., None], (CROP, CROP, 1), "linear")
    return (blur(whole, 1.0)[..., 0] > 0) & possible


@jax.jit
def _refine_all(coefficients: Array, patches: Array, *rest: Array) -> Array:
    logits = coefficients[0] + patches.astype(jnp.float32) @ coefficients[1:]
    logits = jnp.pad(
        logits.reshape(len(logits), -1, GRID), [(0, 0), (_FIRST_ROW, 0), (0, 0)], "edge"
    )
    return jax.vmap(refine)(logits, *rest)


def with_masks(probe: Probe, faces: LabelledFaces) -> LabelledFaces:
    """Give a mask to each clean or grown face that has none yet."""

    def find(rows: np.ndarray) -> Array:
        images = faces.images[rows]
        patches = _patches(probe.backbone, images)
        lab = cv2.cvtColor(np.vstack(images.astype(np.float32) / 255), cv2.COLOR_RGB2Lab)
        _, possible = _seeds_of(faces, rows)
        is_face = np.stack([jaw_line(points) for points in faces.landmarks[rows]])
        return _refine_all(
            probe.coefficients, patches, lab.reshape(images.shape), possible, is_face
        )

    masks = faces.masks.copy()
    if len(rows := np.flatnonzero(faces.is_grown & ~faces.has_mask)):
        masks[rows] = map_batches(find, rows, size=1, mapper=with_progress("Masks"))
    return faces._replace(masks=masks, has_mask=faces.has_mask | faces.is_grown | faces.is_clean)
