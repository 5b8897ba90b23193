"""A dataset as training sees it: class numbers, who may be augmented, and the donors."""

import dataclasses
import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax import augment
from hairjax.config import Augment
from hairjax.data import Dataset
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

PREPARE_ADVICE = "`hairjax prepare SOURCE --aligned` adds landmarks, masks and sex"


class HostBatch(NamedTuple):
    """Decoded faces. `unannotated` ones are of the population, but lack a mask or landmarks."""

    faces: augment.Faces
    labels: Int[Any, " n"]
    eligible: Bool[Any, " n"]
    unannotated: Bool[Any, " n"]


@dataclasses.dataclass(frozen=True)
class Examples:
    dataset: Dataset
    labels: Int[np.ndarray, " images"]
    eligible: Bool[np.ndarray, " images"]
    unannotated: Bool[np.ndarray, " images"]
    reads_landmarks: bool
    reads_masks: bool

    def read(self, positions: Int[np.ndarray, " n"]) -> HostBatch:
        parts = (
            self.dataset.images(positions),
            self.dataset.landmarks(positions) if self.reads_landmarks else None,
            self.dataset.masks(positions) if self.reads_masks else None,
        )
        return HostBatch(
            augment.Faces._make(parts),
            self.labels[positions],
            self.eligible[positions],
            self.unannotated[positions],
        )


def number_subjects(dataset: Dataset) -> tuple[Int[np.ndarray, " images"], pd.Index]:
    """Each image's class, and each class's subject."""
    labels, subjects = pd.factorize(dataset.manifest["subject"], sort=True)
    if len(subjects) < 2:
        raise HairjaxError(f"{dataset.source} has one subject: training needs at least two")
    return labels.astype(np.int32), subjects


def make_examples(
    dataset: Dataset, labels: Int[np.ndarray, " images"], config: Augment
) -> Examples:
    """Find which images the hair augmentation can change, refusing a run where it is none."""
    nobody = np.zeros(len(dataset), bool)
    if config.probability == 0:
        return Examples(dataset, labels, nobody, nobody, False, False)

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
    if augment.needs_landmarks(config.region, config.fill):
        needs["landmarks"] = dataset.has_landmarks
    if augment.needs_masks(config.region):
        needs["a hair mask"] = dataset.hair_area > 0
    eligible = np.logical_and.reduce([population, *needs.values()])
    if not eligible.any():
        raise HairjaxError(
            f"augment.region {config.region} needs {' and '.join(needs)}, which no image to "
            f"augment in {dataset.source} has: {PREPARE_ADVICE}"
        )
    unannotated = population & ~eligible
    logger.info(
        f"Hair augmentation: {config.fill} fill on the {config.region} region, p = "
        f"{config.probability:g}, for {eligible.sum():,} images; {unannotated.sum():,} more lack "
        f"{' or '.join(needs)} and pass unchanged"
    )
    return Examples(
        dataset, labels, eligible, unannotated, "landmarks" in needs, "a hair mask" in needs
    )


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
    logger.info(f"Donors: {len(drawn):,} faces from {candidates.source}")
    return candidates.select(np.sort(drawn))


def read_donors(pool: Dataset) -> augment.Donors:
    everyone = np.arange(len(pool))
    return augment.make_donors(
        pool.images(everyone), pool.landmarks(everyone), pool.masks(everyone)
    )
