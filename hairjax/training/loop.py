"""Stepping, saving, and stopping safely."""

import logging
import signal
import threading
from collections.abc import Iterable

import jax
import numpy as np

from hairjax import devices
from hairjax.errors import HairjaxError
from hairjax.runs.checkpoints import Checkpoints
from hairjax.training.metrics import DivergedError, MetricsLog
from hairjax.training.step import Batch, Network, Settings, State, compiled_step

logger = logging.getLogger(__name__)

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, n)]
"""Ctrl-C, a polite kill, and submitit's notice of pre-emption."""
STEPS_BETWEEN_POLLS = 20
"""How often several hosts ask each other whether any was told to stop."""


def fit(
    network: Network,
    settings: Settings,
    state: State,
    batches: Iterable[Batch],
    steps: range,
    checkpoint_every: int,
    checkpoints: Checkpoints,
    log: MetricsLog,
) -> State:
    """Take `steps`, saving at intervals, at the end, and before a stop signal takes effect."""
    step = compiled_step(network)
    state, settings = devices.replicate((state, settings))
    poll_every = 1 if jax.process_count() == 1 else STEPS_BETWEEN_POLLS
    try:
        with _HeldSignals() as held:
            for done, batch in enumerate(batches, steps.start + 1):
                state, metrics = step(state, settings, batch)
                log.add(metrics)
                stop_signal = done % poll_every == 0 and devices.largest_of_hosts(held.number)
                if stop_signal or done % checkpoint_every == 0 or done == steps.stop:
                    log.flush()
                    checkpoints.save(done, _finite_copy(state, done)._asdict())
                if stop_signal:
                    checkpoints.wait()
                    logger.info(f"\nSaved at step {done:,}. Run the same command to resume.")
                    held.deliver(stop_signal)
    except DivergedError as error:
        checkpoints.wait()
        kept = f"the checkpoint of step {checkpoints.step} is kept"
        raise HairjaxError(
            f"{error}; {kept if checkpoints.step else 'no checkpoint had been saved yet'}: lower "
            "optim.learning_rate or lengthen optim.warmup_epochs, in a new --workdir"
        ) from None
    return state


def _finite_copy(state: State, step: int) -> State:
    """A host copy. The last update can overflow before any loss shows it."""
    # On a CPU `device_get` is a view of the buffer, which the next step is about to overwrite.
    state = jax.tree.map(np.array, state) if devices.is_cpu() else jax.device_get(state)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise DivergedError(f"the weights turned NaN or infinite at step {step}")
    return state


class _HeldSignals:
    """Holds a stop signal back until `deliver`. A second Ctrl-C acts at once."""

    def __enter__(self) -> "_HeldSignals":
        self.number = 0
        is_main_thread = threading.current_thread() is threading.main_thread()
        self._handlers = {n: signal.signal(n, self._hold) for n in STOP_SIGNALS if is_main_thread}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.number:
            signal.raise_signal(self.number)

    def _hold(self, number: int, _: object) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number

    def deliver(self, number: int) -> None:
        """Let the signal act. If its handler returns, as submitit's may, training goes on."""
        self.number = number
        self.__exit__()
        self.__enter__()
