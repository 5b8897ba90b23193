"""The folder of an audit. A new audit replaces an earlier one, and nothing else."""

import contextlib
import dataclasses
import hashlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hairjax.audit.inputs import AuditInputs
from hairjax.files import exclusive, read_record, refuse_foreign, write_record
from hairjax.inference import Matcher

FORMAT_VERSION = 1
RECORD = "audit.json"
REPORT = "report.html"
TABLES = (
    *("dprime", "gaps", "within", "rates", "ratios", "fairness", "thresholds", "between_groups"),
    *("suspects", "enrolment", "left_out", "verification", "search"),
    *("counterfactual", "counterfactual_effects", "correction"),
)

_STAGING = ".audit.partial"


def default_folder(inputs: AuditInputs) -> tuple[Path, list[Path]]:
    """A folder that only the same audit replaces, and the earlier audits that are named alike."""
    options, attribute = inputs.options, inputs.labels.attribute
    sources = [m if isinstance(m, Matcher) else m.source for m in inputs.matchers.values()]
    hashes = [each.fingerprint for each in (inputs.test_set, *sources, inputs.correction) if each]
    settings = dataclasses.replace(options, models=(), embeddings=(), examples=False)
    digest = hashlib.sha256(repr((hashes, settings)).encode()).hexdigest()
    words = [*inputs.matchers, "on", inputs.test_set.name, *options.where]
    stem = re.sub(r"[^\w-]+", "-", "-".join(words + [attribute] * (attribute != "hair")))[:80]
    out = Path("runs", "audits", f"{stem}-{digest[:8]}")
    return out, sorted(set(out.parent.glob(f"{stem}-{'?' * 8}")) - {out})


def held(out: Path) -> contextlib.AbstractContextManager[None]:
    """Hold `out` against other processes, unless an audit might overwrite another's file there."""
    names = {REPORT, *(f"{name}.csv" for name in TABLES)}
    refuse_foreign(out, names - set(_own_files(out)), "--out")
    return exclusive(out)


@contextlib.contextmanager
def replacing(out: Path, fields: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the earlier audit's once the block succeeds."""
    staging = out / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        old, new = _own_files(out), _files_in(staging)
        refuse_foreign(out, set(new) - set(old), "--out")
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
