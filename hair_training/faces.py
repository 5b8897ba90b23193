"""The training faces, held in memory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8
from tqdm import tqdm

from hair_training.labels import HIDDEN, NO_BEARD, NO_MUSTACHE, SHADOW, TARGETS, read_labels
from hairjax.crops import CROP
from hairjax.data import Dataset
from hairjax.data.user_labels import MASK_SUFFIXES, find_files, read_mask
from hairjax.errors import HairjaxError


class LabelledFaces(NamedTuple):
    """A row per image. Unknown targets are NaN; `weights` say how often to draw each."""

    images: UInt8[np.ndarray, "n 112 112 3"]
    landmarks: Float[np.ndarray, "n 68 2"]
    targets: Float[np.ndarray, "n targets"]
    masks: Bool[np.ndarray, "n 112 112"]
    has_mask: Bool[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]

    @property
    def is_clean(self) -> Bool[np.ndarray, " n"]:
        return self.targets[:, [NO_BEARD, NO_MUSTACHE]].min(axis=1) >= 0.5

    @property
    def is_hairy(self) -> Bool[np.ndarray, " n"]:
        return self.targets[:, [NO_BEARD, NO_MUSTACHE]].min(axis=1) < 0.5

    @property
    def is_grown(self) -> Bool[np.ndarray, " n"]:
        """With more than stubble, so that the hair has an outline."""
        return self.is_hairy & ~(self.targets[:, SHADOW] > 0.5)

    @property
    def is_hidden(self) -> Bool[np.ndarray, " n"]:
        return self.targets[:, HIDDEN] > 0.5

    def select(self, rows: np.ndarray) -> "LabelledFaces":
        return LabelledFaces(*(array[rows] for array in self))

    def joined(self, other: "LabelledFaces") -> "LabelledFaces":
        return LabelledFaces(*map(np.concatenate, zip(self, other, strict=True)))


def read_faces(dataset: Dataset, labels: Path, mask_folder: Path | None = None) -> LabelledFaces:
    """Read a dataset with its labels, and the masks that a folder has for its aligned crops."""
    if not dataset.has_landmarks.all():
        raise HairjaxError(f"{dataset.source} lacks landmarks: run hairjax prepare on it")
    targets = read_labels(labels, dataset.manifest)[list(TARGETS)].to_numpy(np.float32)
    masks, has_mask = np.zeros((len(dataset), CROP, CROP), bool), np.zeros(len(dataset), bool)
    if mask_folder:
        for row, path in enumerate(find_files(mask_folder, dataset.manifest, MASK_SUFFIXES)):
            if path is None:
                continue
            if (mask := read_mask(path)).shape != (CROP, CROP):
                raise HairjaxError(f"{path} is not {CROP}×{CROP}: give masks of the aligned crops")
            masks[row], has_mask[row] = mask, True
    rows = np.arange(len(dataset))
    blocks = tqdm(np.split(rows, rows[256::256]), "Reading faces", disable=None)
    images = np.concatenate([dataset.images(block) for block in blocks])
    # Evens out people, so that the hundreds of photos of one president do not dominate.
    weights = dataset.manifest.groupby("subject")["path"].transform("size").to_numpy() ** -0.7
    weights *= np.where(np.isnan(targets[:, HIDDEN]), 0.2, 1)  # Those teach only sex.
    faces = LabelledFaces(images, dataset.landmarks(rows), targets, masks, has_mask, weights)
    if not (faces.is_clean.any() and faces.is_hairy.any()):
        raise HairjaxError(f"{labels} must label faces both with and without facial hair")
    return faces
