"""Timing pieces of work side by side, each in a process of its own."""

import dataclasses
import itertools
import multiprocessing
import pkgutil
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    candidates: tuple[str, ...] = ()
    """Those of `benchmarks.candidates` to switch on."""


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


def compare(*rows: Row, warm_up_together: bool = False) -> None:
    """Time the cases one at a time, and print each row as it ends, with hairjax's relative speed.

    Compiling all cases at once saves minutes, but their first times then say little.
    """
    cases = [case for row in rows for case in row.cases.values()]
    waves = [cases] if warm_up_together else [[case] for case in cases]
    results = itertools.chain.from_iterable(map(_measure, waves))
    for row in rows:
        print(f"\n{row.title}")
        own = [next(results) for _ in row.cases]
        for name, result in zip(row.cases, own, strict=True):
            print(f"  {name:<38}{_described(result, own[0], row.unit)}", flush=True)


def _described(result: Result | None, ours: Result | None, unit: str) -> str:
    if result is None:
        return "FAILED: its error is above"
    seconds = result.seconds_per_item
    value = f"{seconds:.3g}" if unit == "s" else f"{1 / seconds:,.1f}"
    said = f"first {result.first_seconds:5.1f} s   peak {result.peak_gigabytes:4.1f} GB"
    if ours and result is not ours:
        said += f"   hairjax is {seconds / ours.seconds_per_item:.2f}×"
    return f"{value:>10} {unit:<9} {said}"


def _measure(cases: Sequence[Case]) -> Iterator[Result | None]:
    """A case that fails, as for want of memory, does not cost the others their results."""
    context = multiprocessing.get_context("spawn")
    children = []
    for case in cases:
        ours, theirs = context.Pipe()
        process = context.Process(target=_child, args=(case, theirs))
        process.start()
        theirs.close()
        children.append((process, ours))
    try:
        are_ready = [_received(pipe) for _, pipe in children]
        for is_ready, (process, pipe) in zip(are_ready, children, strict=True):
            if is_ready:
                pipe.send("go")
            result = _received(pipe)
            process.join()
            yield result
    finally:
        for process, _ in children:
            process.kill()


def _received(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except EOFError:
        return None


def _child(case: Case, pipe: Connection) -> None:
    if case.keeps_memory:
        pkgutil.resolve_name("hairjax.cli.memory:keep_freed_memory")()
    if case.candidates:
        pkgutil.resolve_name("benchmarks.candidates:switch_on")(case.candidates)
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
