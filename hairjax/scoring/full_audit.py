"""The whole audit of one or more matchers, from arrays to tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hairjax.scoring.all_pairs import AllPairs
from hairjax.scoring.faces import EmbeddedFaces, check_faces
from hairjax.scoring.labels import Column, Labels, encode_labels
from hairjax.scoring.results import Audit, audit_tallies, dprime_table
from hairjax.scoring.scores import Scores
from hairjax.scoring.tally import tally
from hairjax.scoring.targets import OperatingPoint
from hairjax.spelling import refuse_na_among_names


def dprime(
    embeddings: Any,
    subject: Column,
    hair: Column | None,
    group: Column | None = None,
    *,
    sex: Column | None = None,
    attribute: str = "hair",
    model: str = "model",
) -> pd.DataFrame:
    """Exact d′ of cosine scores for each group and pair type, with 95% intervals over subjects.

    d′ = (genuine mean − impostor mean) / √((genuine variance + impostor variance) / 2), over every
    unordered pair within a group. The time is linear in the number of images.

    Args:
        embeddings: (images, width), normalised or not.
        subject: who each image shows.
        hair: "CS", "FH" or empty for each image; any categories if `attribute` names another.
        group: each image's demographic group.
        sex: "M", "F" or empty. If it is given, only men have a hair pair type.
        attribute: the name of what `hair` holds.
        model: the name for the `model` column.

    Returns:
        The table of `dprime.csv`.
    """
    labels = _labels(subject, hair, group, sex, attribute)
    scores = AllPairs(check_faces(embeddings, labels))
    return dprime_table({model: tally(scores, OperatingPoint(dprime_only=True))})


def audit(
    embeddings: Any,
    subject: Column,
    hair: Column | None,
    group: Column | None = None,
    *,
    sex: Column | None = None,
    attribute: str = "hair",
    fmr: float | Sequence[float] | None = None,
    threshold: float | None = None,
    dprime_only: bool = False,
    between_groups: bool = False,
) -> Audit:
    """d′, error rates, the tests of their differences, and thresholds per pair type.

    The labels are those of `dprime`.

    Args:
        embeddings: (images, width), or several models' of the same images by name.
        fmr: one or more target FMRs over all pairs, each of which sets one threshold for every
            cell. The default is 1e-4, or the lowest that the data supports.
        threshold: the cosine at or above which a pair matches, in place of `fmr`.
        dprime_only: skip the pass over all pairs, and so all but `dprime`, `gaps` and `within`.
        between_groups: score the pairs that join two groups too, for the table of that name.
    """
    point = OperatingPoint(fmr, threshold, dprime_only)
    labels = _labels(subject, hair, group, sex, attribute)
    named = embeddings if isinstance(embeddings, Mapping) else {"model": embeddings}
    faces = {name: check_faces(values, labels) for name, values in named.items()}
    return audit_faces(faces, point, between_groups)


def audit_faces(
    models: Mapping[str, EmbeddedFaces], point: OperatingPoint, between_groups: bool = True
) -> Audit:
    """Only one matcher's embeddings are on the device at a time."""
    return audit_tallies({n: tally(AllPairs(f), point, between_groups) for n, f in models.items()})


def audit_scores(
    models: Mapping[str, Scores], point: OperatingPoint, between_groups: bool = True
) -> Audit:
    """The matchers must have the same labels."""
    return audit_tallies({n: tally(scores, point, between_groups) for n, scores in models.items()})


def _labels(*columns: Any) -> Labels:
    labels = encode_labels(*columns)
    refuse_na_among_names(labels.subject_names, np.bincount(labels.subject))
    return labels
