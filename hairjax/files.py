"""Writing outputs so that a kill or a second process cannot damage them."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from hairjax.errors import HairjaxError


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
        raise HairjaxError(
            f"{folder} is in use by another hairjax process: wait for it, or choose another folder",
            "folder_in_use",
            folder=folder,
        ) from None
    with held:
        yield


def refuse_foreign(
    folder: Path, replaced: Iterable[str], flag: str, marks: Iterable[str] = ()
) -> None:
    """Refuse a folder with files that match `replaced`, unless one of `marks` makes it ours."""
    if folder.exists() and not folder.is_dir():
        raise HairjaxError(f"{folder} is a file: give {flag} a folder")
    # Listed first, since another process may be marking and filling the folder right now.
    found = next((path for pattern in replaced for path in folder.glob(pattern)), None)
    if found and not any((folder / mark).exists() for mark in marks):
        message = f"{found} is not from this command: move it, or choose another {flag}"
        raise HairjaxError(message, "foreign_file", path=found)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_record(path: Path, version: int, fields: dict[str, Any]) -> None:
    """Write a JSON file that describes something stored, with its format version."""
    text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
    write_text(path, text + "\n")


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Read what `write_record` wrote, refusing a format newer than `version`."""
    try:
        record = json.loads(path.read_bytes())
        found = int(record["format_version"])
    except (ValueError, KeyError, TypeError):
        raise damaged(path, "restore it, or use another folder") from None
    refuse_newer(path, found, version)
    return record


def refuse_newer(path: Path, found: int, version: int) -> None:
    if found > version:
        reads = f"{path} has format version {found}, and this hairjax reads up to {version}"
        raise HairjaxError(f"{reads}: upgrade hairjax", "newer_format", path=path, version=found)


def damaged(path: Path, advice: str) -> HairjaxError:
    return HairjaxError(f"{path} is damaged: {advice}", "damaged", path=path)
