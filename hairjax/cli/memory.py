"""A setting of the whole process, which only a command may make."""

import ctypes
import os
import platform
from pathlib import Path


def keep_freed_memory() -> None:
    """Make glibc reuse blocks of up to 2 GB, and not hand them back to the kernel.

    On a CPU, XLA allocates one large block for each step, and faulting its pages in afresh can
    cost as much as the arithmetic. Larger blocks are still handed back, as the heap may come to
    hold three copies. This works best before JAX starts its threads.
    """
    if platform.libc_ver()[0] != "glibc" or Path("/dev/nvidiactl").exists():
        return
    mallopt = ctypes.CDLL(None).mallopt
    trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # malloc.h's numbers for them.
    if mallopt(mmap_threshold, 2**31 - 1):  # Refused before glibc 2.35.
        mallopt(trim_threshold, -1)
        mallopt(arena_max, 1)
        # A study's workers read these as they start.
        os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**31 - 1))
        os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**62))
        os.environ.setdefault("MALLOC_ARENA_MAX", "1")
