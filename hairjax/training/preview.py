"""A picture of what the augmentation does, laid out like the paper's Figure 8."""

import dataclasses
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import UInt8

from hairjax import augment, files
from hairjax.config import Augment
from hairjax.training.examples import Examples

COLUMNS = 8
GAP = 4
LABEL_WIDTH = 104

_paste_hair = jax.jit(augment.paste_hair, static_argnums=(4, 5))
_augment = jax.jit(augment.augment, static_argnums=0)


def save_preview(
    path: Path, examples: Examples, config: Augment, donors: augment.Donors | None
) -> None:
    """Rows: some faces, their donors, all with new hair, and as the network might see them."""
    batch = examples.read(_spread(_preferred_positions(examples, config)))
    keys = jax.random.split(jax.random.key(0), len(batch.labels))
    rows: dict[str, Any] = {"original": batch.faces.images}
    if config.probability > 0:
        if donors is not None:
            rows["donor"] = augment.donor_images(keys, donors)
        rows["new hair"] = _paste_hair(
            keys, batch.faces, batch.eligible, donors, config.region, config.fill
        )
    plan, probabilities = augment.make_plan(dataclasses.replace(config, probability=0))
    faces = augment.Faces(list(rows.values())[-1])
    rows["as trained"] = _augment(plan, probabilities, keys, faces, batch.eligible, None).images

    sheet = np.concatenate([_row(label, np.asarray(images)) for label, images in rows.items()])
    with files.atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())


def _preferred_positions(examples: Examples, config: Augment) -> np.ndarray:
    """Faces that show the change best: eligible ones, and clean-shaven where hair is added."""
    eligible, manifest = examples.eligible, examples.dataset.manifest
    if config.region != "own" and "hair" in manifest:
        clean_shaven = eligible & (manifest["hair"] == "CS").to_numpy(bool)
        eligible = clean_shaven if clean_shaven.sum() >= COLUMNS else eligible
    return np.flatnonzero(eligible) if eligible.any() else np.arange(len(eligible))


def _spread(positions: np.ndarray) -> np.ndarray:
    return positions[np.linspace(0, len(positions) - 1, COLUMNS).astype(int)]


def _row(label: str, images: UInt8[np.ndarray, "n size size 3"]) -> UInt8[np.ndarray, "h w 3"]:
    tiles = np.pad(images, [(0, 0), (GAP // 2, GAP // 2), (0, GAP), (0, 0)], constant_values=255)
    margin = np.full((tiles.shape[1], LABEL_WIDTH, 3), 255, np.uint8)
    origin = (8, len(margin) // 2 + 5)
    cv2.putText(margin, label, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (40, 40, 40), 1, cv2.LINE_AA)
    return np.concatenate([margin, *tiles], axis=1)
