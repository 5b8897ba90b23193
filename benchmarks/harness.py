"""Timing pieces of work side by side, each in a process of its own."""

import dataclasses
import multiprocessing
import pkgutil
import resource
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

MIN_REPEATS = 3
MIN_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Work:
    """What a case returns. `run` does `items` units of work, and waits for them to finish.

    A `run` that times itself returns its seconds per item. `warm_ups` are untimed, and compile.
    """

    run: Callable[[], float | None]
    items: int = 1
    warm_ups: int = 1
    repeats: int = MIN_REPEATS


class Case(NamedTuple):
    """`module:function` that returns `Work`, and its arguments. Only the child imports it."""

    function: str
    arguments: tuple[Any, ...] = ()
    keeps_memory: bool = False
    """Whether to set malloc as `hairjax train` does, which must come before the imports."""


@dataclasses.dataclass(frozen=True)
class Row:
    """One kind of work. The first case is hairjax's, and the others are its baselines."""

    title: str
    cases: Mapping[str, Case]
    unit: str = "s"
    """Either "s", or a rate such as "images/s"."""


class Result(NamedTuple):
    seconds_per_item: float
    first_seconds: float
    peak_gigabytes: float


def compare(row: Row, warm_up_together: bool = False) -> dict[str, Result]:
    """Time a row's cases, one at a time, and print them with hairjax's speed relative to each."""
    cases = list(row.cases.values())
    waves = [cases] if warm_up_together else [[case] for case in cases]
    results = dict(zip(row.cases, (r for wave in waves for r in _measure(wave)), strict=True))
    ours = next(iter(results.values()))
    print(f"\n{row.title}")
    for name, result in results.items():
        seconds = result.seconds_per_item
        value = f"{seconds:.3g}" if row.unit == "s" else f"{1 / seconds:,.1f}"
        ratio = "" if result is ours else f"   hairjax is {seconds / ours.seconds_per_item:.2f}×"
        print(
            f"  {name:<34}{value:>10} {row.unit:<9} first {result.first_seconds:5.1f} s"
            f"   peak {result.peak_gigabytes:4.1f} GB{ratio}",
            flush=True,
        )
    return results


def _measure(cases: Sequence[Case]) -> list[Result]:
    context = multiprocessing.get_context("spawn")
    children = []
    for case in cases:
        ours, theirs = context.Pipe()
        process = context.Process(target=_child, args=(case, theirs))
        process.start()
        theirs.close()
        children.append((process, ours))
    try:
        for _, pipe in children:
            pipe.recv()
        results = []
        for process, pipe in children:
            pipe.send("go")
            results.append(pipe.recv())
            process.join()
        return results
    except EOFError:
        raise SystemExit("A case failed: its error is above.") from None
    finally:
        for process, _ in children:
            process.kill()


def _child(case: Case, pipe: Connection) -> None:
    if case.keeps_memory:
        pkgutil.resolve_name("hairjax.cli.memory:keep_freed_memory")()
    work: Work = pkgutil.resolve_name(case.function)(*case.arguments)
    warm_ups = [_time(work) for _ in range(work.warm_ups)]
    pipe.send("ready")
    pipe.recv()
    times: list[tuple[float, float]] = []
    while len(times) < work.repeats or sum(wall for wall, _ in times) < MIN_SECONDS:
        times.append(_time(work))
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(who).ru_maxrss for who in whose) * 1024 / 1e9
    median = statistics.median(per_item for _, per_item in times)
    pipe.send(Result(median, (warm_ups or times)[0][0], peak))


def _time(work: Work) -> tuple[float, float]:
    """The seconds of one run, in all and for each item."""
    start = time.perf_counter()
    own_figure = work.run()
    wall = time.perf_counter() - start
    return wall, own_figure or wall / work.items
