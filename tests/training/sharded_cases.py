"""Steps and checkpoints of a split classifier. Run as a script, it takes all of JAX's devices."""

import pickle
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from hairjax import devices
from hairjax.config import Custom, Head, Optim
from hairjax.models.backbone import Architecture
from hairjax.runs.checkpoints import Checkpoints
from hairjax.training import optimizer, step
from hairjax.training.classifier import Split
from hairjax.training.state import restore

CLASSES = 2503  # Shards then end in padding, and part in the middle of a block of the sampler.


class Linear(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        return nn.Dense(6)(images[:, 0, :4].reshape(len(images), -1) / 16 - 8)


def centres(batch):
    pull = jnp.square(batch.embeddings - batch.kernel[:, batch.labels].T).mean()
    return {"centres": 0.1 * pull, "drift": batch.kernel.mean(axis=1).sum()}


def clipped(schedule):
    return optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(schedule, 0.9))


def factored(schedule):
    return optax.adafactor(schedule, min_dim_size_to_factor=4, momentum=0.9)


CASES = {
    "adaface": (Head("adaface", averaging=0.5), {}),
    "arcface": (Head("arcface"), {}),
    "cosface": (Head("cosface"), {"loss": centres, "optimizer": clipped}),
    "factored": (Head(), {"optimizer": factored}),
    "sampled": (Head(sample_rate=0.1), {}),
    "sampled, own code": (Head(sample_rate=0.1), {"loss": centres, "optimizer": clipped}),
}


def network_of(case):
    (head, code), parts = CASES[case], jax.device_count()
    split = Split(CLASSES, parts) if parts > 1 or head.sample_rate < 1 else None
    custom = Custom(case, backbone=Linear(), **code)
    return step.Network(Architecture((1, 1, 1, 1)), head, 0.0, jnp.float32, custom, split)


def batch_of(number):
    rng = np.random.RandomState(number)
    images = rng.randint(0, 256, (12, 112, 112, 3)).astype(np.uint8)
    labels = np.array([0, 0, CLASSES - 1, 834, 835, *rng.randint(0, CLASSES, 7)], np.int32)
    flags = np.stack([np.arange(12) < 9, np.arange(12) < 4, np.zeros(12, bool)], axis=1)
    return step.Batch((step.View(images, flags),), labels)


def advance(case, steps, source=None, target=None):
    """The state as a checkpoint has it, and each step's metrics."""
    network, log = network_of(case), []
    state = step.initial_state(0, network, CLASSES)
    if source:
        state = restore(Checkpoints(source, read_only=True), state, network.split)
    optim = Optim(warmup_epochs=0, learning_rate=0.01)
    hyper = devices.replicate(optimizer.make_hyperparameters(optim, 10, jax.random.key(0)))
    state = state.placed()
    for _ in range(steps):
        batch = devices.split(batch_of(int(state.step)))
        state, metrics = step.compiled_step(network)(state, hyper, batch)
        log.append(jax.device_get(metrics))
    stored = state.stored(network.split)
    if target:
        with Checkpoints(target) as checkpoints:
            checkpoints.save(int(state.step), stored)
    stored.pop("padding", None)
    return jax.tree.map(lambda x: x[:, :CLASSES] if x.ndim == 2 else x, jax.device_get(stored)), log


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    results = {case: advance(case, 3) for case in CASES}
    advance("adaface", 1, folder / "one", folder / "many")
    (folder / "results.pickle").write_bytes(pickle.dumps(results))
