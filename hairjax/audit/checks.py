"""What would make an audit's numbers mislead: copies of images, and subjects seen in training."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

from hairjax.data import Dataset
from hairjax.data.copies import find_copies
from hairjax.data.pairs import ListedPairs
from hairjax.errors import HairjaxError
from hairjax.notes import Note, warning
from hairjax.scoring.faces import EmbeddedFaces


def has_readable_images(dataset: Dataset) -> bool:
    """Whether the images are at hand. Embeddings can be audited without them."""
    try:
        return not dataset.has_embeddings and len(dataset.content_hashes) > 0
    except HairjaxError:
        return False


def without_copies(dataset: Dataset) -> tuple[Bool[np.ndarray, " images"], list[Note]]:
    """Keep one of each set of identical files, or none if they are filed under several subjects."""
    paths = dataset.manifest["path"]
    copies = find_copies(dataset.content_hashes, dataset.manifest["subject"])
    reasons = {
        "copies": (
            copies.is_repeat & ~copies.is_disputed,
            "another of the same subject, which inflates genuine scores",
        ),
        "disputed_copies": (copies.is_disputed, "one of another subject, so a label must be wrong"),
    }
    notes = [
        warning(
            kind,
            "Left out: {images:,} image(s) byte-identical to "
            + reason
            + ". The first is {path!r}.",
            images=int(left.sum()),
            path=paths[left].iloc[0],
        )
        for kind, (left, reason) in reasons.items()
        if left.any()
    ]
    return ~(copies.is_repeat | copies.is_disputed), notes


def identical_embeddings(model: str, faces: EmbeddedFaces) -> list[Note]:
    """Without the images, copies cannot be told from a matcher that gives two the same vector."""
    suspects = faces.rows[pd.Series(faces.norms).duplicated(keep=False)]
    repeats = len(suspects) - len({hash(faces.embeddings[row].tobytes()) for row in suspects})
    said = (
        "{model} has {images:,} embedding(s) identical to another. If those images are copies, "
        "they inflate the scores: remove them."
    )
    return [warning("identical_embeddings", said, model=model, images=repeats)] * (repeats > 0)


def one_sided(pairs: ListedPairs | None) -> list[Note]:
    if pairs is None or pairs.same.any() != pairs.same.all():
        return []
    said = "The listed pairs are all {pairs} pairs, so any matcher's accuracy on them is 1."
    return [warning("one_sided_pairs", said, pairs="genuine" if pairs.same.all() else "impostor")]


def trained_on(model: str, trained: frozenset[str] | None, subjects: pd.Index) -> list[Note]:
    shared = sorted((trained or frozenset()).intersection(subjects))
    if not shared:
        return []
    seen = "{shared:,} of the {subjects:,} test subjects, such as {example!r},"
    said = "{model} was trained on " + seen + " so the results flatter it."
    if all(subject.isdecimal() for subject in shared):
        said = seen + (
            " have the number of a subject that {model} was trained on. Two datasets may number "
            "different people alike; if these are the same people, the results flatter it."
        )
    counts = {"shared": len(shared), "subjects": len(subjects)}
    return [warning("trained_on", said, model=model, example=shared[0], **counts)]
