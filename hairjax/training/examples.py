"""A dataset as training sees it: class numbers, who may be augmented, and the donors."""

import dataclasses
import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax import augment
from hairjax.config import Augment, Config
from hairjax.data import Dataset
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

PREPARE_ADVICE = "`hairjax prepare SOURCE --aligned` adds landmarks, masks and sex"


class HostBatch(NamedTuple):
    """Decoded faces, and for each view which can get new hair.

    `unannotated` ones are of its population, but lack a mask or landmarks.
    """

    faces: augment.Faces
    labels: Int[Any, " n"]
    eligible: Bool[Any, "n views"]
    unannotated: Bool[Any, "n views"]


@dataclasses.dataclass(frozen=True)
class Examples:
    dataset: Dataset
    labels: Int[np.ndarray, " images"]
    eligible: Bool[np.ndarray, "images views"]
    unannotated: Bool[np.ndarray, "images views"]
    reads_landmarks: bool
    reads_masks: bool

    def read(self, positions: Int[np.ndarray, " n"]) -> HostBatch:
        parts = (
            self.dataset.images(positions),
            self.dataset.landmarks(positions) if self.reads_landmarks else None,
            self.dataset.masks(positions) if self.reads_masks else None,
        )
        rows = (array[positions] for array in (self.labels, self.eligible, self.unannotated))
        return HostBatch(augment.Faces._make(parts), *rows)


def number_subjects(dataset: Dataset) -> tuple[Int[np.ndarray, " images"], pd.Index]:
    """Each image's class, and each class's subject."""
    labels, subjects = pd.factorize(dataset.manifest["subject"], sort=True)
    if len(subjects) < 2:
        raise HairjaxError(f"{dataset.source} has one subject: training needs at least two")
    return labels.astype(np.int32), subjects


def make_examples(dataset: Dataset, labels: Int[np.ndarray, " images"], config: Config) -> Examples:
    views, has_own = config.views, bool(config.code.augment)
    eligible, unannotated = np.stack([find_eligible(dataset, view) for view in views], axis=-1)
    for view, changed, passed in zip(views, eligible.sum(0), unannotated.sum(0), strict=True):
        if view.probability:
            logger.info(
                f"Hair augmentation: {view.fill} fill on the {view.region} region, p = "
                f"{view.probability:g}, for {changed:,} images; {passed:,} more lack landmarks or "
                "a mask, and pass unchanged"
            )
    landmarks = has_own or any(view.needs_landmarks for view in views)
    masks = has_own or any(view.needs_masks for view in views)
    return Examples(dataset, labels, eligible, unannotated, landmarks, masks)


def find_eligible(dataset: Dataset, config: Augment) -> Bool[np.ndarray, "2 images"]:
    """The images that can get new hair, and the unannotated ones. Refused if none can."""
    nobody = np.zeros(len(dataset), bool)
    if config.probability == 0:
        return np.stack([nobody, nobody])
    population = ~nobody
    if config.population == "male":
        has_sex = "sex" in dataset.manifest
        population = (dataset.manifest["sex"] == "M").to_numpy(bool) if has_sex else nobody
        if not population.any():
            raise HairjaxError(
                f"augment.population is male, but {dataset.source} has no image of sex M: use "
                f"--augment.population all, or add a sex column ({PREPARE_ADVICE})"
            )
    needs = {}
    if config.needs_landmarks:
        needs["landmarks"] = dataset.has_landmarks
    if config.needs_masks:
        needs["a hair mask"] = dataset.hair_area > 0
    eligible = np.logical_and.reduce([population, *needs.values()])
    if not eligible.any():
        raise HairjaxError(
            f"augment.region {config.region} needs {' and '.join(needs)}, which no image to "
            f"augment in {dataset.source} has: {PREPARE_ADVICE}"
        )
    return np.stack([eligible, population & ~eligible])


def choose_donors(candidates: Dataset, config: Augment, test_subjects: pd.Series) -> Dataset:
    """The pool of donors. It is the same for every `seed`, as the paper's one pool is."""
    area = np.nan_to_num(candidates.hair_area) * candidates.has_landmarks
    if not area.any():
        raise HairjaxError(
            f"donors need hair masks and landmarks, which no image in {candidates.source} has: "
            f"set augment.donor_path to a dataset with both ({PREPARE_ADVICE})"
        )
    area = area * ~candidates.manifest["subject"].isin(test_subjects).to_numpy(bool)
    if not area.any():
        raise HairjaxError(
            f"every possible donor in {candidates.source} is a test subject: set "
            "augment.donor_path to a dataset of other people"
        )
    positions = np.flatnonzero(area > config.donor_min_area)
    if not len(positions):
        raise HairjaxError(
            f"no mask in {candidates.source} covers over {config.donor_min_area:.0%} of its crop "
            f"(the largest covers {area.max():.1%}): lower augment.donor_min_area"
        )
    # Unlike Generator's, RandomState's stream is the same in every release of NumPy.
    drawn = np.random.RandomState(config.donor_seed).permutation(positions)[: config.donor_count]
    return candidates.select(np.sort(drawn))


def read_donors(pool: Dataset, blended: bool = False) -> augment.Donors:
    everyone = np.arange(len(pool))
    return augment.make_donors(
        pool.images(everyone), pool.landmarks(everyone), pool.masks(everyone), blended
    )
