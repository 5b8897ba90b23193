"""Augmentation of whole batches: pure array code."""

from hairjax.augment.hair import Donors, Faces, donor_images, make_donors, paste_hair
from hairjax.augment.pipeline import Pipeline, augment, make_pipeline

__all__ = [
    "Donors",
    "Faces",
    "Pipeline",
    "augment",
    "donor_images",
    "make_donors",
    "make_pipeline",
    "paste_hair",
]
