"""What would make an audit's numbers mislead: copies of images, and subjects seen in training."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

from hairjax.data import Dataset
from hairjax.data.pairs import Pairs
from hairjax.data.text import brief
from hairjax.errors import HairjaxError
from hairjax.report.text import count
from hairjax.scoring.faces import Faces


def has_readable_images(dataset: Dataset) -> bool:
    """Whether the images are at hand. Embeddings can be audited without them."""
    try:
        return not dataset.has_embeddings and len(dataset.content_hashes) > 0
    except HairjaxError:
        return False


def without_copies(dataset: Dataset) -> tuple[Bool[np.ndarray, " images"], list[str]]:
    """Keep one of each set of identical files, or none if they are filed under several subjects."""
    table = dataset.manifest[["path", "subject"]].assign(
        image=np.unique_inverse(dataset.content_hashes).inverse_indices
    )
    is_disputed = table.groupby("image")["subject"].transform("nunique") > 1
    is_copy = table["image"].duplicated() & ~is_disputed
    reasons = (
        (is_copy, "byte-identical to another of the same subject, which inflates genuine scores"),
        (is_disputed, "byte-identical to one of another subject, so that a label must be wrong"),
    )
    warnings = [
        f"Left out: {count(left.sum(), 'image')} {reason}. The first is "
        f"{brief(table['path'][left].iloc[0])}."
        for left, reason in reasons
        if left.any()
    ]
    return ~(is_copy | is_disputed).to_numpy(), warnings


def identical_embeddings(name: str, faces: Faces) -> list[str]:
    """Without the images, copies cannot be told from a matcher that gives two the same vector."""
    suspects = faces.rows[pd.Series(faces.norms).duplicated(keep=False)]
    repeats = len(suspects) - len({hash(faces.embeddings[row].tobytes()) for row in suspects})
    warning = (
        f"{name} has {count(repeats, 'embedding')} identical to another. If those images are "
        "copies, they inflate the scores: remove them."
    )
    return [warning] if repeats else []


def one_sided(pairs: Pairs | None) -> list[str]:
    if pairs is None or pairs.same.any() != pairs.same.all():
        return []
    kind = "genuine" if pairs.same.all() else "impostor"
    return [f"The listed pairs are all {kind} pairs, so any matcher's accuracy on them is 1."]


def trained_on(name: str, trained: frozenset[str] | None, subjects: pd.Index) -> list[str]:
    shared = sorted((trained or frozenset()).intersection(subjects))
    if not shared:
        return []
    seen = f"{len(shared):,} of the {len(subjects):,} test subjects, such as {brief(shared[0])},"
    if all(subject.isdecimal() for subject in shared):
        return [
            f"{seen} have the number of a subject that {name} was trained on. Two datasets may "
            "number different people alike; if these are the same people, the results flatter it."
        ]
    return [f"{name} was trained on {seen} so the results flatter it."]
