"""Landmarks for a training set that came without them, computed once and kept."""

import dataclasses
import logging
import shutil
from pathlib import Path

import filelock
import numpy as np

from hairjax.annotate.faces import FaceFinder
from hairjax.annotate.given import Given
from hairjax.annotate.parts import read_parts, work_in_parts, write_rows
from hairjax.data import Dataset
from hairjax.data.side_files import KINDS, SideFile
from hairjax.files import cache_folder

logger = logging.getLogger(__name__)

_VERSION = 1  # Raise it when the points that an image gets change.


def ensure_landmarks(dataset: Dataset) -> Dataset:
    """The dataset as it is if any image has landmarks, else with ours.

    They are kept by a hash of every image, so call this before drawing subsets of one dataset.
    """
    if dataset.has_landmarks.any():
        return dataset
    images = dataclasses.replace(dataset, manifest=dataset.manifest[["path"]], side_files={})
    folder = cache_folder().absolute() / f"landmarks-{_VERSION}" / images.fingerprint()
    path = folder / "landmarks.npy"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"):  # Runs that start together wait for the first.
        if not path.exists():
            logger.info(f"{dataset.source} has no landmarks: finding them once, for {path}")
            _compute(images, path)
    landmarks = SideFile("landmarks", path, np.arange(len(dataset)), len(dataset))
    return dataclasses.replace(dataset, side_files={**dataset.side_files, "landmarks": landmarks})


def _compute(dataset: Dataset, path: Path) -> None:
    find_face, work = FaceFinder(Given(dataset), aligned=True), path.with_name("parts")

    def points(position: int) -> np.ndarray:
        found = find_face(position).landmarks
        return np.full(KINDS["landmarks"][0], np.nan) if found is None else found

    work_in_parts(
        work,
        len(dataset),
        points,
        lambda found: {"landmarks": np.array(found, np.float32)},
        "Finding landmarks",
    )
    write_rows(path, len(dataset), read_parts(work, "landmarks"))
    shutil.rmtree(work)
