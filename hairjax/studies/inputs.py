"""Opening and checking a study's data once, on behalf of all its runs."""

import dataclasses
import functools
import logging
from pathlib import Path

from hairjax.config import Augment, Config, Data, Design
from hairjax.data import Dataset
from hairjax.data.designs import design_pool
from hairjax.errors import HairjaxError
from hairjax.studies.plan import Plan, PlannedRun
from hairjax.studies.store import TEST_SET, Slot
from hairjax.studies.task import Perform, Task
from hairjax.training import inputs
from hairjax.training.examples import find_eligible

logger = logging.getLogger(__name__)


def prepare_tasks(plan: Plan, workdir: Path, perform: Perform) -> list[Task]:
    """A task for each run. Designs and donors come from small manifests saved in `workdir`."""
    try:
        shared = _SharedData(plan, workdir)
        return [Task(Slot(workdir, r.name), *shared.locate(r), perform) for r in plan.runs.values()]
    except HairjaxError as error:
        if error.kind != "bad_dataset" or error.fields["field"] == "eval.path":
            raise
        # Training names its own flag, which a study of several datasets refuses.
        message = f"{error.fields['cause']} (--path OLD=NEW says where a study's data is)"
        raise HairjaxError(message, error.kind, **error.fields) from None


class _SharedData:
    """Each method reads its data once, however many runs ask for it."""

    def __init__(self, plan: Plan, workdir: Path) -> None:
        self._workdir = workdir
        self._test_set = inputs.open_test_set(plan.eval)
        self._source = functools.cache(_open_source)
        self._pool = functools.cache(self._open_pool)
        self._donors = functools.cache(self._open_donors)
        self._start = functools.lru_cache(1)(inputs.open_start)
        self._check = functools.cache(find_eligible)

    def locate(self, run: PlannedRun) -> tuple[PlannedRun, dict[str, str]]:
        """The run as it reads the saved manifests, and the fingerprints of all that it reads."""
        config, fingerprints = run.config, {}
        if self._test_set is not None:
            settings = f"flip={config.eval.flip} dprime_only={config.eval.dprime_only}"
            fingerprints[TEST_SET] = f"{self._test_set.fingerprint()} {settings}"
        elif run.checkpoint is not None:
            raise HairjaxError(f"there is no test set to audit {run.checkpoint} on: name one")
        else:
            config = config.override({"eval.path": None})
        if run.checkpoint is not None:
            return run, fingerprints

        data, design, donors = config.data, config.design, None
        if design.kind == "none":
            dataset = self._source(data)
            run = dataclasses.replace(run, images=len(dataset))
        else:  # All levels of both kinds have one pool.
            dataset, path = self._pool(
                data, dataclasses.replace(design, kind="within", clean_shaven=0)
            )
            config = dataclasses.replace(config, data=Data(path, data.split))
        for view in config.views:  # A lack of masks or of sex shows now, not days into the study.
            if view.probability and ("landmarks" in dataset.side_files or not view.needs_landmarks):
                self._check(dataset, Augment(1.0, view.region, view.fill, view.population))
        if any(view.needs_donors for view in config.views):
            any_use = {"probability": 1.0, "region": "donor", "fill": "donor", "population": "all"}
            donors, path = self._donors(data, dataclasses.replace(config.augment, **any_use))  # type: ignore[arg-type]
            config = config.override({"augment.donor_path": path})
        start = self._start(Config(model=config.model, custom=config.custom))
        read = {k: v for k, v in inputs.fingerprints(dataset, donors, start).items() if v}
        return dataclasses.replace(run, config=config), fingerprints | read

    def _open_pool(self, data: Data, design: Design) -> tuple[Dataset, str]:
        return self._save("pool", design_pool(self._source(data), design))

    def _open_donors(self, data: Data, hair: Augment) -> tuple[Dataset, str]:
        pool = inputs.open_donors(
            Config(data=data, augment=hair), self._source(data), self._test_set
        )
        assert pool is not None
        return self._save("donors", pool)

    def _save(self, kind: str, dataset: Dataset) -> tuple[Dataset, str]:
        digest = dataset.fingerprint(inputs.HASHED_IMAGES)
        path = self._workdir / "inputs" / f"{kind}-{digest[:10]}.parquet"
        dataset.save_manifest(path)
        return dataset, str(path)


def _open_source(data: Data) -> Dataset:
    logger.info(f"Reading {data.path}")
    return inputs.open_source(data)
