"""The audit that ends a run: its options, and never replacing another audit with it."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

from hairjax import files
from hairjax.audit import AuditOptions
from hairjax.audit import folder as audits
from hairjax.config import Eval
from hairjax.errors import HairjaxError
from hairjax.runs import folder as runs
from hairjax.runs.seen import Seen
from hairjax.training.inputs import Rows

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def options(test_set: Rows, config: Eval, also_seen: Seen | None) -> AuditOptions:
    return AuditOptions(
        where=test_set.where,
        flip=config.flip,
        dprime_only=config.dprime_only,
        all_men=config.all_men,
        insist=config.insist,
        also_seen=also_seen,
    )


def refuse_other_audit(workdir: Path, test_set: Rows, config: Eval) -> None:
    """Pass unless the run's `evaluation` holds results that this audit would not give again."""
    out, mark = workdir / runs.EVALUATION, workdir / runs.AUDITED
    if not (audit := _finished_audit(out)):
        return
    own = files.read_record(mark, FORMAT_VERSION) if mark.exists() else {}
    differences = {
        "a different test set": not test_set.chosen.has_fingerprint(audit["data"]["fingerprint"]),
        "a different eval.flip": audit["settings"]["flip"] != config.flip,
        "all pairs": config.dprime_only and not audit["settings"]["dprime_only"],
        "another command": own and own["audit"] != _digest(out),
        **{f"a different eval.{k}": own.get(k, v) != v for k, v in _choices(config).items()},
    }
    for name, differs in differences.items():
        if differs:
            raise HairjaxError(
                f"{out} holds results of {name}: move that folder, or run "
                f"`hairjax evaluate --model {workdir}` with an --out of its own",
                "other_audit",
            )


def keep_unknown_audit(workdir: Path) -> None:
    """Copy an audit that no `audited.json` vouches for, since a user may have put it there."""
    out = workdir / runs.EVALUATION
    if _finished_audit(out) and not (workdir / runs.AUDITED).exists():
        kept = out.with_name(f"{out.name}-{_digest(out)[:10]}")
        shutil.copytree(out, kept, dirs_exist_ok=True)
        logger.info(f"The earlier audit is kept in {kept}")
    (workdir / runs.AUDITED).unlink(missing_ok=True)


def mark_audit(workdir: Path, config: Eval) -> None:
    fields = {"audit": _digest(workdir / runs.EVALUATION), **_choices(config)}
    files.write_record(workdir / runs.AUDITED, FORMAT_VERSION, fields)


def _choices(config: Eval) -> dict[str, Any]:
    return {"all_men": config.all_men, "insist": sorted(config.insist)}


def _finished_audit(out: Path) -> dict[str, Any] | None:
    if not (out / audits.RECORD).exists():
        return None
    audit = files.read_record(out / audits.RECORD, audits.FORMAT_VERSION)
    return audit if audit["finished"] else None


def _digest(out: Path) -> str:
    return hashlib.sha256((out / audits.RECORD).read_bytes()).hexdigest()
