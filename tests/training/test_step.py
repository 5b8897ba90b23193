import re
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hairjax import devices
from hairjax.config import Head, Optim
from hairjax.inference.published.state_dict import (
    architecture_from_state_dict,
    variables_from_state_dict,
)
from hairjax.models.backbone import Architecture
from hairjax.training import optimizer, step


def batch_of(images, labels):
    return devices.split(step.Batch((step.View(images, np.zeros((len(labels), 3), bool)),), labels))


def test_three_steps_match_the_original(shared):
    seeded = runpy.run_path(shared / "reference/seeded_weights.py")
    tensors = seeded["seeded_state_dict"]("adaface_ir18")
    architecture = architecture_from_state_dict(tensors)
    network = step.Network(architecture, Head(), 0.0, jnp.float32)
    state = step.initial_state(0, network, 8, variables_from_state_dict(tensors, "bgr"))
    state.params["kernel"] = seeded["seeded_tensor"]("kernel", [512, 8])
    constant_rate = Optim(learning_rate=1e-5, warmup_epochs=0, power=0)
    settings = optimizer.make_hyperparameters(constant_rate, 3, jax.random.key(0))
    state, settings = devices.replicate((state, settings))
    batch = batch_of(np.load(shared / "reference/embeddings.npz")["images"], np.arange(8))

    train_step = step.compiled_step(network)
    losses = []
    for _ in range(3):
        donated = state
        state, metrics = train_step(state, settings, batch)
        losses.append(float(metrics["loss"]))
    np.testing.assert_allclose(losses, [29.489399, 28.606805, 27.001442], rtol=1e-4)
    assert donated.params["kernel"].is_deleted()


def test_the_schedule_is_a_linear_warm_up_and_then_quadratic():
    settings = optimizer.make_hyperparameters(Optim(), 28_110, jax.random.key(0))
    expected = optax.join_schedules(
        [optax.linear_schedule(0, 0.1, 2811), optax.polynomial_schedule(0.1, 0, 2, 28_110 - 2811)],
        [2811],
    )
    steps = jnp.arange(28_110)
    np.testing.assert_allclose(optimizer.learning_rate(settings, steps), expected(steps), atol=1e-7)


def test_weight_decay_spares_batch_norm_and_momentum_accumulates():
    architecture = Architecture((1, 1, 1, 1), (4, 4, 8, 8), 8)
    network = step.Network(architecture, Head(), 0.4, jnp.float32)
    train_step = step.compiled_step(network)
    images = np.random.default_rng(0).integers(0, 256, (8, 112, 112, 3), np.uint8)
    start = step.initial_state(0, network, 4)
    start = start._replace(params=jax.tree.map(lambda x: x + 0.5, start.params))

    def after(weight_decay, velocity):
        optim = Optim(warmup_epochs=0, weight_decay=weight_decay)
        settings = optimizer.make_hyperparameters(optim, 10, jax.random.key(0))
        trace = optax.tree.full_like(start.params, velocity)
        state = start._replace(optimizer=optax.tree.set(start.optimizer, trace=trace))
        state = devices.replicate(jax.tree.map(np.copy, state))
        return train_step(state, devices.replicate(settings), batch_of(images, np.arange(8) % 4))[0]

    plain, decayed, moving = after(0.0, 0), after(0.5, 0), after(0.0, 1)
    spared = 0
    for (path, before), a, b, c in zip(
        jax.tree.leaves_with_path(start.params),
        *(jax.tree.leaves(state.params) for state in (plain, decayed, moving)),
        strict=True,
    ):
        is_norm = path[-1].key in ("scale", "bias") and path[-2].key != "dense"
        spared += is_norm
        np.testing.assert_allclose(a - b, 0 if is_norm else 0.1 * 0.5 * before, atol=1e-5)
        np.testing.assert_allclose(a - c, 0.1 * 0.9, atol=1e-5)
    assert spared == 2 * (2 + 4 * 3 + 1)


def test_the_bfloat16_step_follows_the_float32_one():
    architecture = Architecture((1, 1, 1, 1), (4, 4, 8, 8), 8)
    images = np.random.default_rng(0).integers(0, 256, (8, 7, 7, 3), np.uint8)
    batch = batch_of(images.repeat(16, 1).repeat(16, 2), np.arange(8) % 4)
    hyper = optimizer.make_hyperparameters(Optim(warmup_epochs=0), 10, jax.random.key(0))

    def one_step(dtype):
        network = step.Network(architecture, Head(), 0.4, dtype)
        state = devices.replicate(step.initial_state(0, network, 4))
        state, metrics = step.compiled_step(network)(state, devices.replicate(hyper), batch)
        assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}
        gradient = jax.tree.leaves(optax.tree.get(state.optimizer, "trace"))
        return float(metrics["loss"]), np.concatenate([np.ravel(leaf) for leaf in gradient])

    (loss, gradient), (exact_loss, exact) = one_step(jnp.bfloat16), one_step(jnp.float32)
    assert loss != exact_loss
    assert loss == pytest.approx(exact_loss, rel=0.02)
    assert np.corrcoef(gradient, exact)[0, 1] > 0.95


@pytest.mark.parametrize(("dtype", "name"), [(jnp.bfloat16, "bf16"), (jnp.float32, "f32")])
def test_the_step_lowers_for_cuda(dtype, name):
    architecture = Architecture((1, 1, 1, 1), (32, 32, 64, 64), 24)
    network = step.Network(architecture, Head(), 0.4, dtype)
    batch = batch_of(np.zeros((8, 112, 112, 3), np.uint8), np.arange(8))
    settings = optimizer.make_hyperparameters(Optim(), 10, jax.random.key(0))
    traced = jax.jit(step.compiled_step(network)).trace(
        step.initial_state(0, network, 11), settings, batch
    )
    text = traced.lower(lowering_platforms=("cuda",)).as_text()

    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) >= 3 * 9
    assert all(set(re.findall(r"x(\w?f\d+)>", line)) == {name} for line in convolutions)
    assert "tensor<8x11xf32>" in text
    assert "x11xbf16>" not in text
    assert not re.search(r"dot_general.*tensor<36x", text), "Winograd's products are for CPUs alone"
    assert "callback" not in text
