"""The split classifier against the whole one, and Partial FC against its definition."""

import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hairjax import devices
from hairjax.config import Head
from hairjax.models import heads
from hairjax.training import classifier, optimizer

SCRIPT = Path(__file__).with_name("sharded_cases.py")
cases = runpy.run_path(SCRIPT)
advance, CLASSES = cases["advance"], cases["CLASSES"]


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 2e-4, 2e-5), found, expected)


@pytest.fixture(scope="module")
def on_three_devices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    advance("adaface", 1, target=folder / "one")
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "PYTHONPATH": str(SCRIPT.parents[2])}
    subprocess.run([sys.executable, SCRIPT, folder], env=environment, check=True)
    return folder, pickle.loads((folder / "results.pickle").read_bytes())


@pytest.mark.parametrize("case", cases["CASES"])
def test_three_devices_equal_one(on_three_devices, case):
    assert_close(on_three_devices[1][case], advance(case, 3))


def test_a_checkpoint_goes_from_one_device_to_three_and_back(on_three_devices):
    assert_close(advance("adaface", 1, on_three_devices[0] / "many")[0], advance("adaface", 3)[0])


def test_a_sampled_step_is_a_whole_step_on_the_sampled_classes():
    (before, _), (after, (metrics,)) = advance("sampled", 0), advance("sampled", 1)
    batch, kernel = cases["batch_of"](0), before["params"]["kernel"]
    moved = np.flatnonzero((after["params"]["kernel"] != kernel).any(axis=0))
    assert set(batch.labels) <= set(moved)
    assert len(moved) == pytest.approx(0.1 * CLASSES + 10, abs=15)

    variables = {"params": before["params"]["backbone"]}
    embeddings = cases["Linear"]().apply(variables, batch.views[0].images, True)
    labels, stats = np.searchsorted(moved, batch.labels), heads.NormStats(*before["norm_stats"])

    def loss_of(columns):
        logits, _ = heads.margin_logits(Head(), embeddings, columns, labels, stats)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss, gradient = jax.jit(jax.value_and_grad(loss_of))(kernel[:, moved])
    expected = kernel[:, moved] - 0.01 * (gradient + 5e-4 * kernel[:, moved])
    assert_close((metrics["loss"], after["params"]["kernel"][:, moved]), (loss, expected))


def test_negatives_are_drawn_as_evenly_as_a_shuffle_would():
    def drawn(keys, labels):
        split = classifier.Split(1500, 1)
        rows = jax.vmap(lambda key: classifier.sample_classes(split, 0.3, key, labels).rows)(keys)
        return jax.vmap(lambda each: jnp.zeros(1500).at[each].add(1, mode="drop"))(rows)

    keys = jax.random.split(jax.random.key(0), 2000)
    counts = np.asarray(devices.map_batch(drawn)(keys, np.array([[7, 7]])))[0]
    assert counts.max() == 1 and counts[:, 7].all()
    others = np.delete(counts, 7, axis=1)
    assert np.abs(others.mean(axis=0) - 0.3).max() < 0.05
    assert np.abs(np.corrcoef(others.T) - np.eye(1499)).max() < 0.15


def test_the_log_has_the_norm_and_margin_of_each_kind_of_image():
    (before, _), (after, (metrics,)) = advance("adaface", 0), advance("adaface", 1)
    images = cases["batch_of"](0).views[0].images
    embeddings = cases["Linear"]().apply({"params": before["params"]["backbone"]}, images, True)
    norms, (mean, std) = np.linalg.norm(embeddings, axis=1), after["norm_stats"]
    margins = 0.4 + 0.4 * np.clip(0.333 * (norms - mean) / (std + 1e-3), -1, 1)
    kinds = slice(0, 4), slice(4, 12), slice(4, 9)
    expected = [[len(norms[kind]), norms[kind].sum(), margins[kind].sum()] for kind in kinds]
    np.testing.assert_allclose(metrics["sums"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("transformation", "expected"),
    [
        (optax.sgd(0.1, 0.9, nesterov=True), True),
        (optax.adamw(0.1), True),
        (optax.lion(0.1), True),
        (optax.masked(optax.clip_by_global_norm(1), {"backbone": True, "kernel": False}), True),
        (optax.clip_by_global_norm(1), False),
        (optax.lars(0.1), False),
        (optax.adafactor(0.1), False),
        (optax.centralize(), False),
        (optax.add_noise(0.1, 0.5, 0), False),
        (optax.apply_if_finite(optax.sgd(0.1), 3), False),
        (optax.flatten(optax.sgd(0.1)), False),
    ],
)
def test_an_optimiser_that_mixes_weights_is_known(transformation, expected):
    backbone = {"dense": jnp.ones((3, 4))}
    assert optimizer.is_elementwise(transformation, backbone) == expected
