"""How many threads can work at once. It needs no JAX, and nor does reading data."""

import os


def cores() -> int:
    """Those that this process may use. Under Slurm or `taskset`, the machine has more."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
