"""Opening and checking a study's data once, on behalf of all its runs."""

import dataclasses
import functools
import hashlib
import logging
from pathlib import Path

from hairjax.audit import selection
from hairjax.audit.opening import check_test_set
from hairjax.config import Augment, Config, Data, Design, Eval
from hairjax.data import Dataset
from hairjax.data.designs import design_pool
from hairjax.errors import HairjaxError
from hairjax.runs import folder as runs
from hairjax.runs.seen import Seen, seen_by, seen_in
from hairjax.studies.plan import Plan, PlannedRun
from hairjax.studies.store import TEST_SET, Slot
from hairjax.studies.task import Perform, Task
from hairjax.training import final_audit, inputs, validation
from hairjax.training.donors import keep_barred, open_pool
from hairjax.training.examples import find_eligible

logger = logging.getLogger(__name__)


def prepare_tasks(plan: Plan, workdir: Path, perform: Perform) -> list[Task]:
    """A task for each run. Designs and donors come from small manifests saved in `workdir`."""
    try:
        shared = _SharedData(plan, workdir)
        located = [shared.locate(run) for run in plan.runs.values()]
        test_set, left_out = shared.settle_test_set(plan.eval)
        return [
            Task(Slot(workdir, run.name), run, test_set | read, perform, left_out)
            for run, read in located
        ]
    except HairjaxError as error:
        if error.kind != "bad_dataset" or error.fields["field"].startswith(("eval", "validation")):
            raise
        # Training names its own flag, which a study of several datasets refuses.
        message = f"{error.fields['cause']} (--path OLD=NEW says where a study's data is)"
        raise HairjaxError(message, error.kind, **error.fields) from None


class _SharedData:
    """Each method reads its data once, however many runs ask for it."""

    def __init__(self, plan: Plan, workdir: Path) -> None:
        self._workdir = workdir
        self._test_set = inputs.open_test_set(plan.eval)
        self._stored = {name: _stored_inputs(Slot(workdir, name)) for name in plan.runs}
        self._seen: dict[Dataset | str | None, None] = {}
        self._source = functools.cache(_open_source)
        self._pool = functools.cache(self._open_pool)
        self._donors = functools.cache(self._open_donors)
        self._start = functools.lru_cache(1)(inputs.open_start)
        self._check = functools.cache(find_eligible)
        self._check_fit = functools.cache(inputs.refuse_unfit)
        self._check_validation = functools.cache(lambda sets: validation.open_sets(sets, Seen()))

    def locate(self, run: PlannedRun) -> tuple[PlannedRun, dict[str, str]]:
        """The run as it reads the saved manifests, and the fingerprints of what it trains on."""
        config = run.config
        if run.checkpoint is not None:
            if self._test_set is None:
                raise HairjaxError(f"there is no test set to audit {run.checkpoint} on: name one")
            self._seen[run.checkpoint] = None
            return run, {}
        if self._test_set is None:
            config = config.override({"eval.path": None})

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
        if not runs.is_run(Slot(self._workdir, run.name).folder) and not self._stored[run.name]:
            self._check_fit(Config(run=config.run), dataset, donors)
            self._check_validation(config.validation)
        config = config.override({"run.assume_aligned": True})  # It need not look again.
        start = self._start(Config(model=config.model, custom=config.custom))
        self._seen |= dict.fromkeys([dataset, donors, config.model.init])
        read = inputs.fingerprints(config, dataset, donors, start, self._stored[run.name])
        return dataclasses.replace(run, config=config), {k: v for k, v in read.items() if v}

    def settle_test_set(self, config: Eval) -> tuple[dict[str, str], Seen]:
        """Its fingerprint, and its people whom any located run has seen.

        Runs are compared person by person, so every audit leaves those out.
        """
        if (rows := self._test_set) is None:
            return {}, Seen()
        seen, dataset = Seen(), rows.chosen
        for source in self._seen:
            seen |= seen_in(source) if isinstance(source, Dataset) else seen_by(source)
        options = final_audit.options(rows, config, seen)
        with inputs.flags_of("eval"):
            check_test_set(rows.whole, options)
            unseen = selection.without_trained(dataset, rows.whole, seen, options)
            keep = selection.without_copies(unseen, selection.copies_in(dataset, []), options).keep
        stored = {each[TEST_SET].split()[0] for each in self._stored.values() if TEST_SET in each}
        words = [next(filter(dataset.has_fingerprint, sorted(stored)), dataset.fingerprint())]
        words += [f"flip={config.flip}", f"dprime_only={config.dprime_only}"]
        words += ["all_men"] * config.all_men + sorted(config.insist)
        words += [hashlib.sha256(keep.tobytes()).hexdigest()] * (not keep.all())
        left_out = seen_in(dataset.select(~unseen.keep), with_pictures=False)
        return {TEST_SET: " ".join(words)}, left_out

    def _open_pool(self, data: Data, design: Design) -> tuple[Dataset, str]:
        return self._save("pool", design_pool(self._source(data), design))

    def _open_donors(self, data: Data, hair: Augment) -> tuple[Dataset, str]:
        used = {each["donor pool"] for each in self._stored.values() if each.get("donor pool")}
        tested = self._test_set.chosen if self._test_set else None
        config = Config(data=data, augment=hair)
        pool = open_pool(config, self._source(data), tested, self._workdir, used)
        assert pool is not None
        keep_barred(self._workdir, pool)
        return self._save("donors", pool.donors)

    def _save(self, kind: str, dataset: Dataset) -> tuple[Dataset, str]:
        digest = dataset.fingerprint(inputs.HASHED_IMAGES)
        path = self._workdir / "inputs" / f"{kind}-{digest[:10]}.parquet"
        dataset.save_manifest(path)
        return dataset, str(path)


def _stored_inputs(slot: Slot) -> dict[str, str]:
    """The fingerprints that a run has recorded so far."""
    if outcome := slot.outcome():
        return outcome.inputs
    return {k: v for k, v in runs.read_inputs(slot.folder).items() if v and k == "donor pool"}


def _open_source(data: Data) -> Dataset:
    logger.info(f"Reading {data.path}")
    return inputs.open_source(data)
