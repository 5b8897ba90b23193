"""Opening and checking a study's data once, on behalf of all its runs."""

import dataclasses
import functools
import logging
from pathlib import Path

import numpy as np

from hairjax import augment
from hairjax.config import Augment, Config, Data, Design
from hairjax.data import Dataset
from hairjax.data.designs import design_pool
from hairjax.errors import HairjaxError
from hairjax.inference.loading import fingerprint, load_weights
from hairjax.studies.plan import Plan, Run
from hairjax.studies.store import TEST_SET, Slot
from hairjax.training import examples
from hairjax.workflows import train_inputs
from hairjax.workflows.study.task import Task
from hairjax.workflows.train import HASHED_IMAGES

logger = logging.getLogger(__name__)


def prepare_tasks(plan: Plan, workdir: Path) -> list[Task]:
    """A task for each run. Designs and donors come from small manifests saved in `workdir`."""
    try:
        inputs = _Inputs(plan, workdir)
        return [inputs.task(run) for run in plan.runs.values()]
    except HairjaxError as error:
        flag, _, cause = str(error).partition(": ")
        if flag not in ("--data.path", "--augment.donor_path"):
            raise
        # Training names its own flag, which a study of several datasets refuses.
        raise HairjaxError(f"{cause} (--path OLD=NEW says where a study's data is)") from None


class _Inputs:
    """Each method reads its data once, however many runs ask for it."""

    def __init__(self, plan: Plan, workdir: Path) -> None:
        self._workdir = workdir
        self._test_set = train_inputs.open_test_set(plan.eval)
        self._test_fingerprint = {}
        if self._test_set is not None:
            settings = f"flip={plan.eval.flip} dprime_only={plan.eval.dprime_only}"
            self._test_fingerprint[TEST_SET] = f"{self._test_set.fingerprint()} {settings}"
        self._source = functools.cache(_open_source)
        self._training_set = functools.cache(self._open_training_set)
        self._donors = functools.cache(self._open_donors)
        self._start = functools.cache(lambda *model: fingerprint(load_weights(*model).variables))
        self._check = functools.cache(_check_augmentation)

    def task(self, run: Run) -> Task:
        config, inputs = run.config, dict(self._test_fingerprint)
        if self._test_set is None:
            config = config.override({"eval.path": None})
        if run.checkpoint is not None:
            if self._test_set is None:
                raise HairjaxError(f"there is no test set to audit {run.checkpoint} on: name one")
            return Task(
                Slot(self._workdir, run.name), dataclasses.replace(run, config=config), inputs
            )

        hair, design = config.augment, config.design
        sizes = design if design.kind == "none" else _one_level(design)
        data, dataset, inputs["training set"] = self._training_set(config.data, sizes)
        if hair.probability:
            self._check(dataset, Augment(1.0, hair.region, hair.fill, hair.population))
        if hair.probability and augment.needs_donors(hair.region, hair.fill):
            any_use = dataclasses.replace(
                hair, probability=1.0, region="donor", fill="donor", population="all"
            )
            path, inputs["donor pool"] = self._donors(Config(data=config.data, augment=any_use))
            config = config.override({"augment.donor_path": path})
        if config.model.init:
            inputs["starting model"] = self._start(config.model.init, config.model.init_color)
        images = len(dataset) if design.kind == "none" else run.images
        run = dataclasses.replace(run, config=dataclasses.replace(config, data=data), images=images)
        return Task(Slot(self._workdir, run.name), run, inputs)

    def _open_training_set(self, data: Data, design: Design) -> tuple[Data, Dataset, str]:
        dataset = self._source(data)
        if design.kind == "none":
            return data, dataset, dataset.fingerprint(HASHED_IMAGES)
        pool = design_pool(dataset, design)
        path, digest = self._save("pool", pool)
        return Data(path, data.split), pool, digest

    def _open_donors(self, config: Config) -> tuple[str, str]:
        pool = train_inputs.open_donors(config, self._source(config.data), self._test_set)
        assert pool is not None
        return self._save("donors", pool)

    def _save(self, kind: str, dataset: Dataset) -> tuple[str, str]:
        digest = dataset.fingerprint(HASHED_IMAGES)
        path = self._workdir / "inputs" / f"{kind}-{digest[:10]}.parquet"
        dataset.save_manifest(path)
        return str(path), digest


def _open_source(data: Data) -> Dataset:
    logger.info(f"Reading {data.path}")
    return train_inputs.open_source(data)


def _one_level(design: Design) -> Design:
    """A design that stands for all those with the same pool."""
    return dataclasses.replace(design, kind="within", clean_shaven=0)


def _check_augmentation(dataset: Dataset, hair: Augment) -> None:
    """Find a lack of masks or of sex now, not days into the study."""
    if "landmarks" not in dataset.side_files and augment.needs_landmarks(hair.region, hair.fill):
        return  # Training computes them.
    level = examples.logger.level
    examples.logger.setLevel(logging.WARNING)  # Each run reports its own counts.
    try:
        examples.make_examples(dataset, np.zeros(len(dataset), np.int32), hair)
    finally:
        examples.logger.setLevel(level)
