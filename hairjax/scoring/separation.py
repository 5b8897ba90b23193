"""d′ for every group and pair type, with its interval and what stands behind it."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Float64

from hairjax.scoring.jackknife import FEWEST_SUBJECTS, FEWEST_WITH_GENUINE, Estimate
from hairjax.scoring.labels import Cell, Labels
from hairjax.scoring.scores import Scale, Sums

# A cell is flagged when this many subjects hold over half of its genuine pairs.
_FEW_SUBJECTS = 5
# A few hard subjects pull d′ down, and a set that lacks them looks both better and surer than it
# should. So an interval reaches lower by this many standard errors over the root of the subjects
# that effectively hold the genuine pairs. `benchmarks/coverage.py` checks it.
_MISSING_HARD_SUBJECTS = 2.5

Totals = Float64[np.ndarray, "3 ..."]  # The number of pairs, Σ distance and Σ distance².


@dataclasses.dataclass(frozen=True)
class Separation:
    """The numbers of a row of `dprime.csv`, and its d′ with shifts by the subjects' numbers.

    Attributes:
        holders: Kish's effective number of subjects with genuine pairs.
    """

    numbers: dict[str, Any]
    estimate: Estimate
    holders: float


def separate(labels: Labels, sums: Sums, scale: Scale, is_independent: bool) -> list[Separation]:
    """For each of the labels' cells."""
    found = []
    for cell in labels.cells:
        genuine, impostor, people = _of_cell(labels, sums, cell)
        # An impostor pair belongs to both of its subjects, and leaves with either. That counts its
        # own noise twice, and there is no other where pairs are independent.
        totals = genuine.sum(1), impostor.sum(1) / 2
        leaving = genuine, impostor * np.sqrt(0.5) if is_independent else impostor
        genuine_subjects = int(np.count_nonzero(genuine[0]))
        of_counts = _count_caveat(labels, cell, genuine[0], impostor[0], is_independent)
        value = np.nan if of_counts.startswith("undefined") else float(_dprime(*totals))
        rest = (total[:, None] - own for total, own in zip(totals, leaving, strict=True))
        shifts = pd.Series(_dprime(*rest) - value, people, copy=False)
        estimate = Estimate(value, shifts, genuine_subjects)
        low, high = estimate.interval()
        holders = max(totals[0][0] ** 2 / max(genuine[0] @ genuine[0], 1), 1)
        low -= _MISSING_HARD_SUBJECTS * estimate.standard_error / np.sqrt(holders)
        (genuine_mean, genuine_variance), (mean, variance) = map(_moments, totals)
        numbers = {
            "n_genuine": round(totals[0][0]),
            "n_impostor": round(totals[1][0]),
            "genuine_mean": float(scale.score(genuine_mean)),
            "genuine_std": float(np.sqrt(genuine_variance)),
            "impostor_mean": float(scale.score(mean)),
            "impostor_std": float(np.sqrt(variance)),
            "dprime": value,
            "dprime_low": low,
            "dprime_high": high,
            "n_subjects": len(people),
            "n_genuine_subjects": genuine_subjects,
            "caveat": _caveat(of_counts, value, low),
        }
        found.append(Separation(numbers, estimate, holders))
    return found


def genuine_mean(labels: Labels, sums: Sums, scale: Scale, cell: Cell) -> Estimate:
    """The mean score of a cell's genuine pairs, with shifts by the subjects' numbers."""
    genuine, _, people = _of_cell(labels, sums, cell)
    value = scale.score(_moments(genuine.sum(1))[0])
    rest = scale.score(_moments(genuine.sum(1, keepdims=True) - genuine)[0])
    holders = int(np.count_nonzero(genuine[0]))
    return Estimate(float(value), pd.Series(rest - value, people), holders)


def _count_caveat(
    labels: Labels,
    cell: Cell,
    genuine: Float[np.ndarray, " subjects"],
    impostor: Float[np.ndarray, " subjects"],
    is_independent: bool,
) -> str:
    """Why a cell's pairs are too few, or come from too few people; else empty."""
    names = labels.describe(cell)
    for side, images in zip("ab", labels.sides(cell), strict=True):
        if not images.any():
            return f"undefined: no image is labelled {names[side]}"
    if not genuine.any():
        needed = f"two {names['a']}" if cell.a == cell.b else f"both {names['a']} and {names['b']}"
        reason = "" if is_independent else f", as no subject has {needed.strip()} images"
        return f"undefined: no genuine pairs{reason}"
    if not impostor.any():
        reason = ", as there is one subject" * (len(genuine) == 1)
        return f"undefined: no impostor pairs{reason}"
    if len(genuine) < FEWEST_SUBJECTS:
        return f"undefined: a figure takes {FEWEST_SUBJECTS} subjects, and this has {len(genuine)}"
    if (holders := np.count_nonzero(genuine)) < FEWEST_WITH_GENUINE:
        have = "genuine pairs" if is_independent else "subjects with genuine pairs"
        return f"undefined: a figure takes {FEWEST_WITH_GENUINE} {have}, and this has {holders}"
    most = np.sort(np.partition(genuine, -_FEW_SUBJECTS)[-_FEW_SUBJECTS:])[::-1]
    shares = np.cumsum(most) / genuine.sum()
    if shares[-1] <= 0.5 or is_independent:
        return ""
    few = int(np.argmax(shares > 0.5))
    who = f"{few + 1} subjects hold" if few else "1 subject holds"
    remedy = "; --per-subject N caps that" * bool(most[0] > 2 * genuine.sum() / holders)
    return f"dominated: {who} {shares[few]:.0%} of the genuine pairs{remedy}"


def _of_cell(labels: Labels, sums: Sums, cell: Cell) -> tuple[Totals, Totals, np.ndarray]:
    """The sums of each subject who has a pair in the cell, and who they are."""
    members, place = labels.subjects_of(cell.group), labels.place(cell)
    genuine, impostor = sums.genuine[:, place, members], sums.impostor[:, place, members]
    present = np.flatnonzero(genuine[0] + impostor[0])
    return genuine.take(present, 1), impostor.take(present, 1), members.start + present


def _moments(totals: Totals) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = totals[1:] / np.where(totals[0] > 0, totals[0], np.nan)
    return mean, np.maximum(mean_square - mean**2, 0)


def _dprime(genuine: Totals, impostor: Totals) -> np.ndarray:
    genuine_mean, genuine_variance = _moments(genuine)
    impostor_mean, impostor_variance = _moments(impostor)
    spread = np.sqrt((genuine_variance + impostor_variance) / 2)
    # Below this, the spread is rounding error.
    is_real = spread > np.maximum(1e-10, 1e-7 * np.abs(impostor_mean))
    return (impostor_mean - genuine_mean) / np.where(is_real, spread, np.nan)


def _caveat(of_counts: str, value: float, low: float) -> str:
    if np.isnan(value):
        return of_counts if of_counts.startswith("undefined") else "undefined: scores do not vary"
    return "no interval: d′ is undefined without one subject" if np.isnan(low) else of_counts
