"""One threshold per pair type, fitted on half of the subjects and scored on the other half.

After Ozturk et al. (arXiv 2308.15740). A threshold depends on the pair type alone, never on the
group, so that a deployed matcher would need no demographic label.
"""

import dataclasses

import numpy as np
from jaxtyping import Int

from hairjax.scoring.error_counts import Errors, count_errors
from hairjax.scoring.scores import ByKinds, Impostors, Keep, Scores
from hairjax.scoring.thresholds import SUPPORT, allowed_false_matches

SHARED, PER_PAIR_TYPE = "shared", "per pair type"
_HIGHEST_FMR = 0.05  # A pair type too small to support even this keeps the shared threshold.


@dataclasses.dataclass(frozen=True)
class Halves:
    """Which images fit the thresholds, which score them, and for which pair types at what FMR."""

    fitting: Keep
    held_out: Keep
    impostors: Int[np.ndarray, "kinds kinds"]
    types: list[tuple[int, int]]
    fmr: float


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """For each scheme, its limits and the errors of the held-out subjects."""

    fmr: float
    limits: dict[str, ByKinds]
    errors: dict[str, Errors]


def plan_mitigation(scores: Scores, fmr: float) -> Halves | None:
    """None if fewer than two pair types have the impostor pairs to fit a threshold."""
    labels = scores.labels
    # Dealing subjects out in order of size keeps the halves alike in every group.
    order = np.argsort(np.random.default_rng(0).permutation(len(labels.subject_names)))
    for key in (*labels.images_per_subject[::-1], labels.group_of_subject):
        order = order[key[order].astype(np.min_scalar_type(key.max())).argsort(stable=True)]
    is_dealt = np.zeros(len(order), bool)
    is_dealt[order[::2]] = True
    is_labelled, is_fitting = labels.category < len(labels.categories), is_dealt[labels.subject]
    by_type = scores.counts(is_labelled & is_fitting).impostor.sum(1) // 2
    impostors = np.where(labels.places < len(labels.pair_types), by_type[labels.places], 0)
    types = [pair for pair in labels.pair_types if impostors[pair] >= SUPPORT / _HIGHEST_FMR]
    if len(types) < 2:
        return None
    supported = max(fmr, *(SUPPORT / int(impostors[pair]) for pair in types))
    return Halves(is_labelled & is_fitting, is_labelled & ~is_fitting, impostors, types, supported)


def mitigate(scores: Scores, impostors: Impostors, halves: Halves) -> HeldOut:
    """The held-out errors with one fitted threshold, and with one per type."""
    labels, keep = scores.labels, halves.held_out

    def fit(pairs: list[tuple[int, int]]) -> float:
        types = np.zeros(halves.impostors.shape, bool)
        types[*zip(*pairs, strict=True)] = True
        allowed = allowed_false_matches(halves.fmr, int(halves.impostors[types].sum()))
        return impostors.limit(allowed, halves.fitting, types | types.T)

    shared = np.full(halves.impostors.shape, -np.inf)
    shared[:-1, :-1] = fit(labels.pair_types)
    own = shared.copy()
    for a, b in halves.types:
        own[a, b] = own[b, a] = fit([(a, b)])
    limits, counts = {SHARED: shared, PER_PAIR_TYPE: own}, scores.counts(keep)
    errors = {
        scheme: count_errors(
            labels, counts, scores.genuine(), impostors.matches(each, keep), each, keep
        )
        for scheme, each in limits.items()
    }
    return HeldOut(halves.fmr, limits, errors)
