"""Writing outputs so that a kill or a second process cannot damage them."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from hairjax.errors import HairjaxError


class FolderInUseError(HairjaxError):
    """Another process holds the folder."""


def cache_folder() -> Path:
    """Where hairjax keeps what it can make again: `$HAIRJAX_CACHE`, else the user's cache."""
    return Path(os.environ.get("HAIRJAX_CACHE") or platformdirs.user_cache_path("hairjax"))


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept because NumPy, OpenCV and Matplotlib choose the format by it.
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it against other processes. A killed holder releases it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise FolderInUseError(
            f"{folder} is in use by another hairjax process: wait for it, or choose another folder"
        ) from None
    with held:
        yield


def write_record(path: Path, version: int, fields: dict[str, Any]) -> None:
    """Write a JSON file that describes something stored, with its format version."""
    with atomic(path) as scratch:
        text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
        scratch.write_text(text + "\n", encoding="utf-8")


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Read what `write_record` wrote, refusing a format newer than `version`."""
    try:
        record = json.loads(path.read_bytes())
        is_newer = record["format_version"] > version
    except (ValueError, KeyError, TypeError):
        raise HairjaxError(
            f"{path} is damaged or was not written by hairjax: restore it, or use another folder"
        ) from None
    if is_newer:
        raise HairjaxError(
            f"{path} has format version {record['format_version']}, and this hairjax reads up to "
            f"{version}: upgrade hairjax"
        )
    return record
