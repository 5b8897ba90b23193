"""One threshold per pair type, fitted on half of the subjects and scored on the other half.

After Ozturk et al. (arXiv 2308.15740). A threshold depends on the pair type alone, never on the
group, so that a deployed matcher would need no demographic label.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Bool

from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.labels import ALL, Labels
from hairjax.scoring.rates import error_rates
from hairjax.scoring.scan import Survey
from hairjax.scoring.thresholds import SUPPORT, allowed_false_matches, threshold_for

SHARED, PER_PAIR_TYPE = "shared", "per pair type"
_HIGHEST_FMR = 0.05  # A pair type too small to support even this keeps the shared threshold.


@dataclasses.dataclass(frozen=True)
class Halves:
    """Which images fit the thresholds, which score them, and for which pair types at what FMR."""

    fitting: Bool[np.ndarray, " images"]
    held_out: Bool[np.ndarray, " images"]
    types: list[tuple[int, int]]
    fmr: float


def plan_mitigation(labels: Labels, fmr: float) -> Halves | None:
    """None if fewer than two pair types have the impostor pairs to fit a threshold."""
    # Dealing subjects out in order of size keeps the halves alike in every group.
    shuffled = np.random.default_rng(0).permutation(len(labels.subject_names))
    order = np.lexsort((shuffled, *labels.images_per_subject[::-1], labels.group_of_subject))
    is_fitting = (np.argsort(order) % 2 == 0)[labels.subject]
    is_labelled = labels.category < len(labels.categories)
    impostors = labels.select(is_fitting).impostors
    types = [pair for pair in labels.pair_types if impostors[pair] >= SUPPORT / _HIGHEST_FMR]
    if len(types) < 2:
        return None
    supported = max(fmr, *(SUPPORT / int(impostors[pair]) for pair in types))
    return Halves(is_labelled & is_fitting, is_labelled & ~is_fitting, types, supported)


def mitigate(found: Survey, genuine: Iterable[ScoredPairs], halves: Halves) -> pd.DataFrame:
    """The held-out error rates of each cell, with one fitted threshold and with one per type."""
    impostors = found.faces.labels.select(halves.fitting).impostors

    def fit(pairs: list[tuple[int, int]]) -> float:
        types = np.zeros(impostors.shape, bool)
        types[*zip(*pairs, strict=True)] = True
        allowed = allowed_false_matches(halves.fmr, int(impostors[types].sum()))
        return threshold_for(found, halves.fitting, types | types.T, allowed)

    shared = np.full(impostors.shape, np.inf)
    shared[:-1, :-1] = fit(found.faces.labels.pair_types)
    own = shared.copy()
    for a, b in halves.types:
        own[a, b] = own[b, a] = fit([(a, b)])
    tables = [
        error_rates(found, genuine, halves.held_out, thresholds).assign(scheme=scheme)
        for scheme, thresholds in ((SHARED, shared), (PER_PAIR_TYPE, own))
    ]
    table = pd.concat(tables).assign(target_fmr=halves.fmr)
    return table[table["pair"] != ALL].reset_index(drop=True)
