"""From an audit's checked inputs to its result."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hairjax.audit import checks
from hairjax.audit.embeddings import Embedded, Source, describe_embeddings
from hairjax.audit.evaluation import Evaluation
from hairjax.audit.inputs import AuditInputs
from hairjax.inference import Matcher, cache
from hairjax.scoring import Audit, verification_accuracy
from hairjax.scoring.faces import EmbeddedFaces, check_faces
from hairjax.scoring.full_audit import audit_faces


def embed(
    inputs: AuditInputs, out: Path | None = None, reuse: Sequence[Path] = ()
) -> dict[str, Embedded]:
    """Each matcher's embeddings. Those in `out` or `reuse` are reused, and new ones go to `out`."""
    return {
        name: each if isinstance(each, Embedded) else _run(each, inputs, out, reuse)
        for name, each in inputs.matchers.items()
    }


def score(inputs: AuditInputs, embedded: Mapping[str, Embedded]) -> Audit:
    """The statistics of all pairs."""
    return audit_faces({name: _kept(inputs, each) for name, each in embedded.items()}, inputs.point)


def find(inputs: AuditInputs, embedded: Mapping[str, Embedded], scored: Audit) -> Evaluation:
    """The statistics with the listed pairs' accuracy, and all that their reader must be told."""
    notes, accuracies = list(inputs.notes), []
    for name, each in embedded.items():
        faces = _kept(inputs, each)
        if not inputs.has_images:
            notes += checks.identical_embeddings(name, faces)
        if pairs := inputs.listed:  # A list is scored as it is, with any copies in it.
            everyone = dataclasses.replace(faces, rows=np.arange(len(each.values)))
            scores = everyone.scores(pairs.first, pairs.second)
            folds = verification_accuracy(scores, pairs.same, pairs.folds)
            sizes = {"model": name, "n_pairs": len(pairs), "folds": len(folds)}
            accuracies.append({**sizes, "accuracy": folds.mean(), "accuracy_std": folds.std()})
    return Evaluation(
        **vars(dataclasses.replace(scored, notes=(*notes, *scored.notes))),
        inputs=inputs,
        embedded=dict(embedded),
        verification=pd.DataFrame(accuracies),
    )


def _run(model: Matcher, inputs: AuditInputs, out: Path | None, reuse: Sequence[Path]) -> Embedded:
    dataset, flip = inputs.dataset, inputs.options.flip
    values = cache.embed_unsaved(model, dataset, flip, [out, *reuse] if out else reuse)
    origin = f"the output of {model.name}"
    fingerprint = model.fingerprint or describe_embeddings(values, "", origin).source.fingerprint
    description = f"{model.description}; {'with' if flip else 'without'} test-time flip"
    paths = np.char.encode(dataset.manifest["path"].to_numpy(str))
    about = model.name, description, fingerprint
    saved = cache.Saved(values, paths, dataset.content_hashes, *about, flip)
    if out:
        cache.save(saved, out)
    return Embedded(Source(*about), values, origin, saved)


def _kept(inputs: AuditInputs, embedded: Embedded) -> EmbeddedFaces:
    return check_faces(embedded.values, inputs.labels, embedded.origin, inputs.keep)
