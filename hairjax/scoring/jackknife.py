"""Uncertainty from leaving out one subject at a time, since pairs share people."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import special

LEVEL = 0.95
FEWEST_SUBJECTS, FEWEST_WITH_GENUINE = 6, 3
"""A cell with fewer subjects, or fewer who have genuine pairs, is too thin to bear a figure."""


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic, and how far it shifts when each subject is left out.

    Sums, differences and multiples of estimates are estimates. Subjects are matched by name, so
    the difference of two models on one test set is paired, and that of two groups is not.

    >>> gain = (seed_0 + seed_1) / 2 - baseline   # doctest: +SKIP
    >>> gain.value, gain.interval(), gain.p_value   # doctest: +SKIP
    """

    value: float
    shifts: pd.Series
    genuine_subjects: float = np.inf
    """How many subjects have genuine pairs, in the thinnest cell that it depends on."""

    def __float__(self) -> float:
        return float(self.value)

    def __add__(self, other: "Estimate") -> "Estimate":
        # Series.add with a fill value would hide a shift that is undefined.
        codes, subjects = self.shifts.index.append(other.shifts.index).factorize()
        shifts = np.bincount(codes, np.concatenate([self.shifts, other.shifts]), len(subjects))
        fewest = min(self.genuine_subjects, other.genuine_subjects)
        return Estimate(self.value + other.value, pd.Series(shifts, subjects), fewest)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.shifts * factor, self.genuine_subjects)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __truediv__(self, divisor: float) -> "Estimate":
        return self * (1 / divisor)

    @functools.cached_property
    def _squares(self) -> Float[np.ndarray, " subjects"]:
        shifts = self.shifts.to_numpy(float)
        return (shifts - shifts.mean()) ** 2 if len(shifts) > 1 else np.array([np.nan])

    @functools.cached_property
    def standard_error(self) -> float:
        subjects = len(self._squares)
        return float(np.sqrt(self._squares.sum() * (subjects - 1) / subjects))

    @functools.cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's: few when a few subjects carry the variance, however many there are.

        Three subjects who agree by chance would pass for many, so their number is a limit too.
        """
        subjects, unevenness = len(self._squares), self._squares.var()
        observed = (
            2 * subjects * self._squares.mean() ** 2 / unevenness if unevenness > 0 else np.inf
        )
        return float(max(min(observed, subjects - 1, self.genuine_subjects - 1), 1))

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        half = self.standard_error * special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return self.value - float(half), self.value + float(half)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        if self.standard_error == 0:
            return float(self.value == 0)
        t = abs(self.value) / self.standard_error
        return float(2 * special.stdtr(self.degrees_of_freedom, -t))


def holm(p_values: Sequence[float] | np.ndarray) -> Float[np.ndarray, " tests"]:
    """Adjust p-values for their number, under any dependence. NaN stays NaN and does not count."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
