"""Keeping JAX's folder of compiled programs sound and small."""

import contextlib
import zlib
from pathlib import Path

MAX_BYTES = 2 << 30

_ZSTD = b"\x28\xb5\x2f\xfd"


def tidy(folder: Path) -> None:
    """Drop damaged entries, which JAX never replaces, and the least recently used past the limit.

    JAX's own limit needs a lock around every read, and fails on entries written without it.
    """
    stamp = folder / ".checked"
    with contextlib.suppress(OSError):  # The folder may be absent, read-only, or being tidied.
        since = stamp.stat().st_mtime if stamp.exists() else 0
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        stamp.touch()
        kept = 0
        for path, status in sorted(entries.items(), key=lambda entry: -entry[1].st_atime):
            if kept + status.st_size > MAX_BYTES or (status.st_mtime >= since and _is_cut(path)):
                path.unlink(missing_ok=True)
            else:
                kept += status.st_size


def _is_cut(path: Path) -> bool:
    data = path.read_bytes()
    try:
        if data.startswith(_ZSTD):  # As JAX writes where that library is installed.
            import pyarrow

            pyarrow.input_stream(pyarrow.py_buffer(data), compression="zstd").read()
        else:
            zlib.decompress(data)
    except (zlib.error, OSError):
        return True
    return False
