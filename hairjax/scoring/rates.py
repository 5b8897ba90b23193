"""Exact error counts at a threshold, with intervals that allow for pairs sharing subjects.

The variances are those of Fogliato, Patil and Perona, "Confidence intervals for error rates in
1:1 matching tasks" (arXiv 2306.01198).
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64, Int
from scipy import special

from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.jackknife import LEVEL
from hairjax.scoring.labels import Cell, Labels
from hairjax.scoring.scan import ByKinds, Survey


def error_rates(
    found: Survey,
    genuine: Iterable[ScoredPairs],
    keep: Bool[np.ndarray, " images"],
    thresholds: ByKinds,
) -> pd.DataFrame:
    """A row for each cell, over the pairs among `keep`. A score at its threshold is a match."""
    everyone, labels = found.faces.labels, found.faces.labels.select(keep)
    shape = labels.cells_per_group, len(labels.subject_names)

    misses = np.zeros(shape, np.int64)
    for first, second, distance in genuine:
        kinds = everyone.category[first], everyone.category[second]
        is_miss = (distance > 1 - thresholds[kinds]) & keep[first] & keep[second]
        places, which = everyone.places_of(first[is_miss], second[is_miss])
        np.add.at(misses, (places, everyone.subject[first[is_miss]][which]), 1)
    sums = _false_match_sums(found, keep, thresholds, labels)

    rows = []
    for number, cell in enumerate(labels.cells):
        entry = number % labels.cells_per_group, labels.subjects_of(cell.group)
        genuine_pairs, impostor_pairs = labels.pairs_per_subject(cell)
        fmr = _fmr(labels, cell, *sums[:, *entry])
        fnmr = _fnmr(misses[entry], genuine_pairs)
        rows.append(
            {
                **labels.describe(cell),
                "threshold": thresholds[(-1, -1) if cell.a is None else (cell.a, cell.b)],
                "n_genuine": int(genuine_pairs.sum()),
                "n_impostor": int(impostor_pairs.sum()) // 2,
                "false_matches": int(sums[0, *entry].astype(np.int64).sum()) // 2,
                "false_non_matches": int(misses[entry].sum()),
                **dict(zip(("fmr", "fmr_low", "fmr_high"), fmr, strict=True)),
                **dict(zip(("fnmr", "fnmr_low", "fnmr_high"), fnmr, strict=True)),
                "n_subjects": np.count_nonzero(sum(labels.sides(cell))),
                "n_genuine_subjects": np.count_nonzero(genuine_pairs),
            }
        )
    return pd.DataFrame(rows)


def _false_matches(found: Survey, keep: np.ndarray, thresholds: ByKinds) -> Iterator[ScoredPairs]:
    faces, category = found.faces, found.faces.labels.category
    for pairs in found.within(keep, 1 - thresholds + faces.slack):
        threshold = thresholds[category[pairs.first], category[pairs.second]]
        is_match = pairs.distance < 1 - threshold - faces.slack
        unsure = pairs.take(~is_match)
        is_match[~is_match] = faces.scores(unsure.first, unsure.second) >= threshold[~is_match]
        yield pairs.take(is_match)


def _false_match_sums(
    found: Survey, keep: np.ndarray, thresholds: ByKinds, labels: Labels
) -> Float64[np.ndarray, "3 cells_per_group subjects"]:
    """Σe, Σe² and Σe·m over each subject's partners, for e false matches in m pairs of the two."""
    everyone, subjects = found.faces.labels, len(labels.subject_names)
    sums = np.zeros((3, labels.cells_per_group, subjects))
    shape = labels.cells_per_group, subjects, subjects
    images = np.vstack([labels.images_per_subject, labels.images_per_subject.sum(0)])
    side_a, side_b = np.array([*labels.pair_types, (-1, -1)]).T

    def add(keys: Int[np.ndarray, " n"], errors: np.ndarray) -> None:
        place, i, j = np.unravel_index(keys, shape)
        a, b, errors = side_a[place], side_b[place], errors.astype(np.float64)
        pairs = images[a, i] * images[b, j] + (a != b) * images[b, i] * images[a, j]
        for table, values in zip(sums, (errors, errors**2, errors * pairs), strict=True):
            np.add.at(table.reshape(-1), place * subjects + i, values)
            np.add.at(table.reshape(-1), place * subjects + j, values)

    # A square needs all of two subjects' errors at once, so those that span chunks must wait.
    is_split = found.split_subjects(keep)
    waiting = [np.empty((2, 0), np.int64)]
    for first, second, _ in _false_matches(found, keep, thresholds):
        places, which = everyone.places_of(first, second)
        i, j = everyone.subject[first][which], everyone.subject[second][which]
        keys = np.ravel_multi_index((places, np.minimum(i, j), np.maximum(i, j)), shape)
        must_wait = is_split[i] | is_split[j]
        add(*np.unique_counts(keys[~must_wait]))
        waiting.append(np.stack(np.unique_counts(keys[must_wait])))
    keys, errors = np.hstack(waiting)
    distinct, inverse = np.unique_inverse(keys)
    add(distinct, np.bincount(inverse, errors, len(distinct)))
    return sums


def _fnmr(errors: np.ndarray, pairs: np.ndarray) -> tuple[float, float, float]:
    if not pairs.any():
        return np.nan, np.nan, np.nan
    rate = errors.sum() / pairs.sum()
    variance = np.sum((errors - rate * pairs) ** 2) / float(pairs.sum()) ** 2
    return rate, *wilson(rate, variance, int(np.count_nonzero(pairs)))


def _fmr(
    labels: Labels, cell: Cell, errors: np.ndarray, squares: np.ndarray, products: np.ndarray
) -> tuple[float, float, float]:
    pairs = labels.pairs_per_subject(cell)[1].astype(np.float64)
    if not pairs.any():
        return np.nan, np.nan, np.nan
    a, b = (side.astype(np.float64) for side in labels.sides(cell))
    pair_squares = (a @ a) * (b @ b) + (a @ b) ** 2 - 2 * (a * b) @ (a * b)
    pair_squares *= 0.5 if cell.a == cell.b else 2
    rate = errors.sum() / pairs.sum()
    same_two = squares.sum() - 2 * rate * products.sum() + rate**2 * pair_squares
    one_shared = np.sum((errors - rate * pairs) ** 2) - same_two
    variance = (2 * same_two + 4 * max(one_shared, 0)) / pairs.sum() ** 2
    return rate, *wilson(rate, variance, np.count_nonzero(pairs) / 2)


def wilson(rate: float, variance: float, fallback_size: float) -> tuple[float, float]:
    """Wilson's interval for as many independent trials as would give this variance."""
    # Rounding leaves a trace of variance where every subject has the same rate.
    has_variance = 0 < rate < 1 and variance > 1e-12 * rate**2 * (1 - rate) ** 2
    size = rate * (1 - rate) / variance if has_variance else fallback_size
    pull = special.ndtri((1 + LEVEL) / 2) ** 2 / size
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (rate + pull / 2 + np.array([-half, half])) / (1 + pull)
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))
