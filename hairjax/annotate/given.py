"""The landmarks and masks that a user already has, which win over ours."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from hairjax.data import Dataset
from hairjax.data.user_labels import read_mask, read_pts


@dataclasses.dataclass(frozen=True)
class Given:
    """Files by position in `dataset`. They come before the dataset's own side files."""

    dataset: Dataset
    pts_files: Mapping[int, Path] = dataclasses.field(default_factory=dict)
    mask_files: Mapping[int, Path] = dataclasses.field(default_factory=dict)

    @property
    def has_all_landmarks(self) -> bool:
        lacking = np.flatnonzero(~self.dataset.has_landmarks)
        return all(position in self.pts_files for position in lacking)

    def landmarks(self, position: int) -> Float[np.ndarray, "68 2"] | None:
        """In pixels of the upright photo."""
        if position in self.pts_files:
            return read_pts(self.pts_files[position])
        has_them = self.dataset.has_landmarks[position]
        return self.dataset.landmarks([position])[0] if has_them else None

    def mask(self, position: int) -> Bool[np.ndarray, "h w"] | None:
        """Of the whole upright photo, at any size."""
        if position in self.mask_files:
            return read_mask(self.mask_files[position])
        has_it = not np.isnan(self.dataset.hair_area[position])
        return self.dataset.masks([position])[0] if has_it else None
