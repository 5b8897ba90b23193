"""Audit matchers on a test set, and write the tables and the report."""

import dataclasses
import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from hairjax import devices, files
from hairjax.data import Dataset, open_dataset
from hairjax.data.manifest import find_column, refuse_case_twins
from hairjax.data.pairs import Pairs, read_pairs
from hairjax.errors import HairjaxError
from hairjax.report.audit import writing
from hairjax.report.audit.evaluation import Evaluation, Source
from hairjax.report.page import versions
from hairjax.report.text import count
from hairjax.scoring import verification_accuracy
from hairjax.scoring.faces import Faces, check_faces
from hairjax.scoring.full_audit import Settings, audit_faces
from hairjax.scoring.labels import ALL, Labels, encode_labels
from hairjax.workflows import evaluate_checks as checks
from hairjax.workflows import evaluate_folder as folder
from hairjax.workflows.evaluate_embeddings import (
    Embedded,
    Order,
    describe_embeddings,
    model_embeddings,
    own_embeddings,
)

if TYPE_CHECKING:
    from hairjax.inference import Model

logger = logging.getLogger(__name__)

SYNTHETIC = "The data is synthetic: these are drawn faces, and say nothing about real people."


def evaluate(
    data: str | Path | Dataset,
    *,
    models: "Sequence[str | Path | Model]" = (),
    embeddings: Sequence[str | Path] | Mapping[str, Any] = (),
    out: str | Path | None = None,
    where: Sequence[str] = (),
    attribute: str = "hair",
    fmr: float | None = None,
    threshold: float | None = None,
    dprime_only: bool = False,
    pairs: str | Path | None = None,
    flip: bool = True,
    color: Literal["rgb", "bgr"] | None = None,
    embeddings_order: Order | None = None,
    names: Sequence[str] = (),
    examples: bool = False,
) -> Evaluation:
    """Do what `hairjax evaluate` does. Each argument is the flag of the same name.

    `embeddings` lists files, or maps names to files or arrays. An array's rows follow `data` as
    it is passed, before `where`.
    """
    settings = Settings(fmr, threshold, dprime_only)
    if isinstance(models, str | Path) or isinstance(embeddings, str | Path | np.ndarray):
        raise HairjaxError("give models and embeddings as lists, and arrays in a dict by name")
    where = [where] if isinstance(where, str) else where
    devices.setup()
    whole = open_dataset(data)
    chosen = whole.where(where)
    listed = read_pairs(pairs, chosen.manifest) if pairs else chosen.pairs
    attribute = attribute if attribute == "hair" else _column(chosen, attribute)
    everyone = _labels(chosen, attribute)

    has_images = len(chosen.content_hashes) > 0 if models else checks.has_readable_images(chosen)
    if examples and (dprime_only or not has_images):
        raise HairjaxError("--examples needs the images and all pairs: drop it or --dprime-only")
    given = [
        own_embeddings(values, name, whole, chosen, embeddings_order, has_images)
        for name, values in _by_name(embeddings)
    ]
    if not (models or given):
        given = [_listed_features(chosen)]
    for each in given:
        check_faces(each.values, everyone, each.origin)
    loaded = [_load(model, color) for model in models]
    for model in loaded:
        logger.info(f"{model.name}: {model.description}")
    names = _names(names, [m.name for m in loaded] + [each.source.name for each in given])

    keep, warnings = (
        checks.without_copies(chosen) if has_images else (np.full(len(chosen), True), [])
    )
    dataset = chosen if keep.all() else chosen.select(keep)
    labels = everyone if keep.all() else _labels(dataset, attribute)
    test_set = _describe(chosen, labels, where, has_images)
    earlier: list[Path] = []
    if not out:
        hashes = [m.fingerprint for m in loaded] + [e.source.fingerprint for e in given]
        identity = repr((test_set.fingerprint, hashes, names, attribute, settings, flip, pairs))
        out, earlier = _default_folder(names, test_set.name, where, attribute, identity)
    out = Path(out)
    folder.claim(out)

    with files.exclusive(out):
        runs = [Path(model) for model in models if isinstance(model, str | Path)]
        embedded = [model_embeddings(m, chosen, flip, out, runs, earlier) for m in loaded] + given
        faces = {
            name: check_faces(each.values, everyone, each.origin)
            for name, each in zip(names, embedded, strict=True)
        }
        verification = _verification(faces, listed)
        faces = {n: dataclasses.replace(f.select(keep), labels=labels) for n, f in faces.items()}
        audit = audit_faces(faces, settings)

        warnings = [SYNTHETIC] * dataset.is_synthetic + [*dataset.notes, *warnings]
        for name, model in zip(names, loaded, strict=False):
            warnings += checks.trained_on(name, model.trained_subjects, labels.subject_names)
        warnings += checks.one_sided(listed)
        if not has_images:
            warnings += [w for n, f in faces.items() for w in checks.identical_embeddings(n, f)]
        notes = [f"{n}: {note}" for n, m in zip(names, loaded, strict=False) for note in m.notes]
        result = Evaluation(
            **vars(dataclasses.replace(audit, notes=(*warnings, *notes, *audit.notes))),
            data=test_set,
            models=tuple(_renamed(e, name) for name, e in zip(names, embedded, strict=True)),
            verification=verification,
            warnings=(*warnings, *notes),
            is_synthetic=dataset.is_synthetic,
            out=out,
        )
        pictures = writing.draw_faces(result, dataset, labels, has_images, examples)
        with folder.replacing(out, _record(result, vars(settings) | {"flip": flip})) as staging:
            writing.write_report(result, pictures, staging)
    return result


def _column(dataset: Dataset, name: str) -> str:
    column = find_column(dataset.manifest, name, dataset.source)
    refuse_case_twins(dataset.manifest[column], f"{column} labels", dataset.source)
    return column


def _labels(dataset: Dataset, attribute: str) -> Labels:
    table = dataset.manifest
    # To audit the groups as an attribute is to ask for the pairs that cross them.
    group = None if attribute == "group" else table.get("group")
    sex = table.get("sex", np.full(len(table), "") if "hair" in table else None)
    return encode_labels(table["subject"], table.get(attribute), group, sex, attribute)


def _by_name(embeddings: Sequence[str | Path] | Mapping[str, Any]) -> list[tuple[str, Any]]:
    if isinstance(embeddings, Mapping):
        return list(embeddings.items())
    return [(Path(file).stem, file) for file in embeddings]


def _listed_features(dataset: Dataset) -> Embedded:
    if not dataset.has_embeddings:
        raise HairjaxError("there is nothing to audit: give --model or --embeddings")
    return describe_embeddings(dataset.embeddings(), "features", dataset.source)


def _load(model: "str | Path | Model", color: Literal["rgb", "bgr"] | None) -> "Model":
    from hairjax.inference import load_model  # Flax is slow to import.

    return load_model(model, color) if isinstance(model, str | Path) else model


def _names(chosen: Sequence[str], own: list[str]) -> list[str]:
    """A distinct name for each matcher."""
    if chosen and not len(own) == len(chosen) == len(set(chosen)):
        raise HairjaxError(f"give --name once for each of the {len(own)} matchers, all different")
    numbered = [f"{name} ({own[:place].count(name) + 1})" for place, name in enumerate(own)]
    return list(chosen) or [
        n if own.count(o) > 1 else o for o, n in zip(own, numbered, strict=True)
    ]


def _renamed(embedded: Embedded, name: str) -> Source:
    return dataclasses.replace(embedded.source, name=name)


def _describe(dataset: Dataset, labels: Labels, where: Sequence[str], has_images: bool) -> Source:
    """The test set by its name alone: a report is passed around, and a path tells of its owner."""
    path = Path(dataset.source).absolute()
    name = path.parent.name if path.stem == "manifest" else path.stem
    parts = [
        f"{count(len(labels.subject), 'image')} of {count(len(labels.subject_names), 'subject')}"
    ]
    if labels.groups != (ALL,):
        parts[0] += f" in {count(len(labels.groups), 'group')}"
    if where:
        parts.append(f"where {', '.join(where)}")
    if has_images:
        return Source(name, ", ".join(parts), dataset.fingerprint())
    table = hashlib.sha256(dataset.manifest.to_csv(index=False, lineterminator="\n").encode())
    return Source(name, ", ".join([*parts, "known by their table alone"]), table.hexdigest())


def _default_folder(
    models: list[str], data: str, where: Sequence[str], attribute: str, identity: str
) -> tuple[Path, list[Path]]:
    """A folder that only the same audit replaces, and the earlier audits that are named alike."""
    parts = [*models, "on", data, *where, *[attribute] * (attribute != "hair")]
    stem = re.sub(r"[^\w-]+", "-", "-".join(parts))[:80]
    out = Path("runs", "audits", f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}")
    return out, sorted(set(out.parent.glob(f"{stem}-{'?' * 8}")) - {out})


def _verification(faces: Mapping[str, Faces], pairs: Pairs | None) -> pd.DataFrame:
    if pairs is None:
        return pd.DataFrame()
    rows = []
    for name, each in faces.items():
        folds = verification_accuracy(
            each.scores(pairs.first, pairs.second), pairs.same, pairs.folds
        )
        rows.append((name, len(pairs), len(folds), folds.mean(), folds.std()))
    return pd.DataFrame(rows, columns=["model", "n_pairs", "folds", "accuracy", "accuracy_std"])


def _record(result: Evaluation, settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "data": {**vars(result.data), "synthetic": result.is_synthetic},
        "models": [vars(model) for model in result.models],
        "settings": {**settings, "target_fmr": result.target_fmr},
        "notes": result.notes,
        "versions": versions(),
    }
