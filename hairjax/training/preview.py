"""A picture of what the augmentation does, laid out like the paper's Figure 8."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hairjax import augment
from hairjax.annotate.sheets import write_sheet
from hairjax.config import Augment, Config
from hairjax.training.examples import Examples

COLUMNS = 8
_VIEWS = ("as trained", "second view")

_paste_hair = jax.jit(augment.paste_hair, static_argnums=(4, 5))
_augment = jax.jit(augment.augment, static_argnums=0)


def save_preview(
    path: Path, examples: Examples, config: Config, donors: augment.Donors | None
) -> None:
    """Rows: some faces, their donors, all with new hair, and as the network might see them."""
    shown = _preferred_positions(examples, config.views[-1])
    batch = examples.read(shown[np.linspace(0, len(shown) - 1, COLUMNS).astype(int)])
    keys = jax.random.split(jax.random.key(0), len(batch.labels))
    rows: list[tuple[str, Any]] = [("original", batch.faces.images)]
    if donors is not None:
        poses = None if donors.layers is None else batch.faces.landmarks
        rows.append(("donor", augment.donor_images(keys, donors, poses)))
    for view, eligible, name in zip(config.views, batch.eligible.T, _VIEWS, strict=False):
        faces = batch.faces
        if view.probability > 0:
            images = _paste_hair(keys, faces, eligible, donors, view.region, view.fill)
            faces = faces._replace(images=images)
            rows.append(("new hair", images))
        rest = dataclasses.replace(view, probability=0)
        pipeline, chances = augment.make_pipeline(rest, config.code.augment)
        rows.append((name, _augment(pipeline, chances, keys, faces, eligible, None).images))

    captions = [name for label, _ in rows for name in (label, *[""] * (COLUMNS - 1))]
    write_sheet(path, np.concatenate([images for _, images in rows]), captions, COLUMNS)


def _preferred_positions(examples: Examples, config: Augment) -> np.ndarray:
    """Faces that show the change best: eligible ones, and clean-shaven where hair is added."""
    eligible, manifest = examples.eligible[:, -1], examples.dataset.manifest
    if config.region != "own" and "hair" in manifest:
        clean_shaven = eligible & (manifest["hair"] == "CS").to_numpy(bool)
        eligible = clean_shaven if clean_shaven.sum() >= COLUMNS else eligible
    return np.flatnonzero(eligible) if eligible.any() else np.arange(len(eligible))
