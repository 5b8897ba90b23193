"""hairjax's side of each benchmark, through its Python functions and its commands."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import hairjax
from benchmarks.harness import Work
from benchmarks.inputs import NETWORKS, STEP_WARM_UPS, morph_like, random_batch
from hairjax import config, devices
from hairjax.inference.network import backbone_forward
from hairjax.models.backbone import Backbone, initial_variables
from hairjax.training import examples, loader, optimizer, step
from hairjax.training.classifier import Split

_SCRATCH = tempfile.TemporaryDirectory()


def training_step(network: str, batch_size: int, steps: int, sample_rate: float = 1.0) -> Work:
    devices.setup()
    architecture, classes = NETWORKS[network]
    dtype = devices.trunk_dtype("auto")
    parts, head = jax.device_count(), config.Head(sample_rate=sample_rate)
    split = Split(classes, parts) if parts > 1 or sample_rate < 1 else None
    compiled = step.Network(architecture, head, 0.4, dtype, split=split)
    train_step = step.compiled_step(compiled)
    settings = optimizer.make_hyperparameters(config.Optim(), 100_000, jax.random.key(0))
    state, settings = step.initial_state(0, compiled, classes).placed(), devices.replicate(settings)
    images, labels = random_batch(batch_size, classes)
    batch = step.Batch(
        (step.View(images, np.zeros((batch_size, 3), bool)),), labels.astype(np.int32)
    )
    batch = devices.map_batch(lambda _, batch: batch)(0, devices.split(batch))

    def run() -> None:
        nonlocal state
        for _ in range(steps):
            state, metrics = train_step(state, settings, batch)
        assert np.isfinite(metrics["loss"])

    return Work(run, steps * batch_size, warm_ups=STEP_WARM_UPS, repeats=5)


def embedding(network: str, count: int) -> Work:
    devices.setup()
    architecture, _ = NETWORKS[network]
    variables = initial_variables(architecture, np.random.RandomState(0))
    model = hairjax.inference.Matcher(
        "", "", "", backbone_forward(Backbone(architecture), variables)
    )
    images, _ = random_batch(count, 1)
    return Work(lambda: _discard(model.embed(images, flip=False)), count)


def pasting_loader(data: str, probability: float, batches: int) -> Work:
    devices.setup()
    dataset = hairjax.open_dataset(data)
    settings = config.Augment(probability, "donor", "donor", donor_min_area=0.05)
    donors = examples.read_donors(examples.choose_donors(dataset, settings, pd.Series([])))
    whole = config.Config(augment=settings)
    source = examples.make_examples(dataset, examples.number_subjects(dataset)[0], whole)
    order, steps = loader.Order(len(dataset), 128, 0), range(10**6)
    decoded = loader.host_batches(source, order, steps)
    stream = loader.device_batches(decoded, steps, whole, donors, jax.random.key(0))

    def run() -> None:
        for batch in itertools.islice(stream, batches):
            np.asarray(batch.views[0].images)

    return Work(run, batches * 128)


def dprime(images: int) -> Work:
    devices.setup()
    test_set = morph_like(images, ("CM",))
    return Work(lambda: _discard(hairjax.scoring.dprime(*test_set)))


def audit(images: int, groups: tuple[str, ...], threshold: float | None) -> Work:
    """Its first run finds nothing compiled."""
    test_set = morph_like(images, groups)
    jax.devices()
    repeats = 1 if images > 100_000 else 3
    return Work(
        lambda: _discard(hairjax.scoring.audit(*test_set, threshold=threshold)), repeats=repeats
    )


def train_command(data: str, name: str, classes: int, steps: int, flags: tuple[str, ...]) -> Work:
    """The speed that `hairjax train` logs over the last three quarters of a run."""
    dataset = hairjax.open_dataset(data)
    manifest = Path(_SCRATCH.name, "manifest.csv")
    subjects = (np.arange(len(dataset)) % classes).astype(str)
    dataset.with_columns(subject=subjects, group=[""] * len(dataset)).save_manifest(manifest)

    def run() -> float:
        workdir = tempfile.mkdtemp(dir=_SCRATCH.name)
        _command(
            *("train", "--config", name, "--workdir", workdir, "--data.path", str(manifest)),
            *("--data.split", "None", "--eval.path", "None", "--optim.steps", str(steps)),
            *("--run.checkpoint_every", "5000", *flags),
        )
        speeds = pd.read_csv(Path(workdir, "metrics.csv"))["images_per_second"][steps // 4 :]
        return float((1 / speeds).mean())

    return Work(run, warm_ups=0, repeats=1)


def command(*words: str) -> Work:
    """A whole process, first with nothing compiled and then with its compilations kept."""
    os.environ["HAIRJAX_CACHE"] = _SCRATCH.name
    return Work(lambda: _command(*(word.replace("{scratch}", _SCRATCH.name) for word in words)))


def prepare(copies: int) -> Work:
    """Landmarks, labels and masks for the aligned cartoons, under `copies` names each."""
    cartoons = hairjax.open_dataset("synthetic")
    photos = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    for copy, person in itertools.product(range(copies), (cartoons.root / "images").iterdir()):
        (photos / f"{copy}-{person.name}").symlink_to(person)

    def run() -> None:
        hairjax.prepare(photos, tempfile.mkdtemp(dir=_SCRATCH.name), aligned=True)

    return Work(run, copies * len(cartoons), repeats=1)


def one_command(*words: str) -> Work:
    """One process that finds nothing compiled."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _SCRATCH.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    return Work(lambda: _command(*words), warm_ups=0, repeats=1)


def _command(*words: str) -> None:
    done = subprocess.run([sys.executable, "-m", "hairjax", *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def _discard(_: object) -> None:
    return None
