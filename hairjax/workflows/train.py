"""Train a matcher, or resume its training, and then audit it."""

import contextlib
import dataclasses
import importlib.metadata
import logging
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import hairjax
from hairjax import augment, devices, files
from hairjax import config as configs
from hairjax.config import Config
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference.loading import fingerprint, load_weights
from hairjax.inference.published import Weights
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture
from hairjax.report.audit.evaluation import Evaluation
from hairjax.runs import folder as runs
from hairjax.runs.checkpoints import Checkpoints
from hairjax.training import loader, step
from hairjax.training.examples import Examples, make_examples, number_subjects, read_donors
from hairjax.training.loop import fit
from hairjax.training.metrics import MetricsLog
from hairjax.training.preview import save_preview
from hairjax.workflows import train_inputs
from hairjax.workflows.evaluate import evaluate
from hairjax.workflows.evaluate_checks import trained_on

logger = logging.getLogger(__name__)

HASHED_IMAGES = 20_000
"""How many training images count by their bytes in a run's identity. The rest count by size."""


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """`audit` is what `evaluate` returned, or None if the run was not evaluated."""

    workdir: Path
    is_finished: bool
    audit: Evaluation | None = None


@dataclasses.dataclass(frozen=True)
class _Job:
    """A run whose inputs are open and checked."""

    config: Config
    workdir: Path
    architecture: Architecture
    classes: int
    steps: int
    order: loader.Order
    examples: Examples
    donors: augment.Donors | None
    start: Weights | None


def train(config: Config, workdir: str | Path) -> TrainResult:
    """Bring the run in `workdir` to its end, from wherever it stands, and evaluate it."""
    workdir = Path(workdir)
    configs.check(config)
    devices.keep_freed_memory()
    devices.join_hosts(config.run)
    devices.setup()
    devices.local_share(config.optim.batch_size)

    source = train_inputs.open_source(config.data)
    dataset = train_inputs.choose_training_set(config, source)
    test_set = train_inputs.open_test_set(config.eval)
    pool = train_inputs.open_donors(config, source, test_set)
    del source  # A design's source may have 42 million rows.
    start = load_weights(config.model.init, config.model.init_color) if config.model.init else None
    labels, subjects = number_subjects(dataset)
    order = loader.Order(len(dataset), config.optim.batch_size, config.seed)
    steps = config.optim.steps or config.optim.epochs * order.steps_per_epoch
    architecture = start.architecture if start else architecture_of(config.model)
    record = _record(config, architecture, steps, dataset, pool, start)
    runs.refuse_other_run(workdir, record)
    if test_set is not None:
        train_inputs.refuse_other_evaluation(workdir / runs.EVALUATION, test_set, config.eval)
        tested = pd.Index(test_set.manifest["subject"].unique())
        for warning in trained_on("This run", frozenset(subjects), tested):
            logger.warning(f"Warning: {warning}")

    job = None
    if not runs.is_finished(workdir):
        if not runs.is_run(workdir):
            if test_set is not None:
                loader.check_images(test_set, np.arange(len(test_set)))
            loader.check_images(dataset, order.used_positions(steps))
        examples = make_examples(_with_landmarks(dataset, config.augment), labels, config.augment)
        donors = None if pool is None else read_donors(pool)
        job = _Job(
            config, workdir, architecture, len(subjects), steps, order, examples, donors, start
        )

    is_main = devices.is_main_process()
    with files.exclusive(workdir) if is_main else contextlib.nullcontext():
        runs.refuse_other_run(workdir, record)  # Another process may have come first.
        if job is None:
            logger.info(f"{workdir} has finished training.")
        else:
            if is_main and not runs.is_run(workdir):
                runs.create(workdir, record, subjects.array)
            if is_main and not (workdir / runs.PREVIEW).exists():
                save_preview(workdir / runs.PREVIEW, job.examples, config.augment, job.donors)
            if not _run(job):
                return TrainResult(workdir, is_finished=False)
        if test_set is None or not is_main:
            return TrainResult(workdir, is_finished=True)
        audit = evaluate(
            test_set,
            models=[workdir],
            out=workdir / runs.EVALUATION,
            flip=config.eval.flip,
            dprime_only=config.eval.dprime_only,
        )
    return TrainResult(workdir, is_finished=True, audit=audit)


def architecture_of(model: configs.Model) -> Architecture:
    return Architecture(BLOCKS_BY_DEPTH[model.depth], model.widths, model.embedding_size)


def _record(
    config: Config,
    architecture: Architecture,
    steps: int,
    dataset: Dataset,
    pool: Dataset | None,
    start: Weights | None,
) -> runs.Record:
    inputs = {
        "dataset": dataset.fingerprint(HASHED_IMAGES),
        "donor pool": None if pool is None else pool.fingerprint(),
        "starting model": None if start is None else fingerprint(start.variables),
    }
    versions = {name: importlib.metadata.version(name) for name in ("jax", "flax", "grain")}
    return runs.Record(
        recipe=configs.recipe(config),
        inputs=inputs,
        config=dataclasses.asdict(config),
        architecture=dataclasses.asdict(architecture),
        steps=steps,
        images=len(dataset),
        is_synthetic=dataset.is_synthetic,
        versions={"hairjax": hairjax.__version__, **versions},
    )


def _with_landmarks(dataset: Dataset, config: configs.Augment) -> Dataset:
    """Sets such as CASIA-WebFace come without landmarks. Those are found once, and kept."""
    is_needed = config.probability > 0 and augment.needs_landmarks(config.region, config.fill)
    if not is_needed or "landmarks" in dataset.side_files:
        return dataset
    from hairjax.workflows.prepare import ensure_landmarks

    try:
        return ensure_landmarks(dataset)
    except HairjaxError as error:
        raise HairjaxError(
            f"augment.region {config.region} needs landmarks, which {dataset.source} lacks and "
            f"which could not be computed: {error}"
        ) from None


def _run(job: _Job) -> bool:
    """Train from the latest checkpoint, and say whether the run reached its end."""
    config = job.config
    dropout_key, augment_key = jax.random.split(jax.random.key(config.seed))
    dtype = devices.trunk_dtype(config.model.precision)
    network = step.Network(job.architecture, config.head, config.model.dropout, dtype)
    settings = step.make_settings(config.optim, job.steps, dropout_key)
    kind = "synthetic images" if job.examples.dataset.is_synthetic else "images"
    logger.info(
        f"Training {job.architecture.name} in {dtype} on {devices.describe()}: "
        f"{job.order.images:,} {kind} of {job.classes:,} people, {job.steps:,} steps"
    )

    with Checkpoints(job.workdir) as checkpoints:
        state = _starting_state(job, checkpoints)
        stop = min(job.steps, config.run.stop_after or job.steps)
        steps = range(checkpoints.step, max(stop, checkpoints.step))
        every = config.run.checkpoint_every or min(5000, -(-job.steps // 10))
        decoded = loader.host_batches(job.examples, job.order, steps, config.run.workers)
        batches = loader.device_batches(decoded, steps, config.augment, job.donors, augment_key)
        log = MetricsLog(
            job.workdir, steps, job.steps, job.order.steps_per_epoch, job.order.batch_size
        )
        with contextlib.closing(decoded), contextlib.closing(log):
            state = fit(network, settings, state, batches, steps, every, checkpoints, log)

    if steps.stop < job.steps:
        logger.info(f"Stopped at step {steps.stop:,} of {job.steps:,}.")
        return False
    if devices.is_main_process():
        runs.write_weights(job.workdir, jax.device_get(runs.backbone_variables(state._asdict())))
    return True


def _starting_state(job: _Job, checkpoints: Checkpoints) -> step.State:
    variables = job.start.variables if job.start else None
    state = step.initial_state(job.config.seed, job.architecture, job.classes, variables)
    if checkpoints.step:
        logger.info(f"Resuming from step {checkpoints.step:,}.")
        return step.State(**checkpoints.restore(state._asdict()))
    if job.start:
        logger.info(f"Starting from {job.start.description}.")
    return state
