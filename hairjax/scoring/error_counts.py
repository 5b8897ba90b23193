"""Each subject's errors at a threshold, and the rates of the cells that they make."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Int64

from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.jackknife import FEWEST_SUBJECTS, FEWEST_WITH_GENUINE
from hairjax.scoring.labels import Labels
from hairjax.scoring.proportions import (
    Links,
    Rates,
    rates_of_pairs,
    rates_of_subjects,
    side_by_side,
)
from hairjax.scoring.scores import ByKinds, Counts, Keep

# Past these, no record is kept of who matched whom. With so many false matches that matters
# little to an interval, and leaving it out can only widen one.
MAX_KEPT = 4_000_000
_MAX_LINKED = 40_000_000


class Confusions(NamedTuple):
    """For each false match, `Labels.key_of` its subjects, and its row by types."""

    key: Int64[np.ndarray, " matches"]
    place: Int[np.ndarray, " matches"]
    weight: Int[np.ndarray, " matches"]


@dataclasses.dataclass(frozen=True)
class Errors:
    """A false match is counted for both of its subjects. A failed genuine pair is a miss."""

    counts: Counts
    misses: Float[np.ndarray, "types subjects"]
    false_matches: Float[np.ndarray, "types subjects"]
    confusions: Confusions | None

    def __sub__(self, other: Self) -> "Errors":
        taken = other.confusions and other.confusions._replace(weight=-other.confusions.weight)
        return Errors(
            Counts(*np.subtract(self.counts, other.counts)),
            self.misses - other.misses,
            self.false_matches - other.false_matches,
            _joined([self.confusions, taken]),
        )


class CellRates(NamedTuple):
    """For one matcher's cells after another's."""

    fmr: Rates
    fnmr: Rates


def count_errors(
    labels: Labels,
    counts: Counts,
    genuine: Iterable[ScoredPairs],
    matches: Iterable[ScoredPairs],
    limits: ByKinds,
    keep: Keep,
) -> Errors:
    """From every genuine pair, and from the impostor pairs among `keep` that match."""
    misses, false_matches = np.zeros((2, *counts.genuine.shape))
    for pairs in genuine:
        first, second, distance = pairs.take(np.flatnonzero(~(pairs.distance <= limits.min())))
        is_match = distance <= limits[labels.category[first], labels.category[second]]
        is_miss = ~is_match & keep[first] & keep[second]
        first, second = first[is_miss], second[is_miss]
        misses += labels.by_type(labels.place_of(first, second), labels.subject[first])
    parts, seen = [], 0
    for first, second, _ in matches:
        place, two = labels.place_of(first, second), labels.subject[[first, second]]
        false_matches += labels.by_type(np.tile(place, 2), two.ravel())
        if (seen := seen + len(place)) <= MAX_KEPT:
            ones = np.ones(len(place), np.int8)
            parts.append(Confusions(labels.key_of(*two), place.astype(np.int16), ones))
    return Errors(counts, misses, false_matches, _joined(parts) if seen <= MAX_KEPT else None)


def cell_rates(labels: Labels, errors: Sequence[Errors], is_independent: bool) -> CellRates:
    """The rates of several matchers, or thresholds, on the same subjects."""
    types, fmr, fnmr = labels.cells_per_group, [], []
    arrays = [(*each.counts, each.misses, each.false_matches) for each in errors]
    genuine, impostor, misses, false_matches = (
        np.concatenate(each, dtype=np.float64) for each in zip(*arrays, strict=True)
    )
    links = _links(errors, types, len(labels.subject_names))
    for group in range(len(labels.groups)):
        members, own = labels.subjects_of(group), None
        if links:
            part = slice(*np.searchsorted(links.subject, [members.start, members.stop]))
            two = links.subject[part] - members.start, links.other[part] - members.start
            own = Links(*two, links.errors[:, part])
        fmr.append(rates_of_pairs(false_matches[:, members], impostor[:, members], own))
        subjects = np.count_nonzero(genuine[:, members] + impostor[:, members], axis=1)
        fewest = np.where(subjects < FEWEST_SUBJECTS, np.inf, FEWEST_WITH_GENUINE)
        fnmr.append(rates_of_subjects(misses[:, members], genuine[:, members], fewest))
    by_group = np.arange(len(fmr) * len(genuine)).reshape(len(fmr), len(errors), types)
    both = (side_by_side(parts).take(by_group.swapaxes(0, 1).ravel()) for parts in (fmr, fnmr))
    return CellRates(*(rates.as_independent() if is_independent else rates for rates in both))


def _links(errors: Sequence[Errors], types: int, subjects: int) -> Links | None:
    parts = [
        each.confusions and each.confusions._replace(place=each.confusions.place + number * types)
        for number, each in enumerate(errors)
    ]
    if (joined := _joined(parts)) is None:
        return None
    keys, link = np.unique_inverse(joined.key)
    if (size := len(errors) * types * len(keys)) > _MAX_LINKED:
        return None
    shared = np.bincount(joined.place.astype(np.int64) * len(keys) + link, joined.weight, size)
    shared = shared.reshape(len(errors), types, len(keys))
    shared[:, -1] = shared.sum(1)
    return Links(*np.divmod(keys, subjects), shared.reshape(len(errors) * types, len(keys)))


def _joined(parts: Sequence[Confusions | None]) -> Confusions | None:
    known = [part for part in parts if part is not None]
    nothing = Confusions(np.empty(0, np.int64), np.empty(0, np.int16), np.empty(0, np.int8))
    if len(known) < len(parts):
        return None
    return Confusions(*map(np.concatenate, zip(nothing, *known, strict=True)))
