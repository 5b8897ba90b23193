"""Augmentation of whole batches: pure array code."""

from hairjax.augment.hair import (
    Donors,
    Faces,
    donor_images,
    make_donors,
    needs_donors,
    needs_landmarks,
    needs_masks,
    paste_hair,
)
from hairjax.augment.pipeline import Augmented, Plan, augment, make_plan

__all__ = [
    "Augmented",
    "Donors",
    "Faces",
    "Plan",
    "augment",
    "donor_images",
    "make_donors",
    "make_plan",
    "needs_donors",
    "needs_landmarks",
    "needs_masks",
    "paste_hair",
]
