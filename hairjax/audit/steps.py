"""From an audit's checked inputs to its result."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hairjax.audit.correction.applying import with_corrected
from hairjax.audit.embeddings import Embedded, Source, describe_embeddings
from hairjax.audit.evaluation import Evaluation
from hairjax.audit.inputs import AuditInputs, Tabled
from hairjax.inference import Matcher, cache
from hairjax.scoring import Audit
from hairjax.scoring.all_pairs import AllPairs
from hairjax.scoring.full_audit import audit_scores
from hairjax.scoring.listed import listed_scores
from hairjax.scoring.suspects import with_paths


def embed(
    inputs: AuditInputs, out: Path | None = None, reuse: Sequence[Path] = ()
) -> dict[str, Embedded]:
    """Each matcher's embeddings. Those in `out` or `reuse` are reused, and new ones go to `out`."""
    embedded = {
        name: each if isinstance(each, Embedded) else _run(each, inputs, out, reuse)
        for name, each in inputs.matchers.items()
        if not isinstance(each, Tabled)
    }
    return with_corrected(embedded, inputs.correction)


def score(inputs: AuditInputs, embedded: Mapping[str, Embedded]) -> Audit:
    """The statistics of all pairs, or of those that a table or a verification set lists."""
    scores = {name: m.scores for name, m in inputs.matchers.items() if isinstance(m, Tabled)}
    for name, faces in inputs.faces(embedded).items():
        if (pairs := inputs.scored.pairs) is None:
            scores[name] = AllPairs(faces)
        else:  # Such a set names no people, so a pair outside its list may be one person.
            scores[name] = listed_scores(faces, pairs.first, pairs.second)
    return audit_scores(scores, inputs.point)


def find(inputs: AuditInputs, embedded: Mapping[str, Embedded], scored: Audit) -> Evaluation:
    """The statistics with the optional tables, and all that their reader must be told."""
    fields, notes = vars(scored).copy(), [*inputs.notes, *scored.notes]
    for extra in inputs.extras.values():
        tables, said = extra(embedded, scored)
        fields |= tables
        notes += said
    fields["suspects"] = with_paths(scored.suspects, inputs.scored.manifest["path"])
    fields["notes"] = tuple(notes)
    return Evaluation(**fields, inputs=inputs, embedded=dict(embedded))


def _run(model: Matcher, inputs: AuditInputs, out: Path | None, reuse: Sequence[Path]) -> Embedded:
    dataset, flip = inputs.dataset, inputs.options.flip
    values = cache.embed_unsaved(model, dataset, flip, reuse, out)
    origin = f"the output of {model.name}"
    fingerprint = model.fingerprint or describe_embeddings(values, "", origin).source.fingerprint
    description = f"{model.description}; {'with' if flip else 'without'} test-time flip"
    paths = np.char.encode(dataset.manifest["path"].to_numpy(str))
    about = model.name, description, fingerprint
    saved = cache.Saved(values, paths, dataset.content_hashes, *about, flip)
    if out:
        cache.save(saved, out)
    return Embedded(Source(*about, model.sha256), values, origin, saved)
