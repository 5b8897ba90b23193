"""The processes of a launch, on tasks that only leave traces in a folder."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

import pytest

from hairjax import HairjaxError, files
from hairjax.studies.workers import run_locally


@dataclasses.dataclass(frozen=True)
class Traced:
    folder: Path
    act: str = "finish"

    @property
    def is_pending(self):
        return not (self.folder / "ended").exists()

    @property
    def is_taken(self):
        with contextlib.suppress(HairjaxError), files.exclusive(self.folder):
            return False
        return True

    def attempt(self, heading):
        with contextlib.suppress(HairjaxError), files.exclusive(self.folder):
            if self.is_pending:
                getattr(self, self.act)()

    def fail(self, reason):
        (self.folder / "ended").write_text(reason)

    def finish(self):
        (self.folder / "ended").write_text(f"{os.getpid()} {os.getenv('CUDA_VISIBLE_DEVICES')}")

    def crash(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def meet(self):
        """Finish only once another task has started."""
        (self.folder / "started").touch()
        wait_for(lambda: len(list(self.folder.parent.glob("*/started"))) == 2)
        self.finish()

    def save_when_stopped(self):
        signal.signal(signal.SIGTERM, lambda *_: ((self.folder / "saved").touch(), os._exit(1)))
        (self.folder / "started").touch()
        wait_for(lambda: False)

    @property
    def ending(self):
        return (self.folder / "ended").read_text()


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


@pytest.fixture(autouse=True)
def no_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_one_process_takes_task_after_task_and_a_crash_costs_only_its_own(tmp_path):
    acts = "finish", "finish", "crash", "finish"
    tasks = [Traced(tmp_path / str(number), act) for number, act in enumerate(acts)]
    run_locally(tasks)
    assert tasks[0].ending == tasks[1].ending != tasks[3].ending
    assert tasks[2].ending == "its process was killed by SIGKILL"


def test_each_gpu_has_a_run_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    tasks = [Traced(tmp_path / name, "meet") for name in "ab"]
    run_locally(tasks)
    assert {task.ending.split()[1] for task in tasks} == {"3", "5"}


def test_a_launch_waits_for_a_held_task_and_takes_it_over_if_it_is_dropped(tmp_path):
    held, free = Traced(tmp_path / "held"), Traced(tmp_path / "free")
    launch = threading.Thread(target=run_locally, args=([held, free],))
    with files.exclusive(held.folder):
        launch.start()
        wait_for(lambda: not free.is_pending)
        assert held.is_pending and launch.is_alive()
    launch.join()
    assert not held.is_pending


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_launch_has_its_worker_save(tmp_path, number):
    task = Traced(tmp_path, "save_when_stopped")
    launch = multiprocessing.get_context("spawn").Process(target=run_locally, args=([task],))
    launch.start()
    wait_for((tmp_path / "started").exists)
    os.kill(launch.pid, number)
    launch.join()
    if number == signal.SIGKILL:
        wait_for(lambda: not task.is_taken)
    assert (tmp_path / "saved").exists()
    assert task.is_pending
