"""Audit matchers on a test set."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hairjax import audit
from hairjax.audit import AuditOptions, Evaluation, folder
from hairjax.audit.inputs import AuditInputs
from hairjax.data import Dataset
from hairjax.runs.folder import EVALUATION


def evaluate(
    data: str | Path | Dataset | None = None,
    out: str | Path | None = None,
    options: AuditOptions | None = None,
    **flags: Any,
) -> Evaluation:
    """Audit `models` and `embeddings` on `data`, or `scores`.

    Files are written only if `out` is given. `flags` are those of the command, which are the
    fields of `AuditOptions`.
    """
    options = dataclasses.replace(options or AuditOptions(), **flags)
    return run_audit(audit.open_inputs(data, options), Path(out) if out else None)


def run_audit(inputs: AuditInputs, out: Path | None, earlier: Sequence[Path] = ()) -> Evaluation:
    """The steps after the first. Embeddings are reused from `earlier` audits, and a run's own."""
    with folder.held(out) if out else contextlib.nullcontext():
        embedded = audit.embed(inputs, out, [*earlier, *own_evaluations(inputs)])
    result = dataclasses.replace(
        audit.find(inputs, embedded, audit.score(inputs, embedded)), out=out
    )
    if out:
        result.save(out)
    return result


def own_evaluations(inputs: AuditInputs) -> list[Path]:
    """Where those of the models that are runs keep their own audit, with its embeddings."""
    models = inputs.options.models
    paths = models.values() if isinstance(models, Mapping) else models
    return [Path(path, EVALUATION) for path in paths if isinstance(path, str | Path)]
