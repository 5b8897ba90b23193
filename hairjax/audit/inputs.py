"""The first step of an audit: opening all that it reads, and checking it."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool

from hairjax import devices
from hairjax.audit import checks
from hairjax.audit.embeddings import Embedded, Order, Source, describe_embeddings, own_embeddings
from hairjax.data import Dataset, open_dataset
from hairjax.data.manifest import find_column, refuse_case_twins
from hairjax.data.pairs import ListedPairs, read_pairs
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher, load_model
from hairjax.inference.matcher import as_matcher
from hairjax.notes import Note, warning
from hairjax.report.text import count
from hairjax.scoring.faces import check_faces
from hairjax.scoring.full_audit import OperatingPoint
from hairjax.scoring.labels import ALL, Labels, encode_labels

logger = logging.getLogger(__name__)

_SYNTHETIC = "The data is synthetic: these are drawn faces, and say nothing about real people."


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The flags of `hairjax evaluate`.

    Attributes:
        models: paths, loaded matchers, functions of the images, or objects with an `embed`.
        embeddings: files or arrays, whose rows follow the data as it is passed, before `where`.
            Either may be a list, or a dict by name.
    """

    models: Sequence[Any] | Mapping[str, Any] = ()
    embeddings: Sequence[Any] | Mapping[str, Any] = ()
    where: Sequence[str] = ()
    attribute: str = "hair"
    fmr: float | None = None
    threshold: float | None = None
    dprime_only: bool = False
    pairs: str | Path | None = None
    flip: bool = True
    color: Literal["rgb", "bgr"] | None = None
    embeddings_order: Order | None = None
    names: Sequence[str] = ()
    examples: bool = False

    def __post_init__(self) -> None:
        for name in ("models", "embeddings", "where", "names"):
            value = getattr(self, name)
            if isinstance(value, str) or not isinstance(value, Sequence | Mapping):
                object.__setattr__(self, name, [value])


@dataclasses.dataclass(frozen=True)
class AuditInputs:
    """An audit that is ready to run.

    Attributes:
        dataset: the rows that `where` chose. Embeddings and listed pairs follow these.
        keep: which of them are scored, and `labels` the labels of those.
        matchers: by name, each to be run or already embedded.
    """

    options: AuditOptions
    point: OperatingPoint
    dataset: Dataset
    has_images: bool
    keep: Bool[np.ndarray, " images"]
    labels: Labels
    test_set: Source
    listed: ListedPairs | None
    matchers: dict[str, Matcher | Embedded]
    notes: tuple[Note, ...]


def open_inputs(data: str | Path | Dataset, options: AuditOptions) -> AuditInputs:
    """Whatever can be refused without running a matcher is refused here."""
    point = OperatingPoint(options.fmr, options.threshold, options.dprime_only)
    devices.setup()
    whole = open_dataset(data)
    dataset = whole.where(options.where)
    listed = read_pairs(options.pairs, dataset.manifest) if options.pairs else dataset.pairs
    labels = label_images(dataset, options.attribute)
    has_images = (
        len(dataset.content_hashes) > 0 if options.models else checks.has_readable_images(dataset)
    )
    if options.examples and (options.dprime_only or not has_images):
        raise HairjaxError("--examples needs the images and all pairs: drop it or --dprime-only")
    given = [
        own_embeddings(values, name, whole, dataset, options.embeddings_order, has_images)
        for name, values in _embeddings_by_name(options.embeddings)
    ]
    if not (options.models or given):
        if not dataset.has_embeddings:
            raise HairjaxError("there is nothing to audit: give --model or --embeddings")
        given = [describe_embeddings(dataset.embeddings(), "features", dataset.source)]
    for each in given:
        check_faces(each.values, labels, each.origin)
    loaded = _load(options)
    names = _names(options.names, [m.name for m in loaded] + [each.source.name for each in given])

    keep, notes = (
        checks.without_copies(dataset) if has_images else (np.full(len(dataset), True), [])
    )
    if not keep.all():
        labels = label_images(dataset.select(keep), options.attribute)
    notes[:0] = [warning("dataset", "{text}", text=text) for text in dataset.notes]
    notes[:0] = [warning("synthetic", _SYNTHETIC)] * dataset.is_synthetic
    for name, model in zip(names, loaded, strict=False):
        notes += checks.trained_on(name, model.trained_subjects, labels.subject_names)
        notes += [note.about(name) for note in model.notes]
    notes += checks.one_sided(listed)
    test_set = _describe(dataset, labels, options.where, has_images)
    matchers: dict[str, Any] = dict(zip(names, [*loaded, *given], strict=True))
    return AuditInputs(
        options, point, dataset, has_images, keep, labels, test_set, listed, matchers, tuple(notes)
    )


def label_images(dataset: Dataset, attribute: str) -> Labels:
    table = dataset.manifest
    if attribute != "hair":
        attribute = find_column(table, attribute, dataset.source)
        refuse_case_twins(table[attribute], f"{attribute} labels", dataset.source)
    # To audit the groups as an attribute is to ask for the pairs that cross them.
    group = None if attribute == "group" else table.get("group")
    sex = table.get("sex", np.full(len(table), "") if "hair" in table else None)
    return encode_labels(table["subject"], table.get(attribute), group, sex, attribute)


def _embeddings_by_name(given: Sequence[Any] | Mapping[str, Any]) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(Path(x).stem if isinstance(x, str | Path) else "embeddings", x) for x in given]


def _load(options: AuditOptions) -> list[Matcher]:
    models, loaded = options.models, []
    for name, model in models.items() if isinstance(models, Mapping) else [("", m) for m in models]:
        is_path = isinstance(model, str | Path)
        matcher = load_model(model, options.color) if is_path else as_matcher(model)
        loaded.append(dataclasses.replace(matcher, name=name or matcher.name))
        logger.info(f"{loaded[-1].name}: {matcher.description}")
    return loaded


def _names(chosen: Sequence[str], own: list[str]) -> list[str]:
    """A distinct name for each matcher."""
    if chosen and not len(own) == len(chosen) == len(set(chosen)):
        raise HairjaxError(f"give --name once for each of the {len(own)} matchers, all different")
    numbered = [f"{name} ({own[:place].count(name) + 1})" for place, name in enumerate(own)]
    return list(chosen) or [
        n if own.count(o) > 1 else o for o, n in zip(own, numbered, strict=True)
    ]


def _describe(dataset: Dataset, labels: Labels, where: Sequence[str], has_images: bool) -> Source:
    """The test set by its name alone: a report is passed around, and a path tells of its owner."""
    path = Path(dataset.source).absolute()
    name = path.parent.name if path.stem == "manifest" else path.stem
    size = f"{count(len(labels.subject), 'image')} of {count(len(labels.subject_names), 'subject')}"
    if labels.groups != (ALL,):
        size += f" in {count(len(labels.groups), 'group')}"
    if where:
        size += f", where {', '.join(where)}"
    if has_images:
        return Source(name, size, dataset.fingerprint())
    table = hashlib.sha256(dataset.manifest.to_csv(index=False, lineterminator="\n").encode())
    return Source(name, f"{size}, known by their table alone", table.hexdigest())
