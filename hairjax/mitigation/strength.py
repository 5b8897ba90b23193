"""Choosing how strong a correction is, by cross-validation among the people that it is fitted on.

The measures here are rough and quick, and only steer the choice. The report's are exact.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hairjax.inference.correction import Correction
from hairjax.mitigation.maps import STRENGTHS, Examples, Kind, Strength, fit_maps

_FOLDS = 4
_SAMPLE = 1200  # Images of a fold whose impostor pairs are scored, so that the cost has a ceiling.
_NEIGHBOURS = 5  # Each image is paired with at most this many of its subject's others.
_FMRS = np.array([1e-2, 3e-3, 1e-3, 3e-4])  # Misses are averaged over these, to steady them.

MOST_DPRIME_LOST = 0.008
MOST_MISSES_ADDED = 0.1
_ENOUGH = 1.0  # On LFW, more shrinkage than this evens out the FMRs no further.


class _Cost(NamedTuple):
    dprime: float
    misses: Float[np.ndarray, " genuine"]


def deal(subject: Int[np.ndarray, " n"], kind: np.ndarray, folds: int) -> Int[np.ndarray, " n"]:
    """Each image's fold. Subjects are dealt out in order of their images of each kind."""
    _, codes = np.unique_inverse(subject)
    images = np.zeros((kind.max() + 1, codes.max() + 1), int)
    np.add.at(images, (kind, codes), 1)
    shuffled = np.random.RandomState(0).permutation(images.shape[1])
    # Bearded men are the scarce ones, so their key comes last and counts most.
    order = np.lexsort((shuffled, *images[::-1], images[Kind.FH :: len(Kind)].sum(axis=0)))
    return (np.argsort(order) % folds)[codes]


def fit_correction(examples: Examples, from_labels: bool) -> tuple[Correction, Strength]:
    """The strongest map that costs next to nothing in d′ and in misses, for women too.

    One that goes beyond what real matchers need must pay for itself, with fewer misses.
    """
    fold = deal(examples.subject, examples.kind, _FOLDS)
    costs, of_women = [], []
    for number in range(_FOLDS):
        maps = fit_maps(examples.select(fold != number), from_labels)
        held_out = examples.select(fold == number)
        pairs = _genuine_pairs(held_out.subject)
        costs.append([_cost(each, held_out, pairs) for each in maps])
        of_women.append(held_out.kind[pairs[0]] == Kind.WOMAN)

    by_map = list(zip(*costs, strict=True))
    dprime = np.array([np.mean([cost.dprime for cost in folds]) for folds in by_map])
    misses = np.array([np.concatenate([cost.misses for cost in folds]) for folds in by_map])
    is_cheap = dprime >= dprime[0] - MOST_DPRIME_LOST * abs(dprime[0])
    # Women's misses are fewer, and so get the whole of their sampling noise as leeway.
    women = misses[:, np.concatenate(of_women)]
    is_cheap &= _adds_few(misses, noise=np.linalg.norm(misses - misses[0], axis=1))
    is_cheap &= _adds_few(women, noise=np.sqrt(women.sum(axis=1)))
    is_modest = [strength.shrinkage <= _ENOUGH for strength in STRENGTHS]
    best = max(np.flatnonzero(is_cheap & is_modest), default=0)
    best += np.argmin(np.where(is_cheap, misses.sum(axis=1), np.inf)[best:])
    return fit_maps(examples, from_labels)[best], STRENGTHS[best]


def _adds_few(
    misses: Float[np.ndarray, "maps genuine"], noise: Float[np.ndarray, " maps"]
) -> Bool[np.ndarray, " maps"]:
    return misses.sum(axis=1) <= (1 + MOST_MISSES_ADDED) * misses[0].sum() + noise


def _genuine_pairs(subject: Int[np.ndarray, " n"]) -> Int[np.ndarray, "2 genuine"]:
    order = np.argsort(subject, kind="stable")
    pairs = np.hstack([[order[:-step], order[step:]] for step in range(1, _NEIGHBOURS + 1)])
    return pairs[:, subject[pairs[0]] == subject[pairs[1]]]


def _cost(correction: Correction, examples: Examples, pairs: np.ndarray) -> _Cost:
    """Without both kinds of pair d′ is NaN, and then no map passes for cheap."""
    if not pairs.size or np.ptp(examples.subject) == 0:
        return _Cost(np.nan, np.zeros(pairs.shape[1]))
    values = correction(examples.values)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    sample = np.linspace(0, len(values) - 1, min(_SAMPLE, len(values)), dtype=int)
    subject = examples.subject[sample]
    genuine = np.vecdot(*values[pairs])
    impostor = (values[sample] @ values[sample].T)[subject[:, None] < subject]
    spread = np.sqrt((genuine.var() + impostor.var()) / 2)
    thresholds = np.sort(impostor)[((1 - _FMRS) * len(impostor)).astype(int)]
    misses = (genuine[:, None] < thresholds).mean(axis=1)
    return _Cost((genuine.mean() - impostor.mean()) / max(spread, 1e-12), misses)
