"""How unequal several rates are, with intervals.

Noise alone makes rates unequal, so these measures run high, and the more so the nearer to parity.
An interval around the measured value would never hold parity. Instead the rates are drawn together
and spread apart by degrees, and an interval holds the degrees that, with noise added, could have
given what was measured.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hairjax.scoring.jackknife import LEVEL
from hairjax.scoring.proportions import Rates

FEWEST_ERRORS = 15
"""With fewer in any cell, the intervals do not hold their level, and none is given."""

_DRAWS = 200
_STEPS = np.linspace(0, 1, 5)
_TAIL = (1 - LEVEL) / 2

Measures = Float[np.ndarray, "4 ..."]  # Range, Gini, log(max / min), log(max / geometric mean).


class Inequality(NamedTuple):
    """The ends are not yet cut off at parity. The margins are the part of them that is noise."""

    value: Measures
    low: Measures
    high: Measures
    low_margin: Measures
    high_margin: Measures

    def ends(self) -> tuple[Measures, Measures]:
        return self.low.clip(0, self.value), np.maximum(self.high, self.value)

    def mean_with(self, other: "Inequality") -> "Inequality":
        """Of independent rates. Their biases add up, and their noises add in quadrature."""
        total = Inequality(*np.add(self, other))
        low, high = np.hypot(self[3:], other[3:])
        ends = total.low + total.low_margin - low, total.high - total.high_margin + high
        return Inequality(*np.array([total.value, *ends, low, high]) / 2)


def measures(rates: Float[np.ndarray, "cells ..."]) -> Measures:
    """NaN where one would divide by zero. Gini's coefficient is scaled to reach 1."""
    ranked, cells = np.sort(rates, axis=0), len(rates)
    logs, total = np.log(np.where(ranked > 0, ranked, np.nan)), ranked.sum(0)
    differences = np.tensordot(np.arange(1 - cells, cells, 2, ranked.dtype), ranked, 1)
    gini = differences / ((cells - 1) * np.where(total > 0, total, np.nan))
    return np.stack([ranked[-1] - ranked[0], gini, logs[-1] - logs[0], logs[-1] - logs.mean(0)])


def inequality(rates: Rates) -> Inequality:
    value = rates.value
    measured = measures(value)
    if rates.errors.min() < FEWEST_ERRORS:
        return Inequality(measured, *np.full((4, 4), np.nan))
    # Gamma noise, by Wilson and Hilferty's cube of a normal.
    ninth = 1 / (9 * (value * rates.exposure + 0.5))[:, None]
    normal = _root(rates.correlation) @ _draws(len(value))
    noise = np.maximum(1 - ninth + normal * np.sqrt(ninth), 0.05) ** 3
    candidates = _candidates(value, 3 * np.ptp(np.log(noise), axis=0).mean())
    true = measures(candidates)
    noisy = np.sort(measures(np.minimum(candidates[..., None] * noise[:, None], 1)))

    def end(share: np.ndarray) -> tuple[Measures, Measures]:
        place = np.rint(share * (noisy.shape[-1] + 1) - 1).astype(int)
        seen = np.take_along_axis(noisy, place[..., None], -1)[..., 0]
        rising, margins = np.maximum.accumulate(seen, 1), seen - noisy[..., noisy.shape[-1] // 2]
        at, margin = (
            np.array([np.interp(*each) for each in zip(measured, rising, y, strict=True)])
            for y in (true, np.abs(margins))
        )
        return at + np.minimum(measured - rising[:, 0], 0), margin

    # Near parity no interval can miss by ending too low, so the other end may miss twice as often.
    nearness = np.maximum(1 - true / np.maximum(2 * noisy.std(-1), 1e-300), 0)
    low, low_margin = end(1 - _TAIL * (1 + nearness))
    high, high_margin = end(np.full(true.shape, _TAIL))
    return Inequality(measured, low, high, low_margin, high_margin)


def _candidates(
    rates: Float[np.ndarray, " cells"], reach: float
) -> Float[np.ndarray, "cells degrees"]:
    """The rates drawn together and spread apart, by up to `reach` in log(max / min)."""
    pattern = np.log(rates) - np.log(rates).mean()
    if np.ptp(pattern) < 1e-9:
        pattern = np.linspace(-1e-9, 1e-9, len(rates))
    reach /= np.ptp(pattern)
    degrees = np.r_[1 - min(reach, 1) * _STEPS[::-1], 1 + reach * _STEPS[1:]]
    shapes = np.exp(pattern[:, None] * degrees)
    # Drawn together they keep their mean, and spread apart their geometric mean.
    level = np.maximum(rates.mean() / shapes.mean(0), np.exp(np.log(rates).mean()))
    return np.minimum(shapes * level, 1)


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


@functools.cache
def _draws(cells: int) -> Float[np.ndarray, "cells draws"]:
    """Fixed normal draws, made to have exactly the mean and covariance that they stand for."""
    half = np.random.RandomState(0).normal(size=(cells, max(_DRAWS // 2, 2 * cells)))
    half = np.linalg.solve(_root(half @ half.T / half.shape[1]), half)
    return np.hstack([half, -half])
