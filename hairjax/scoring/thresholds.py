"""The exact threshold for a target FMR."""

import math

import numpy as np
from jaxtyping import Bool

from hairjax.scoring.genuine import join
from hairjax.scoring.histogram import EDGES
from hairjax.scoring.survey import Survey, survey

DEFAULT_FMR = 1e-4
SUPPORT = 30
"""The false matches that put a rate within about 30% of its true value (Doddington's rule)."""

_TIE = 1e-11  # Scores this close differ only by the order in which float64 was added up.


def allowed_false_matches(fmr: float, impostors: int) -> int:
    """The most that keep within `fmr`, which may itself be a rounded quotient."""
    return min(math.floor(fmr * impostors * (1 + 1e-12)), impostors - 1)


def threshold_for(
    found: Survey,
    keep: Bool[np.ndarray, " images"],
    types: Bool[np.ndarray, "kinds kinds"],
    allowed: int,
) -> float:
    """A threshold just above all but `allowed` of the impostor pairs of `types` among `keep`.

    Float32 narrows the search to a band, and float64 decides within it. Tied scores stay on one
    side, so ties can only lower the FMR.
    """
    slack = found.faces.slack
    low, high = _bracket(found, keep, types, allowed)
    scores, repeats = [], []
    for pairs in found.within(keep, np.where(types, high + 2 * slack, -np.inf)):
        band = pairs.take(pairs.distance >= np.float64(low - 2 * slack))
        allowed -= len(pairs.first) - len(band.first)
        distinct = np.unique_counts(found.faces.scores(band.first, band.second))
        scores.append(distinct.values)
        repeats.append(distinct.counts)
    score, count = np.concatenate(scores), np.concatenate(repeats)
    order = np.argsort(-score)
    rejected = score[order][np.searchsorted(np.cumsum(count[order]), allowed + 1)]
    accepted = score[score > rejected + _TIE].min(initial=rejected + slack)
    return float((rejected + accepted) / 2)


def _bracket(
    found: Survey, keep: np.ndarray, types: np.ndarray, allowed: int
) -> tuple[float, float]:
    """Bounds on the float32 distance of the closest pair that must not match."""
    listed = join(list(found.within(keep, np.where(types, found.reach[types].min(), -np.inf))))
    if len(listed.distance) > allowed:
        distance = float(np.partition(listed.distance, allowed)[allowed])
        return distance, distance
    histograms = (found if keep.all() else survey(found.faces.select(keep))).histograms
    counts = sum(histogram for (_, a, b), histogram in histograms.items() if types[a, b])
    place = np.searchsorted(np.cumsum(counts), allowed + 1)
    return float(EDGES[place]), float(EDGES[place + 1])
