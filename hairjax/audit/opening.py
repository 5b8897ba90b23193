"""The first step of an audit: opening all that it reads, and checking it."""

import dataclasses
import functools
import hashlib
import logging
import operator
from collections.abc import Iterable
from pathlib import Path

from hairjax import devices
from hairjax.audit import extras, selection
from hairjax.audit.correction.applying import open_correction
from hairjax.audit.embeddings import Embedded, Source
from hairjax.audit.inputs import AuditInputs, Tabled
from hairjax.audit.labelling import label_images, stated
from hairjax.audit.matchers import distinct_names, open_matchers
from hairjax.audit.options import AuditOptions
from hairjax.audit.score_tables import open_scores
from hairjax.audit.selection import Selection
from hairjax.data import Dataset, open_dataset
from hairjax.data.alignment_check import require_aligned
from hairjax.data.dataset import LABELS
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher
from hairjax.notes import Note, warning
from hairjax.report.text import count
from hairjax.runs.seen import Seen
from hairjax.scoring.labels import ALL, Labels

logger = logging.getLogger(__name__)

_SYNTHETIC = "The data is synthetic: these are drawn faces, and say nothing about real people."
_UNCHECKED = {
    "order": "The order of the embeddings was not checked against the labels, on request.",
    "alignment": "The alignment of the faces was not checked, on request.",
}


def open_inputs(data: str | Path | Dataset | None, options: AuditOptions) -> AuditInputs:
    """Whatever can be refused without running a matcher is refused here."""
    devices.setup()
    whole = None if data is None else open_dataset(data)
    if options.scores:
        inputs = _with_scores(whole, options)
    elif whole is None:
        raise HairjaxError("there is nothing to audit: give --data, or --scores")
    else:
        inputs = _with_faces(whole, options)
    if options.examples and not inputs.has_images:
        raise HairjaxError("--examples needs every image: restore them, or drop it")
    return dataclasses.replace(inputs, extras=extras.plan(inputs))


def check_test_set(whole: Dataset, options: AuditOptions) -> None:
    """Before a model is trained, refuse what its audit would. `also_seen` is its training set."""
    dataset = whole.where(options.where)
    label_images(dataset, options)
    _refuse_unfit_images(dataset, options)
    for note in selection.without_trained(dataset, whole, options.also_seen, options).notes:
        logger.warning(f"In the evaluation: {note}")


def _with_faces(whole: Dataset, options: AuditOptions) -> AuditInputs:
    dataset = whole.where(options.where)
    matchers = open_matchers(whole, dataset, options)
    models = {name: each for name, each in matchers.items() if isinstance(each, Matcher)}
    given = {name: each for name, each in matchers.items() if isinstance(each, Embedded)}
    if models:
        _refuse_unfit_images(dataset, options)
    correction, fitted_on, notes = None, None, list[Note]()
    if options.correction:
        correction, fitted_on, notes = open_correction(options.correction, matchers, dataset)
    notes += [note.about(name) for name, model in models.items() for note in model.notes]
    seen = _union([options.also_seen, fitted_on, *(each.trained_on for each in matchers.values())])
    unseen = selection.without_trained(dataset, whole, seen, options)
    copies = selection.copies_in(dataset, [each.values for each in given.values()])
    chosen, labels = _narrowed(dataset, selection.without_copies(unseen, copies, options), options)
    has_images = not copies.unreadable.any()
    inputs = AuditInputs(
        options=options,
        dataset=dataset,
        has_images=has_images,
        selection=chosen,
        labels=labels,
        test_set=_describe(dataset, labels, options, has_images),
        matchers=matchers,
        notes=(*_notes(dataset, options), *chosen.notes, *notes),
        correction=correction,
    )
    inputs.faces(given)  # Refuses those that have no cosine.
    for each in given.values() if "copies" not in options.insist else ():
        selection.refuse_stand_ins(dataset, copies, each.values, each.origin)
    return inputs


def _with_scores(whole: Dataset | None, options: AuditOptions) -> AuditInputs:
    table = open_scores(whole, options)
    dataset = table.dataset.where(options.where)
    chosen, has_images = selection.everyone(dataset), False
    if whole is not None:
        copies = selection.copies_in(dataset, [])
        chosen = selection.without_copies(chosen, copies, options)
        has_images = not copies.unreadable.any()
    chosen, labels = _narrowed(dataset, chosen, options)
    listed = table.select(dataset.select(chosen.keep), labels)
    names = distinct_names(options.names, [source.name for source in table.sources])
    return AuditInputs(
        options=options,
        dataset=dataset,
        has_images=has_images,
        selection=chosen,
        labels=listed.labels,
        test_set=listed.test_set,
        matchers=dict(zip(names, map(Tabled, table.sources, listed.scores), strict=True)),
        notes=(*_notes(dataset, options), *chosen.notes, *listed.notes),
    )


def _narrowed(
    dataset: Dataset, chosen: Selection, options: AuditOptions
) -> tuple[Selection, Labels]:
    """The selection once it is capped, and the labels of what it keeps."""
    labels = label_images(dataset, options)
    chosen = selection.capped(chosen, labels, options)
    if not chosen.keep.all():
        labels = label_images(dataset.select(chosen.keep), options)
    return chosen, labels


def _refuse_unfit_images(dataset: Dataset, options: AuditOptions) -> None:
    dataset.content_hashes  # noqa: B018 (reads every file, and names one that is missing)
    if "alignment" not in options.insist:
        require_aligned(dataset, flag="--insist alignment")


def _union(parts: Iterable[Seen | None]) -> Seen | None:
    """Matchers are compared on the same pairs, so whom any of them knows is left out for all."""
    known = [part for part in parts if part is not None]
    return functools.reduce(operator.or_, known) if known else None


def _notes(dataset: Dataset, options: AuditOptions) -> list[Note]:
    return [
        *[warning("synthetic", _SYNTHETIC)] * dataset.is_synthetic,
        *(warning("dataset", "{text}", text=text) for text in dataset.notes),
        *(warning(f"{k}_unchecked", text) for k, text in _UNCHECKED.items() if k in options.insist),
    ]


def _describe(dataset: Dataset, labels: Labels, options: AuditOptions, has_images: bool) -> Source:
    """The test set by its name alone: a report is passed around, and a path tells of its owner."""
    path = Path(dataset.source).absolute()
    name = path.parent.name if path.stem == "manifest" else path.stem
    images = count(len(labels.subject), "image")
    if dataset.pairs is None:
        size = f"{images} of {count(len(labels.subject_names), 'subject')}"
    else:  # It does not say how many people it shows.
        size = f"a list of {count(len(dataset.pairs), 'pair')}, with {images}"
    if labels.groups != (ALL,):
        size += f" in {count(len(labels.groups), 'group')}"
    size += stated(dataset, options.where)
    if has_images:
        columns = tuple(dict.fromkeys([*LABELS, labels.attribute]))
        return Source(name, size, dataset.fingerprint(columns=columns))
    table = hashlib.sha256(dataset.manifest.to_csv(index=False, lineterminator="\n").encode())
    return Source(name, f"{size}, known by their table alone", table.hexdigest())
