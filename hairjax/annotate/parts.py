"""Working through a dataset on all cores, in parts that are saved as they are done."""

import collections
import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from hairjax.cpus import cores
from hairjax.files import atomic
from hairjax.signals import HeldSignals

PART_SIZE = 512
PART_SECONDS = 20

Item = TypeVar("Item")
Part = dict[str, np.ndarray]


def work_in_parts(
    folder: Path,
    total: int,
    each: Callable[[int], Item],
    summarize: Callable[[Sequence[Item]], Part],
    task: str,
) -> None:
    """Call `each` on threads for the positions that `folder` lacks, and save their summaries.

    A part is named by the position after its last, so it may end anywhere. A stop signal ends one.
    """
    start = max((int(path.stem) for path in part_files(folder)), default=0)
    items: list[Item] = []
    deadline = time.monotonic() + PART_SECONDS
    pause = 0.5 if sys.stderr.isatty() else 10
    with (
        tqdm(total=total, initial=start, desc=task, unit=" images", mininterval=pause) as progress,
        HeldSignals() as held,
        _threads() as pool,
    ):
        for done, item in enumerate(_in_order(pool, each, range(start, total)), start + 1):
            items.append(item)
            progress.update()
            stop = held.number
            if stop or done == total or len(items) == PART_SIZE or time.monotonic() > deadline:
                with atomic(folder / f"{done:012d}.npz") as scratch:
                    np.savez(scratch, allow_pickle=False, **summarize(items))
                items, deadline = [], time.monotonic() + PART_SECONDS
            if stop:
                progress.write("\nSaved. Run the same command to resume.", sys.stderr)
                held.deliver(stop)


def part_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.npz"))


def read_parts(folder: Path, name: str) -> Iterator[np.ndarray]:
    """One array of each part, in order."""
    for path in part_files(folder):
        with np.load(path) as part:
            yield part[name]


def write_rows(path: Path, rows: int, blocks: Iterable[np.ndarray]) -> None:
    """Join blocks into one `.npy` file. A memory map would crash on a full disk."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        for block in blocks:
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(block)
                shape = rows, *block.shape[1:]
                np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
            file.write(block.tobytes())


@contextlib.contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """A thread per core, in place of OpenCV's own, which do poorly on such small networks."""
    pool, opencv_threads = ThreadPoolExecutor(cores()), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def _in_order(
    pool: ThreadPoolExecutor, each: Callable[[int], Item], positions: range
) -> Iterator[Item]:
    """Like `pool.map`, but at most one part ahead, so that memory does not grow with the data."""
    waiting: collections.deque[Future[Item]] = collections.deque()
    for position in positions:
        waiting.append(pool.submit(each, position))
        if len(waiting) > PART_SIZE:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
