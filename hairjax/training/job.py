"""One run: from its config to its checked inputs, and from there to its finished weights."""

import contextlib
import dataclasses
import importlib.metadata
import logging
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import hairjax
from hairjax import augment, devices
from hairjax.annotate.cached_landmarks import ensure_landmarks
from hairjax.config import Config
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference.published.weights import Weights
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture
from hairjax.runs import folder as runs
from hairjax.runs import identity
from hairjax.runs.checkpoints import Checkpoints
from hairjax.training import inputs, loader, step
from hairjax.training.classifier import Split
from hairjax.training.examples import Examples, make_examples, number_subjects, read_donors
from hairjax.training.loop import fit
from hairjax.training.metrics import MetricsLog
from hairjax.training.optimizer import make_hyperparameters
from hairjax.training.preview import save_preview
from hairjax.training.state import restore

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    """A run whose inputs are open. `labels` number its `subjects`, and `pool` has its donors."""

    config: Config
    dataset: Dataset
    labels: np.ndarray
    subjects: pd.Index
    pool: Dataset | None
    test_set: Dataset | None
    start: Weights | None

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
        config, network = self.config, self.network
        versions = {name: importlib.metadata.version(name) for name in ("jax", "flax", "grain")}
        sections = dataclasses.asdict(dataclasses.replace(config, custom=None))
        return runs.Record(
            recipe=identity.recipe(config),
            inputs=inputs.fingerprints(self.dataset, self.pool, self.start),
            config=identity.as_json(sections | {"custom": config.custom}),
            architecture={} if network.custom.backbone else vars(network.architecture),
            steps=self.steps,
            images=len(self.dataset),
            is_synthetic=self.dataset.is_synthetic,
            versions={"hairjax": hairjax.__version__, **versions},
        )


def open_job(config: Config) -> Job:
    devices.local_share(config.optim.batch_size)
    source = inputs.open_source(config.data)
    dataset = inputs.choose_training_set(config, source)
    test_set = inputs.open_test_set(config.eval)
    pool = inputs.open_donors(config, source, test_set)
    return Job(
        config, dataset, *number_subjects(dataset), pool, test_set, inputs.open_start(config)
    )


def read_examples(job: Job, is_new: bool) -> tuple[Examples, augment.Donors | None]:
    """The last checks, which read images. Missing landmarks are found once, and kept."""
    dataset = job.dataset
    if is_new:
        if job.test_set is not None:
            loader.check_images(job.test_set, np.arange(len(job.test_set)))
        loader.check_images(dataset, job.order.used_positions(job.steps))
    if any(v.needs_landmarks for v in job.config.views) and "landmarks" not in dataset.side_files:
        try:
            dataset = ensure_landmarks(dataset)
        except HairjaxError as error:
            raise HairjaxError(
                f"the hair augmentation needs landmarks, which {dataset.source} lacks and which "
                f"could not be computed: {error}"
            ) from None
    donors = None if job.pool is None else read_donors(job.pool)
    return make_examples(dataset, job.labels, job.config), donors


def run(job: Job, workdir: Path, examples: Examples, donors: augment.Donors | None) -> bool:
    """Train from the latest checkpoint, and say whether the run reached its end."""
    config, network, order = job.config, job.network, job.order
    dropout_key, augment_key = jax.random.split(jax.random.key(config.seed))
    hyper = make_hyperparameters(config.optim, job.steps, dropout_key)
    variables = job.start.variables if job.start else None
    state = step.initial_state(config.seed, network, len(job.subjects), variables)
    if devices.is_main_process() and not (workdir / runs.PREVIEW).exists():
        save_preview(workdir / runs.PREVIEW, examples, config, donors)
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
        every = config.run.checkpoint_every or min(5000, -(-job.steps // 10))
        decoded = loader.host_batches(examples, order, steps, config.run.workers)
        batches = loader.device_batches(decoded, steps, config, donors, augment_key)
        log = MetricsLog(workdir, steps, job.steps, order.steps_per_epoch, order.batch_size)
        with contextlib.closing(decoded), contextlib.closing(log):
            state = fit(network, hyper, state, batches, steps, every, checkpoints, log)

    if steps.stop < job.steps:
        logger.info(f"Stopped at step {steps.stop:,} of {job.steps:,}.")
        return False
    if devices.is_main_process():
        runs.write_weights(workdir, jax.device_get(runs.backbone_variables(state._asdict())))
    return True
