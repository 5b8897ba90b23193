"""Running a study's tasks on this machine: one process for each GPU.

A process takes task after task, and so keeps its compiled steps. If it dies, as it does when memory
runs out, only the task in hand fails.
"""

import contextlib
import dataclasses
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import cloudpickle

from hairjax.errors import HairjaxError
from hairjax.hosts import visible_gpus
from hairjax.notes import log_to_stderr

logger = logging.getLogger(__name__)

_SPAWN = multiprocessing.get_context("spawn")
_NO_TASK = -1


class Work(Protocol):
    """What the workers need of a task. Its state is on disk, where every launch can see it."""

    @property
    def is_pending(self) -> bool: ...
    @property
    def is_taken(self) -> bool: ...
    def attempt(self, heading: str) -> None: ...
    def fail(self, reason: str) -> None: ...


def run_locally(tasks: Sequence[Work]) -> None:
    """Return once every task has finished or failed, whichever launch took it."""
    gpus = visible_gpus()
    with _sigterm_raises():
        while pending := [task for task in tasks if task.is_pending]:
            if all(task.is_taken for task in pending):
                logger.info(f"Waiting for {len(pending)} run(s) that another launch is training.")
                while all(task.is_taken for task in pending):
                    time.sleep(0.5)
                continue
            _supervise(pending, gpus[: len(pending)] if len(gpus) > 1 else [None])


@dataclasses.dataclass(frozen=True)
class _Worker:
    process: Any
    gpu: str | None
    task_in_hand: Any


def _supervise(tasks: Sequence[Work], gpus: Sequence[str | None]) -> None:
    workers: dict[int, _Worker] = {}

    def start(gpu: str | None) -> None:
        in_hand = _SPAWN.RawValue("i", _NO_TASK)
        # Unlike pickle, this carries the functions that a config file defines.
        arguments = cloudpickle.dumps(tasks), gpu, in_hand, logger.getEffectiveLevel()
        process = _SPAWN.Process(target=_work, args=arguments)
        process.start()
        workers[process.sentinel] = _Worker(process, gpu, in_hand)

    try:
        for gpu in gpus:
            start(gpu)
        while workers:
            for sentinel in multiprocessing.connection.wait(list(workers)):
                worker = workers.pop(sentinel)  # type: ignore[arg-type]
                worker.process.join()
                if worker.process.exitcode:
                    _record_death(tasks, worker)
                    start(worker.gpu)
    finally:
        for worker in workers.values():
            worker.process.terminate()  # It saves first.
        for worker in workers.values():
            worker.process.join()


def _record_death(tasks: Sequence[Work], worker: _Worker) -> None:
    code = worker.process.exitcode
    cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    if worker.task_in_hand.value == _NO_TASK:
        raise HairjaxError(f"a training process {cause} outside any run: see its output above")
    tasks[worker.task_in_hand.value].fail(f"its process {cause}")


def _work(pickled: bytes, gpu: str | None, in_hand: Any, level: int) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    log_to_stderr(level)
    tasks: Sequence[Work] = cloudpickle.loads(pickled)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        if gpu is not None:  # Several progress bars would overwrite each other.
            nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
            stack.enter_context(contextlib.redirect_stderr(nowhere))
        for in_hand.value, task in enumerate(tasks):
            try:
                task.attempt(f"[{in_hand.value + 1}/{len(tasks)}] ")
            except OSError as error:  # On a full disk, not even the failure can be recorded.
                sys.exit(str(error))
        in_hand.value = _NO_TASK


def _stop_with_parent() -> None:
    """A launch that is killed outright must not leave a GPU busy."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


@contextlib.contextmanager
def _sigterm_raises() -> Iterator[None]:
    """So that a terminated launch waits for its workers to save."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
