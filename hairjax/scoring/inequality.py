"""How unequal several rates are, with intervals.

Noise alone makes rates unequal, so these measures run high, and the more so the nearer to parity.
An interval around the measured value would never hold parity. Instead the rates are drawn together
and spread apart by degrees, and an interval holds the degrees that, with noise added, could have
given what was measured.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hairjax.scoring.jackknife import LEVEL
from hairjax.scoring.proportions import Rates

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
    cells, total = len(rates), rates.sum(0)
    logs = np.log(np.where(rates > 0, rates, np.nan))
    differences = sum(np.abs(rates[place + 1 :] - rates[place]).sum(0) for place in range(cells))
    gini = differences / ((cells - 1) * np.where(total > 0, total, np.nan))
    top = logs.max(0)
    return np.stack([np.ptp(rates, axis=0), gini, top - logs.min(0), top - logs.mean(0)])


def inequality(
    rates: Rates, sets: Int[np.ndarray, "sets cells"], is_thick: Bool[np.ndarray, " sets"]
) -> Inequality:
    """Of several sets of rates, along the result's last axis. Only thick ones get an interval."""
    measured = measures(rates.value[sets.T])
    found = np.full((4, *measured.shape), np.nan)
    if is_thick.any():
        found[..., is_thick] = _ends(rates, sets[is_thick], measured[:, is_thick])
    return Inequality(measured, *found)


def _ends(rates: Rates, sets: np.ndarray, measured: Measures) -> tuple[Measures, ...]:
    # Gamma noise, by Wilson and Hilferty's cube of a normal.
    ninth = 1 / (9 * (rates.value * rates.joint_exposure + 0.5))[sets.T, None]
    normal = _root(rates.correlation[sets[:, :, None], sets[:, None]]) @ _draws(sets.shape[1])
    noise = np.maximum(1 - ninth + normal.swapaxes(0, 1) * np.sqrt(ninth), 0.05) ** 3
    reach = 3 * np.log(noise.max(0) / noise.min(0)).mean(-1)
    candidates = _candidates(rates.value[sets.T], reach)
    true = measures(candidates)
    drawn = candidates[..., None].astype(np.float32) * noise[:, :, None].astype(np.float32)
    noisy = np.sort(measures(np.minimum(drawn, 1)))

    def end(share: np.ndarray) -> tuple[Measures, Measures]:
        place = np.rint(share * (noisy.shape[-1] + 1) - 1).astype(int)
        seen = np.take_along_axis(noisy, place[..., None], -1)[..., 0].astype(np.float64)
        rising = np.maximum.accumulate(seen, -1)
        # How much of each step from one candidate to the next lies below what was measured.
        steps = (measured[..., None] - rising[..., :-1]) / np.diff(rising).clip(1e-30)
        both = np.array([true, np.abs(seen - noisy[..., noisy.shape[-1] // 2])])
        at, margin = both[..., 0] + np.vecdot(np.diff(both), steps.clip(0, 1))
        return at + np.minimum(measured - rising[..., 0], 0), margin

    # Near parity no interval can miss by ending too low, so the other end may miss twice as often.
    nearness = np.maximum(1 - true / np.maximum(2 * noisy.std(-1), 1e-30), 0)
    low, low_margin = end(1 - _TAIL * (1 + nearness))
    high, high_margin = end(np.full(true.shape, _TAIL))
    return low, high, low_margin, high_margin


def _candidates(
    rates: Float[np.ndarray, "cells sets"], reach: Float[np.ndarray, " sets"]
) -> Float[np.ndarray, "cells sets degrees"]:
    """The rates drawn together and spread apart, by up to `reach` in log(max / min)."""
    centre = np.log(rates).mean(0)
    tie_break = np.linspace(-1e-9, 1e-9, len(rates))[:, None]
    pattern = np.log(rates) - centre + tie_break
    most = (reach / np.ptp(pattern, axis=0))[:, None]
    degrees = np.hstack([1 - np.minimum(most, 1) * _STEPS[::-1], 1 + most * _STEPS[1:]])
    shapes = np.exp(pattern[..., None] * degrees)
    # Drawn together they keep their mean, and spread apart their geometric mean.
    level = np.maximum(rates.mean(0)[:, None] / shapes.mean(0), np.exp(centre)[:, None])
    return np.minimum(shapes * level, 1)


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.mT


@functools.cache
def _draws(cells: int) -> Float[np.ndarray, "cells draws"]:
    """Fixed normal draws, made to have exactly the mean and covariance that they stand for."""
    half = np.random.RandomState(0).normal(size=(cells, max(_DRAWS // 2, 2 * cells)))
    half = np.linalg.solve(_root(half @ half.T / half.shape[1]), half)
    return np.hstack([half, -half])
