"""All that the tables need from one matcher's scores, as counts and sums by subject."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from hairjax.notes import Note, note
from hairjax.scoring.error_counts import Errors, count_errors
from hairjax.scoring.genuine import ScoredPairs, join
from hairjax.scoring.histogram import Histogram
from hairjax.scoring.labels import Labels
from hairjax.scoring.mitigation import Halves, HeldOut, mitigate, plan_mitigation
from hairjax.scoring.proportions import Rates
from hairjax.scoring.rates import rates_across_groups
from hairjax.scoring.scores import (
    COSINE,
    Counts,
    Scale,
    Scores,
    Sums,
    Wanted,
    count_pairs,
    sum_pairs,
)
from hairjax.scoring.suspects import affected_pairs, find_suspects, suspect_rows
from hairjax.scoring.targets import OperatingPoint
from hairjax.scoring.thresholds import DEFAULT_FMR, allowed_false_matches

_EXAMPLES = 4
_FEWEST_CLOSE, _MOST_CLOSE = 2000, 200_000  # The impostor pairs among which suspects are sought.


@dataclasses.dataclass(frozen=True)
class Tally:
    """Without the pass over all impostor pairs, it ends at `notes`.

    Attributes:
        targets: the FMR that set each of `thresholds`, or NaN if the threshold was given.
        errors: at each threshold.
        across_groups: at the first threshold.
        cleared: the same without the suspects' pairs; None if there are no suspects.
    """

    labels: Labels
    scale: Scale
    is_independent: bool
    sums: Sums
    notes: tuple[Note, ...] = ()
    targets: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    errors: tuple[Errors, ...] = ()
    histograms: tuple[Histogram, ...] = ()
    held_out: HeldOut | None = None
    across_groups: dict[tuple[int, int], Rates] = dataclasses.field(default_factory=dict)
    hardest: ScoredPairs = dataclasses.field(default_factory=lambda: join([]))
    suspects: list[tuple] = dataclasses.field(default_factory=list)
    cleared: "Tally | None" = None


def tally(scores: Scores, point: OperatingPoint, between_groups: bool = False) -> Tally:
    labels, scale = scores.labels, scores.scale
    point.check_threshold(scale == COSINE)
    summed = Tally(labels, scale, scores.is_independent, scores.sums())
    everyone, all_types = np.ones(len(labels.subject), bool), np.ones(labels.places.shape, bool)
    counts = scores.counts(everyone)
    total = int(counts.impostor[-1].sum()) // 2
    if point.dprime_only or not summed.sums.impostor[0].any():
        return summed

    targets, notes = point.targets(total)
    halves = plan_mitigation(scores, targets[0])
    if halves is None and labels.images_per_subject[:-1].any():
        said = "There are too few labelled pairs to fit a threshold per pair type."
        notes.append(note("no_pair_type_thresholds", said))
    allowed = [allowed_false_matches(fmr, total) for fmr in targets]
    close = allowed_false_matches(DEFAULT_FMR, total)
    close = min(max(close, min(_FEWEST_CLOSE, total // 10), _EXAMPLES), _MOST_CLOSE, total - 1)
    given = -np.inf if point.threshold is None else scale.distance(point.threshold)
    impostors = scores.impostors(_wanted(labels, counts, given, max(close, *allowed), halves))

    @functools.cache
    def limit_for(allowed: int) -> float:
        return impostors.limit(allowed, everyone, all_types)

    def matches(limit: float) -> Iterable[ScoredPairs]:
        return impostors.matches(np.full(all_types.shape, limit), everyone)

    if point.threshold is None:
        limits = [limit_for(each) for each in allowed]
        thresholds = [float(scale.score(limit)) for limit in limits]
    else:
        targets, limits, thresholds = [np.nan], [given], [float(point.threshold)]
    closest = join(list(matches(limit_for(close))))
    errors = _errors(
        labels,
        counts,
        scores.genuine,
        {x: [closest] if x == limit_for(close) else matches(x) for x in limits},
    )
    across = {}
    if between_groups and len(labels.groups) > 1:
        joining, matching = impostors.across_groups(limits[0])
        if joining.any():
            across = rates_across_groups(labels, joining, matching, scores.is_independent)
    suspects = [] if scores.is_independent else find_suspects(scores, summed.sums, closest)
    hardest = []
    if scores.names_images:
        hardest = [_extremes(scores.genuine(), -1), _extremes([closest], 1)]
    whole = dataclasses.replace(
        summed,
        notes=tuple(notes),
        targets=tuple(targets),
        thresholds=tuple(thresholds),
        errors=tuple(errors[limit] for limit in limits),
        histograms=tuple(impostors.histograms()),
        held_out=mitigate(scores, impostors, halves) if halves else None,
        across_groups=across,
        hardest=join(hardest),
        suspects=suspect_rows(suspects, scores),
    )
    cleared = _without(whole, affected_pairs(suspects), limits) if suspects else None
    return dataclasses.replace(whole, cleared=cleared)


def _wanted(
    labels: Labels, counts: Counts, distance: float, closest: int, halves: Halves | None
) -> Wanted:
    # Half of the subjects may need a looser threshold than all do, so list more than is allowed.
    of_type = np.zeros(labels.places.shape, np.int64)
    if halves:
        pairs = (counts.impostor.sum(1) // 2)[labels.places[:-1, :-1]]
        of_type[:-1, :-1] = 2 * halves.fmr * pairs + 1000
    return Wanted(distance, math.ceil(1.5 * closest) + 1000, of_type)


def _errors(
    labels: Labels,
    counts: Counts,
    genuine: Callable[[], Iterable[ScoredPairs]],
    matches: dict[float, Iterable[ScoredPairs]],
) -> dict[float, Errors]:
    """At each limit, for every pair type alike."""
    everyone, shape = np.ones(len(labels.subject), bool), labels.places.shape
    return {
        limit: count_errors(labels, counts, genuine(), own, np.full(shape, limit), everyone)
        for limit, own in matches.items()
    }


def _without(whole: Tally, pairs: ScoredPairs, limits: list[float]) -> Tally:
    """The thresholds stay where they were."""
    labels = whole.labels
    is_genuine = labels.subject[pairs.first] == labels.subject[pairs.second]
    matches: dict[float, Iterable[ScoredPairs]] = {
        limit: [pairs.take(~is_genuine & (pairs.distance <= limit))] for limit in limits
    }
    taken = _errors(labels, count_pairs(labels, [pairs]), lambda: [pairs.take(is_genuine)], matches)
    errors = tuple(each - taken[x] for each, x in zip(whole.errors, limits, strict=True))
    return dataclasses.replace(whole, sums=whole.sums - sum_pairs(labels, [pairs]), errors=errors)


def _extremes(chunks: Iterable[ScoredPairs], sign: int) -> ScoredPairs:
    """The few closest pairs, or with a sign of -1 the farthest."""
    kept = []
    for pairs in chunks:
        if len(pairs.first) > _EXAMPLES:
            pairs = pairs.take(np.argpartition(sign * pairs.distance, _EXAMPLES)[:_EXAMPLES])
        kept.append(pairs)
    pairs = join(kept)
    pairs = pairs.take(np.argsort(sign * pairs.distance)[:_EXAMPLES])
    return pairs.take(~np.isnan(pairs.distance))
