"""The training log: a CSV row for every step, TensorBoard, and the progress bar."""

import collections
import contextlib
import csv
import io
import itertools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tqdm import tqdm

from hairjax import devices, files, hosts
from hairjax.runs import folder as runs
from hairjax.training.step import KINDS, Metrics

logger = logging.getLogger(__name__)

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
        is_main = hosts.is_main()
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

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Time that is not training's, and does not count in its speed."""
        start = time.monotonic()
        yield
        self._read_at += time.monotonic() - start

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
        sums = np.array([metrics.pop("sums") for metrics in values])
        for name in dict.fromkeys(itertools.chain(FIRST_COLUMNS[2:], *values)):
            table[name] = np.array([metrics.get(name, np.nan) for metrics in values], np.float32)
        means = sums[..., 1:] / np.where(sums[..., :1] > 0, sums[..., :1], np.nan)
        for name, by_kind in zip(("norm", "margin"), means.T, strict=False):
            table |= {f"{name}_{kind}": mean for kind, mean in zip(KINDS, by_kind, strict=True)}
        table["augment_rate"] = table["augmented"] / np.maximum(table["eligible"], 1)
        table["images_per_second"] = np.full(len(steps), speed)
        self._counts += table["eligible"].sum(), table["augmented"].sum()
        if self._path:
            self._write(self._path, table)

        if figures := [f"{n} {x[-1]:.4g}" for n, x in table.items() if _is_shown(n, x[-1])]:
            self._bar.clear()
            logger.info(f"Step {self._step:,}: {', '.join(figures)}")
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

    def _write(self, path: Path, table: dict[str, np.ndarray]) -> None:
        if new := sorted(table.keys() - set(self._columns), key=list(table).index):
            self._columns += new
            rows = path.read_text(encoding="utf-8").splitlines()[1:]
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerow(self._columns)
            files.write_text(
                path, text.getvalue() + "".join(f"{r}{',' * len(new)}\n" for r in rows)
            )
        absent, text = np.full(len(table["step"]), np.nan), io.StringIO()
        numbers = np.column_stack([table.get(name, absent) for name in self._columns])
        np.savetxt(text, numbers, ["%d", "%d", *["%.7g"] * (len(self._columns) - 2)], ",")
        with path.open("a", encoding="utf-8") as file:
            file.write(text.getvalue().replace("nan", ""))
        means = [
            Summary.Value(tag=name, simple_value=np.nanmean(column))
            for name, column in zip(self._columns[2:], numbers.T[2:], strict=True)
            if not np.isnan(column).all()
        ]
        event = Event(wall_time=time.time(), step=self._step, summary=Summary(value=means))
        self._board.write_event(event)
        self._board.flush()


def _is_shown(name: str, value: float) -> bool:
    return name.startswith(("accuracy/", "dprime/")) and not np.isnan(value)


def _cut_back(path: Path, step: int) -> list[str]:
    """Drop the rows past the checkpoint, which are about to be written again. Gives the header."""
    lines = path.read_text(encoding="utf-8").splitlines(True) if step and path.exists() else []
    files.write_text(path, "".join(lines[: step + 1]))
    return next(csv.reader(lines[:1]), [])
