"""Error rates and their ratios, with intervals that allow for trials sharing subjects.

Each rate is given the number of independent trials that would make it as uncertain as it is. Its
interval is then a binomial's, and that of a ratio is the conditional one of two Poisson counts.
Both stay sound with few errors or none, where an interval of so many standard errors does not.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from hairjax.scoring.jackknife import FEWEST_SUBJECTS, LEVEL

_TAIL = (1 - LEVEL) / 2

# `benchmarks/coverage.py` checks these three. Where one subject holds most trials, his own
# deviation from the rate, which he sets, says nothing about how much subjects differ. So that is
# judged on the largest ten as equals, and how two rates move together on the largest three.
_EQUALS_FOR_SPREAD = 10
_EQUALS_FOR_CORRELATION = 3
# The binomial allows for part of the doubt about the variance already.
_SPARE_FREEDOM = 3

_COLUMNS = "errors", "trials", "units", "size", "caution"

BySubject = Float[np.ndarray, "rates subjects"]
ByRate = Float[np.ndarray, " rates"]


class Links(NamedTuple):
    """Each two subjects who share errors, once, and how many they share in each rate."""

    subject: Int[np.ndarray, " links"]
    other: Int[np.ndarray, " links"]
    errors: Float[np.ndarray, "rates links"]


@dataclasses.dataclass(frozen=True)
class Rates:
    """Several error rates, and how uncertain they are.

    Attributes:
        units: how many subjects of equal weight would do as well, or pairs of subjects.
        size: how many independent trials would do as well; NaN if the subjects are too few.
        caution: the factor by which `size` was cut, as its variance is itself uncertain.
    """

    errors: ByRate
    trials: ByRate
    units: ByRate
    size: ByRate
    caution: ByRate
    correlation: Float[np.ndarray, "rates rates"]

    @functools.cached_property
    def value(self) -> ByRate:
        return np.where(np.isnan(self.size), np.nan, self.errors / np.maximum(self.trials, 1))

    @functools.cached_property
    def exposure(self) -> ByRate:
        """The trials of a Poisson count that is as uncertain."""
        return self.size / (1 - self.value * self.size / (self.size + 1))

    @property
    def joint_exposure(self) -> ByRate:
        """For use beside other people's rates, as a sum of variances is surer than its parts."""
        return self.exposure / np.sqrt(self.caution)

    @property
    def log_covariance(self) -> Float[np.ndarray, "rates rates"]:
        """Of the rates' logarithms. It is large but finite where there are no errors."""
        spread = np.sqrt(special.zeta(2, self.value * self.exposure + 0.5))
        return self.correlation * np.outer(spread, spread)

    def take(self, which: Sequence[int] | np.ndarray) -> "Rates":
        which = np.asarray(which)
        columns = {name: getattr(self, name)[which] for name in _COLUMNS}
        return Rates(**columns, correlation=self.correlation[np.ix_(which, which)])

    def as_independent(self) -> "Rates":
        """For trials that are taken to share nothing."""
        trials = np.where(np.isnan(self.size), np.nan, self.trials)
        return dataclasses.replace(self, units=trials, size=trials, caution=np.ones(len(trials)))

    def interval(self) -> tuple[ByRate, ByRate]:
        """Jeffreys' lower end, and Clopper and Pearson's upper one.

        The upper is the more cautious since a set may lack the few hard subjects who err most.
        """
        rate = self.value
        errors, rest = rate * self.size, (1 - rate) * self.size
        low = np.minimum(special.betaincinv(errors + 0.5, rest + 0.5, _TAIL), rate)
        high = np.where(rate == 1, 1, special.betaincinv(errors + 1, rest, 1 - _TAIL))
        return low, high


class Ratios(NamedTuple):
    """All are NaN where a rate is, or where neither has an error."""

    ratio: ByRate
    low: ByRate
    high: ByRate
    p_value: ByRate


def rates_of_subjects(
    errors: BySubject, trials: BySubject, fewest: ByRate | int = FEWEST_SUBJECTS
) -> Rates:
    """Where each trial belongs to one subject. A rate needs `fewest` subjects with trials."""
    largest = np.sort(np.pad(trials, ((0, 0), (_EQUALS_FOR_SPREAD, 0))), axis=1)
    own_rate, units = errors / np.maximum(trials, 1), _kish(trials)

    def shifts(equals: int) -> BySubject:
        weights = np.minimum(trials, np.maximum(largest[:, -equals, None], 1))
        total = weights.sum(1, keepdims=True)
        typical = np.vecdot(weights, own_rate)[:, None] / np.maximum(total, 1)
        scale = np.sqrt(_divide(_kish(weights), units * (typical * (1 - typical))[:, 0]))
        return weights * (own_rate - typical) / np.maximum(total - weights, 1) * scale[:, None]

    spread, together = shifts(_EQUALS_FOR_SPREAD), shifts(_EQUALS_FOR_CORRELATION)
    size, caution = _size(np.vecdot(spread, spread), spread, trials, units, trials.sum(1))
    size = np.where(np.count_nonzero(trials, axis=1) < fewest, np.nan, size)
    return Rates(
        errors.sum(1), trials.sum(1), units, size, caution, _correlation(together @ together.T)
    )


def rates_of_pairs(errors: BySubject, trials: BySubject, links: Links | None) -> Rates:
    """Where each trial is counted for both of its two subjects, as an impostor pair is.

    The jackknife counts what is peculiar to two subjects once for each. `links` takes one count
    back, as in Fogliato, Patil and Perona (arXiv 2306.01198). Without them intervals err wide.
    """
    total_errors, total = errors.sum(1) / 2, trials.sum(1) / 2
    rate = _divide(total_errors, total)
    scale = np.sqrt(_divide(np.ones_like(rate), rate * (1 - rate)))
    rest = np.maximum(total[:, None] - trials, 1)
    shifts = (errors - rate[:, None] * trials) / rest * scale[:, None]
    jackknife, twice = shifts @ shifts.T, np.zeros((len(rate), len(rate)))
    if links is not None:
        by_rate = _divide(scale, total)
        twice = _link_products(links, trials, total_errors) * np.outer(by_rate, by_rate)

    def variance(of: np.ndarray, repeated: np.ndarray) -> np.ndarray:
        return np.clip(of - repeated, of / 2, of)

    # The bounds hold for variances alone, so each correlation comes from that of a difference.
    own = variance(np.diag(jackknife), np.diag(twice))
    inverse = _divide(np.ones_like(own), np.sqrt(own))
    apart = variance(*(_of_differences(x * np.outer(inverse, inverse)) for x in (jackknife, twice)))
    correlation = np.where(np.outer(inverse, inverse) > 0, 1 - apart / 2, np.eye(len(own)))
    units = _kish(trials) / 2
    size, caution = _size(own, shifts, trials, units, total)
    size = np.where(np.count_nonzero(trials, axis=1) < FEWEST_SUBJECTS, np.nan, size)
    return Rates(total_errors, total, units, size, caution, correlation.clip(-1, 1))


def side_by_side(parts: Sequence[Rates]) -> Rates:
    """The rates of separate people."""
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
    correlation, end = np.zeros((len(columns["size"]),) * 2), 0
    for part in parts:
        own = slice(end, end := end + len(part.size))
        correlation[own, own] = part.correlation
    return Rates(**columns, correlation=correlation)


def rate_interval(errors: BySubject, trials: BySubject) -> tuple[ByRate, ByRate, ByRate]:
    """Each rate with the ends of its interval, where a trial belongs to one subject."""
    rates = rates_of_subjects(np.asarray(errors, float), np.asarray(trials, float))
    return rates.value, *rates.interval()


@np.errstate(divide="ignore", invalid="ignore")
def compare_rates(
    rates: Rates, one: np.ndarray, other: np.ndarray, more_variance: ByRate | float = 0
) -> Ratios:
    """The ratios of the rates at `one` to those at `other`, each with a test against 1.

    `more_variance` is any that the log ratio has from elsewhere.
    """
    sides = np.array([one, other], int)
    rate, correlation = rates.value[sides], rates.correlation[*sides]
    is_apart = (correlation == 0) & rate.all(0)
    exposure = np.where(is_apart, rates.joint_exposure[sides], rates.exposure[sides])
    trials, units = rates.trials[sides], rates.units[sides]
    # With no errors, nothing shows how they cluster. If the rates are equal, it is as the other's.
    borrowed = exposure[::-1] * np.minimum(trials / trials[::-1], units / units[::-1])
    exposure = np.where(rate > 0, exposure, borrowed)

    variances = 1 / (rate * exposure)
    apart = np.where(rate.all(0), variances.sum(0), np.where(rate > 0, variances, 0).sum(0))
    shared = np.where(rate.all(0), correlation * np.sqrt(variances.prod(0)), 0)
    # Two rates that rest on the same few errors would seem to agree for certain.
    doubt = np.where(shared != 0, 1 / rates.errors[sides].sum(0), 0)
    exposure = exposure / (1 + (more_variance - 2 * shared) / apart + doubt)

    count, other_count = np.where(rate.any(0), rate * exposure + 0.5, np.nan)
    ends = special.betaincinv(count, other_count, [[_TAIL], [1 - _TAIL]])
    low, high = ends / (1 - ends) * exposure[1] / exposure[0]
    below = special.betainc(count, other_count, exposure[0] / exposure.sum(0))
    above = special.betainc(other_count, count, exposure[1] / exposure.sum(0))
    ratio = rate[0] / rate[1]
    # The sizes allow for doubt about the variance at the intervals' level. A correction for many
    # tests looks far beyond that, where few subjects make the tail as heavy as Student's.
    freedom = units.min(0) + _SPARE_FREEDOM
    stretch = special.stdtrit(freedom, _TAIL) / special.ndtri(_TAIL)
    p_value = 2 * special.stdtr(freedom, special.ndtri(np.minimum(below, above)) * stretch)
    return Ratios(ratio, np.minimum(low, ratio), np.maximum(high, ratio), p_value)


def _size(
    variance: ByRate, shifts: BySubject, trials: BySubject, units: ByRate, total: ByRate
) -> tuple[ByRate, ByRate]:
    """From the variance in units of one trial's, and less where few subjects carry it.

    This is the effective sample size of Korn and Graubard, with Satterthwaite's freedom.
    """
    subjects, squares = np.count_nonzero(trials, axis=1), shifts**2
    jackknife = squares.sum(1)
    unevenness = np.vecdot(squares, squares) - _divide(jackknife**2, subjects)
    freedom = np.minimum(2 * jackknife**2 / np.maximum(unevenness, 1e-300), subjects - 1)
    quantile = special.stdtrit(np.maximum(freedom, 1) + _SPARE_FREEDOM, _TAIL)
    caution = (special.ndtri(_TAIL) / quantile) ** 2
    size = np.minimum(_divide(caution, variance), total)
    # Rounding leaves a trace of variance where every subject has the same rate.
    has_variance = variance > 1e-20
    return np.where(has_variance, size, units), np.where(has_variance & (size < total), caution, 1)


def _link_products(
    links: Links, trials: BySubject, errors: ByRate
) -> Float[np.ndarray, "rates rates"]:
    """Σ (errors − expected)(errors − expected)ᵀ over all two subjects, linked or not.

    Two subjects are expected to share errors in proportion to the product of their trials.
    """
    shares = trials / np.maximum(trials.sum(1, keepdims=True), 1)
    overlap = ((shares @ shares.T) ** 2 - shares**2 @ (shares**2).T) / 2
    scale = _divide(errors, (1 - np.vecdot(shares, shares)) / 2)
    mixed = links.errors @ (shares.take(links.subject, 1) * shares.take(links.other, 1)).T * scale
    return links.errors @ links.errors.T - mixed - mixed.T + overlap * np.outer(scale, scale)


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    return np.maximum(np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance, 0)


def _correlation(covariance: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.diag(covariance))
    both = np.outer(spread, spread)
    return np.where(both > 1e-20, _divide(covariance, both), np.eye(len(spread)))


def _kish(weights: BySubject) -> ByRate:
    return _divide(weights.sum(1) ** 2, np.vecdot(weights, weights))


def _divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
