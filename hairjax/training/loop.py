"""Stepping, saving, and stopping safely."""

import logging
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from hairjax import devices
from hairjax.errors import HairjaxError
from hairjax.runs.checkpoints import Checkpoints
from hairjax.signals import HeldSignals
from hairjax.training.metrics import DivergedError, MetricsLog
from hairjax.training.optimizer import Hyperparameters
from hairjax.training.state import State
from hairjax.training.step import Batch, Network, compiled_step

logger = logging.getLogger(__name__)

STEPS_BETWEEN_POLLS = 20
"""How often several hosts ask each other whether any was told to stop."""


def fit(
    network: Network,
    hyper: Hyperparameters,
    state: State,
    batches: Iterable[Batch],
    steps: range,
    checkpoint_every: int,
    checkpoints: Checkpoints,
    log: MetricsLog,
) -> State:
    """Take `steps`, saving at intervals, at the end, and before a stop signal takes effect."""
    step = compiled_step(network)
    state, hyper = state.placed(), devices.replicate(hyper)
    poll_every = 1 if jax.process_count() == 1 else STEPS_BETWEEN_POLLS
    try:
        with HeldSignals() as held:
            for done, batch in enumerate(batches, steps.start + 1):
                state, metrics = step(state, hyper, batch)
                log.add(metrics)
                stop_signal = done % poll_every == 0 and devices.largest_of_hosts(held.number)
                if stop_signal or done % checkpoint_every == 0 or done == steps.stop:
                    log.flush()
                    checkpoints.save(done, _finite_copy(state, done).stored(network.split))
                if stop_signal:
                    checkpoints.wait()
                    logger.info(f"\nSaved at step {done:,}. Run the same command to resume.")
                    held.deliver(stop_signal)
    except DivergedError as error:
        checkpoints.wait()
        kept = f"the checkpoint of step {checkpoints.step} is kept"
        raise HairjaxError(
            f"{error}; {kept if checkpoints.step else 'no checkpoint had been saved yet'}: lower "
            "optim.learning_rate or lengthen optim.warmup_epochs, in a new --workdir",
            "diverged",
        ) from None
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise HairjaxError(
            f"the step does not fit in the memory of {devices.describe()}: free the devices, use "
            "more of them, or lower optim.batch_size in a new --workdir"
        ) from None
    return state


def _finite_copy(state: State, step: int) -> State:
    """A host copy of all but the shards. The last update can overflow before any loss shows it."""
    shards, state = state.shards, state._replace(shards=None)
    # On a CPU `device_get` is a view of the buffer, which the next step is about to overwrite.
    state = jax.tree.map(np.array, state) if devices.is_cpu() else jax.device_get(state)
    is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    pieces = [piece.data for shard in jax.tree.leaves(shards) for piece in shard.addressable_shards]
    if devices.largest_of_hosts(
        not (is_finite and all(jnp.isfinite(piece).all() for piece in pieces))
    ):
        raise DivergedError(f"the weights turned NaN or infinite at step {step}")
    return state._replace(shards=shards)
