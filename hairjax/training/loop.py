"""Stepping, saving, and stopping safely."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hairjax import devices, hosts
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
SECONDS_BETWEEN_REPORTS = 60


class Plan(NamedTuple):
    """The `steps` to take, of `total`, and what is done between them."""

    steps: range
    total: int
    checkpoint_every: int
    validate_every: int
    validate: Callable[[State], dict[str, Any]] | None
    write_report: Callable[[], None]


def fit(
    network: Network,
    hyper: Hyperparameters,
    state: State,
    batches: Iterable[Batch],
    plan: Plan,
    checkpoints: Checkpoints,
    log: MetricsLog,
) -> State:
    """Take the steps, saving at intervals, at the end, and before a stop signal takes effect."""
    step = compiled_step(network)
    state, hyper = state.placed(), devices.replicate(hyper)
    poll_every = 1 if jax.process_count() == 1 else STEPS_BETWEEN_POLLS
    steps, reported_at = plan.steps, time.monotonic()
    try:
        with HeldSignals() as held:
            for done, batch in enumerate(batches, steps.start + 1):
                if done == steps.start + 1 and jax.process_count() > 1:
                    _compile_on_all_hosts(step, state, hyper, batch)
                state, metrics = step(state, hyper, batch)
                if plan.validate and (done % plan.validate_every == 0 or done == plan.total):
                    jax.block_until_ready(metrics)
                    with log.paused():
                        metrics |= plan.validate(state)
                    log.add(metrics)
                    log.flush()
                else:
                    log.add(metrics)
                stop_signal = done % poll_every == 0 and hosts.largest(held.number)
                if stop_signal or done % plan.checkpoint_every == 0 or done == steps.stop:
                    log.flush()
                    checkpoints.save(done, _finite_copy(state, done).stored(network.split))
                    is_due = time.monotonic() - reported_at > SECONDS_BETWEEN_REPORTS
                    if is_due and hosts.is_main() and not stop_signal:
                        with log.paused():
                            plan.write_report()
                        reported_at = time.monotonic()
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


def _compile_on_all_hosts(step: Any, *arguments: Any) -> None:
    """A host that finds the step in its cache would time out waiting for one that does not."""
    step.lower(*arguments).compile()
    hosts.meet("compiled")


def _finite_copy(state: State, step: int) -> State:
    """A host copy of all but the shards. The last update can overflow before any loss shows it."""
    shards, state = state.shards, state._replace(shards=None)
    # On a CPU `device_get` is a view of the buffer, which the next step is about to overwrite.
    state = jax.tree.map(np.array, state) if devices.is_cpu() else jax.device_get(state)
    is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    pieces = [piece.data for shard in jax.tree.leaves(shards) for piece in shard.addressable_shards]
    if hosts.largest(not (is_finite and all(jnp.isfinite(piece).all() for piece in pieces))):
        raise DivergedError(f"the weights turned NaN or infinite at step {step}")
    return state._replace(shards=shards)
