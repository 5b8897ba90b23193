"""The training log: a CSV row for every step, TensorBoard, and the progress bar."""

import collections
import csv
import time
from pathlib import Path

import jax
import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tqdm import tqdm

from hairjax import devices, files
from hairjax.runs import folder as runs
from hairjax.training.step import Metrics

FIRST_COLUMNS = ("step", "epoch", "loss", "norm", "learning_rate", "eligible", "augmented")
SECONDS_BETWEEN_READS = 2.0


class DivergedError(ArithmeticError):
    """The loss or the weights stopped being finite."""


class MetricsLog:
    """Collects each step's metrics while they are still on the device, and reads them in bulk."""

    def __init__(self, folder: Path, steps: range, total: int, epoch: int, batch_size: int) -> None:
        """Log `steps` of `total`, where an epoch has `epoch` steps."""
        self._step, self._epoch, self._batch_size = steps.start, epoch, batch_size
        self._queued: collections.deque[Metrics] = collections.deque()
        self._done: list[Metrics] = []
        self._read_at = time.monotonic()
        # Unbounded, the host would queue minutes of CPU work that a stop must then wait for.
        self._lead = 1 if devices.is_cpu() else 4
        self._counts = np.zeros(2)
        is_main = devices.is_main_process()
        self._bar = tqdm(
            desc="Training", initial=steps.start, total=total, unit="step", disable=not is_main
        )
        self._path = folder / runs.METRICS if is_main else None
        if self._path:
            self._columns = _cut_back(self._path, steps.start)
            (folder / runs.TENSORBOARD).mkdir(exist_ok=True)
            # SummaryWriter's thread would die on a full disk, and leave its queue to block us.
            self._board = EventsWriter(str(folder / runs.TENSORBOARD / "events"))
            restart = SessionLog(status=SessionLog.START)
            self._board.write_event(Event(step=steps.start + 1, session_log=restart))

    def close(self) -> None:
        self._bar.close()
        if self._path:
            self._board.close()

    @property
    def augment_rate(self) -> float:
        """The share of the eligible images so far that were given new hair."""
        return float(self._counts[1] / max(self._counts[0], 1))

    def add(self, metrics: Metrics) -> None:
        """Take a step's metrics. It waits only for a step that has later ones queued behind it."""
        self._queued.append(metrics)
        if len(self._queued) > self._lead:
            self._done.append(jax.block_until_ready(self._queued.popleft()))
            if time.monotonic() - self._read_at > SECONDS_BETWEEN_READS:
                self._read()

    def flush(self) -> None:
        """Wait for every step so far, and log it."""
        self._done.extend(self._queued)
        self._queued.clear()
        if self._done:
            self._read()

    def _read(self) -> None:
        values = jax.device_get(self._done)
        self._done.clear()
        now = time.monotonic()
        speed = len(values) * self._batch_size / (now - self._read_at)
        steps = self._step + 1 + np.arange(len(values))
        self._read_at, self._step = now, int(steps[-1])

        table: dict[str, np.ndarray] = {"step": steps, "epoch": (steps - 1) // self._epoch + 1}
        for name in (*FIRST_COLUMNS[2:], *values[0]):
            table[name] = np.array([metrics[name] for metrics in values], np.float32)
        table["augment_rate"] = table["augmented"] / np.maximum(table["eligible"], 1)
        table["images_per_second"] = np.full(len(steps), speed)
        self._counts += table["eligible"].sum(), table["augmented"].sum()
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                if not self._columns:
                    self._columns = list(table)
                    csv.writer(file, lineterminator="\n").writerow(self._columns)
                formats = ["%d", "%d", *["%.7g"] * (len(self._columns) - 2)]
                np.savetxt(file, np.column_stack([table[n] for n in self._columns]), formats, ",")
            means = [Summary.Value(tag=n, simple_value=table[n].mean()) for n in self._columns[2:]]
            event = Event(wall_time=time.time(), step=self._step, summary=Summary(value=means))
            self._board.write_event(event)
            self._board.flush()

        summary = (
            f"loss {table['loss'].mean():.3f}, lr {table['learning_rate'][-1]:.3g}, "
            f"{speed:,.0f} images/s"
        )
        if self._counts[0]:
            summary += f", augmented {self.augment_rate:.1%}"
        self._bar.set_postfix_str(summary, refresh=False)
        self._bar.update(len(steps))
        is_finite = np.isfinite(table["loss"])
        if not is_finite.all():
            raise DivergedError(f"the loss turned NaN or infinite at step {steps[~is_finite][0]}")


def _cut_back(path: Path, step: int) -> list[str]:
    """Drop the rows past the checkpoint, which are about to be written again. Gives the header."""
    lines = path.read_text(encoding="utf-8").splitlines(True) if step and path.exists() else []
    files.write_text(path, "".join(lines[: step + 1]))
    return next(csv.reader(lines[:1]), [])
