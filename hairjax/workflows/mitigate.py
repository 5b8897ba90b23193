"""Fit a correction of a matcher's embeddings, and try it on held-out people."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from hairjax import audit
from hairjax.audit.correction.verdict import judge
from hairjax.data import Dataset
from hairjax.mitigation.learning import LearnFrom, learn, plan_lesson
from hairjax.mitigation.result import Mitigation, held
from hairjax.workflows.evaluate import own_evaluations


def mitigate(
    data: str | Path | Dataset,
    out: str | Path | None = None,
    *,
    learn_from: LearnFrom = "auto",
    fmr: float = 1e-3,
    per_subject: int | None = 6,
    **flags: Any,
) -> Mitigation:
    """Correct one of `models` or `embeddings`. Files are written only if `out` is given.

    `flags` are those of `evaluate` that choose the faces and the matcher, and `donors`.
    """
    out, donors = Path(out) if out else None, flags.pop("donors", None)
    if "model" in flags:
        flags["models"] = flags.pop("model")
    inputs = audit.open_inputs(data, audit.AuditOptions(fmr=fmr, per_subject=per_subject, **flags))
    lesson = plan_lesson(inputs, learn_from, donors)
    with held(out) if out else contextlib.nullcontext():
        ((name, embedded),) = audit.embed(inputs, out, own_evaluations(inputs)).items()
        inputs.faces({name: embedded})
        correction, strength, table = learn(lesson, embedded.values[inputs.keep], fmr)
    correction = dataclasses.replace(correction, recommended=judge(table).recommended)
    model = dataclasses.replace(embedded.source, name=name)
    result = Mitigation(correction, strength, table, lesson, model, out)
    if out:
        result.save(out)
    return result
