"""The folder of an audit. A new audit replaces an earlier one, and nothing else."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hairjax.errors import HairjaxError
from hairjax.files import read_record, write_record

FORMAT_VERSION = 1
RECORD = "audit.json"

_STAGING = ".audit.partial"


def claim(out: Path) -> None:
    """Refuse a folder whose files an audit might overwrite, before any work is done."""
    if out.exists() and not out.is_dir():
        raise HairjaxError(f"{out} is a file: give --out a folder")
    ours = _own_files(out)
    tables = ("dprime", "gaps", "rates", "fairness", "thresholds", "verification")
    _refuse_foreign(out, ["report.html", *(f"{name}.csv" for name in tables)], ours)


@contextlib.contextmanager
def replacing(out: Path, fields: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the earlier audit's once the block succeeds."""
    staging = out / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        old, new = _own_files(out), _files_in(staging)
        _refuse_foreign(out, new, old)
        # The old files go first, so that not even a kill leaves the tables of two audits together.
        write_record(out / RECORD, FORMAT_VERSION, {"finished": False, "files": old + new})
        for name in old:
            (out / name).unlink(missing_ok=True)
        for name in new:
            (out / name).parent.mkdir(exist_ok=True)
            (staging / name).replace(out / name)
        write_record(out / RECORD, FORMAT_VERSION, {"finished": True, **fields, "files": new})
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _own_files(out: Path) -> list[str]:
    if not (out / RECORD).exists():
        return []
    listed = read_record(out / RECORD, FORMAT_VERSION).get("files", [])
    # Whatever the record says, only files inside the folder can be deleted.
    return [name for name in _files_in(out, ("*", "figures/*", "tables/*")) if name in listed]


def _files_in(folder: Path, patterns: tuple[str, ...] = ("**/*",)) -> list[str]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _refuse_foreign(out: Path, names: list[str], ours: list[str]) -> None:
    for name in names:
        if name not in ours and (out / name).exists():
            raise HairjaxError(
                f"{out / name} exists and is not from a hairjax audit: move it, or choose another "
                "--out"
            )
