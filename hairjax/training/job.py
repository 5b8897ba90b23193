"""One run: from its config to its checked inputs, and from there to its finished weights."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import logging
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import hairjax
from hairjax import augment, devices, hosts
from hairjax.annotate.cached_landmarks import ensure_landmarks
from hairjax.config import Config
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference.published.weights import Weights
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture
from hairjax.runs import folder as runs
from hairjax.runs import identity
from hairjax.runs.checkpoints import Checkpoints
from hairjax.runs.seen import Seen, read_seen, seen_by, seen_in, write_seen
from hairjax.training import inputs, loader, step
from hairjax.training.classifier import Split
from hairjax.training.donors import Pool, keep_barred, open_pool
from hairjax.training.examples import Examples, make_examples, number_subjects, read_donors
from hairjax.training.loop import Plan, fit
from hairjax.training.metrics import MetricsLog
from hairjax.training.optimizer import make_hyperparameters
from hairjax.training.preview import save_preview
from hairjax.training.report import write_report
from hairjax.training.state import restore
from hairjax.training.validation import ValidationSet, validate

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    """A run whose inputs are open. `labels` number its `subjects`, and `pool` has its donors."""

    config: Config
    workdir: Path
    dataset: Dataset
    labels: np.ndarray
    subjects: pd.Index
    pool: Pool | None
    test_set: inputs.Rows | None
    start: Weights | None

    @property
    def donors(self) -> Dataset | None:
        return None if self.pool is None else self.pool.donors

    @functools.cached_property
    def seen(self) -> Seen:
        """Whom and what the finished model will have seen."""
        if stored := self._stored_seen():
            return stored
        seen = seen_in(self.dataset) | seen_by(self.config.model.init)
        return seen if self.donors is None else seen | seen_in(self.donors)

    def store(self, record: runs.Record) -> None:
        """Start the run's folder, or write again what it has lost."""
        seen = self.seen
        if not runs.is_run(self.workdir):
            runs.create(self.workdir, record)
        keep_barred(self.workdir, self.pool)
        if not self._stored_seen():
            runs.write_subjects(self.workdir, self.subjects.array)
            write_seen(self.workdir, seen)

    def _stored_seen(self) -> Seen | None:
        if (self.workdir / runs.SEEN_NAMES).exists():
            with contextlib.suppress(HairjaxError):
                return read_seen(self.workdir)
        return None

    @property
    def order(self) -> loader.Order:
        return loader.Order(len(self.dataset), self.config.optim.batch_size, self.config.seed)

    @property
    def steps(self) -> int:
        return self.config.optim.steps or self.config.optim.epochs * self.order.steps_per_epoch

    @property
    def network(self) -> step.Network:
        model, custom = self.config.model, self.config.code
        described = Architecture(BLOCKS_BY_DEPTH[model.depth], model.widths, model.embedding_size)
        architecture = (self.start and self.start.architecture) or described
        dtype = devices.trunk_dtype(model.precision)
        head, parts = self.config.head, jax.device_count()
        split = Split(len(self.subjects), parts) if parts > 1 or head.sample_rate < 1 else None
        return step.Network(architecture, head, model.dropout, dtype, custom, split)

    def record(self) -> runs.Record:
        config, network, stored = self.config, self.network, runs.read_inputs(self.workdir)
        versions = {name: importlib.metadata.version(name) for name in ("jax", "flax", "grain")}
        sections = dataclasses.asdict(dataclasses.replace(config, custom=None))
        return runs.Record(
            recipe=identity.recipe(config),
            inputs=inputs.fingerprints(config, self.dataset, self.donors, self.start, stored),
            config=identity.as_json(sections | {"custom": config.custom}),
            architecture={} if network.custom.backbone else vars(network.architecture),
            steps=self.steps,
            images=len(self.dataset),
            is_synthetic=self.dataset.is_synthetic,
            versions={"hairjax": hairjax.__version__, **versions},
        )


def open_job(config: Config, workdir: Path, bars_test_subjects: bool = True) -> Job:
    devices.local_share(config.optim.batch_size)
    source = inputs.open_source(config.data)
    dataset = inputs.choose_training_set(config, source)
    test_set = inputs.open_test_set(config.eval)
    tested = test_set.chosen if test_set and bars_test_subjects else None
    used = runs.read_inputs(workdir).get("donor pool")
    pool = open_pool(config, source, tested, workdir, [used] if used else [])
    labels, subjects = number_subjects(dataset)
    start = inputs.open_start(config)
    return Job(config, workdir, dataset, labels, subjects, pool, test_set, start)


def read_examples(job: Job) -> tuple[Examples, augment.Donors | None]:
    """The last checks, which read images. Missing landmarks are found once, and kept."""
    dataset = job.dataset
    if not runs.is_run(job.workdir):
        if job.test_set is not None:
            loader.check_images(job.test_set.chosen, np.arange(len(job.test_set.chosen)))
        loader.check_images(dataset, job.order.used_positions(job.steps))
        inputs.refuse_unfit(job.config, dataset, job.donors)
    if any(v.needs_landmarks for v in job.config.views) and "landmarks" not in dataset.side_files:
        try:
            dataset = ensure_landmarks(dataset)
        except HairjaxError as error:
            raise HairjaxError(
                f"the hair augmentation needs landmarks, which {dataset.source} lacks and which "
                f"could not be computed: {error}"
            ) from None
    blended = any(view.fill == "blended" for view in job.config.views)
    donors = None if job.donors is None else read_donors(job.donors, blended)
    return make_examples(dataset, job.labels, job.config), donors


def run(
    job: Job, examples: Examples, donors: augment.Donors | None, sets: list[ValidationSet]
) -> bool:
    """Train from the latest checkpoint, and say whether the run reached its end."""
    config, network, order, workdir = job.config, job.network, job.order, job.workdir
    dropout_key, augment_key = jax.random.split(jax.random.key(config.seed))
    hyper = make_hyperparameters(config.optim, job.steps, dropout_key)
    variables = job.start.variables if job.start else None
    state = step.initial_state(config.seed, network, len(job.subjects), variables)
    if hosts.is_main() and not (workdir / runs.PREVIEW).exists():
        save_preview(workdir / runs.PREVIEW, examples, config, donors)
    if job.donors is not None:
        logger.info(f"Donors: {len(job.donors):,} faces from {job.donors.source}")
    own = network.custom.backbone
    trained = type(own).__name__ if own else f"{network.architecture.name} in {network.dtype}"
    kind = "synthetic images" if job.dataset.is_synthetic else "images"
    logger.info(
        f"Training {trained} on {devices.describe()}: {order.images:,} {kind} of "
        f"{len(job.subjects):,} people, {job.steps:,} steps"
    )

    with Checkpoints(workdir) as checkpoints:
        if checkpoints.step:
            logger.info(f"Resuming from step {checkpoints.step:,}.")
            state = restore(checkpoints, state, network.split)
        elif job.start:
            logger.info(f"Starting from {job.start.description}.")
        stop = min(job.steps, config.run.stop_after or job.steps)
        steps = range(checkpoints.step, max(stop, checkpoints.step))
        tenth = min(5000, -(-job.steps // 10))
        plan = Plan(
            steps,
            job.steps,
            config.run.checkpoint_every or tenth,
            config.validation.every or tenth,
            functools.partial(validate, sets, config, network) if sets else None,
            functools.partial(write_report, workdir),
        )
        decoded = loader.host_batches(examples, order, steps, config.run.workers)
        batches = loader.device_batches(decoded, steps, config, donors, augment_key)
        log = MetricsLog(workdir, steps, job.steps, order.steps_per_epoch, order.batch_size)
        with contextlib.closing(decoded), contextlib.closing(log):
            state = fit(network, hyper, state, batches, plan, checkpoints, log)

    if steps.stop < job.steps:
        logger.info(f"Stopped at step {steps.stop:,} of {job.steps:,}.")
        return False
    if hosts.is_main():
        runs.write_weights(workdir, jax.device_get(runs.backbone_variables(state._asdict())))
    return True
