"""The tables of error rates: of each cell, between groups, and of enrolment."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int64

from hairjax.scoring.error_counts import MAX_KEPT, CellRates, Errors
from hairjax.scoring.genuine import ScoredPairs
from hairjax.scoring.labels import Column, Labels
from hairjax.scoring.proportions import Links, Rates, rates_of_pairs, rates_of_subjects

Columns = dict[str, Any]


def rate_columns(labels: Labels, errors: list[Errors], rates: CellRates) -> Columns:
    """The numbers of `rates.csv`, for the cells of each of `errors` in turn."""
    genuine, impostor = np.array([each.counts for each in errors]).swapaxes(0, 1)
    return {
        "n_genuine": rates.fnmr.trials.astype(np.int64),
        "n_impostor": rates.fmr.trials.astype(np.int64),
        "false_matches": rates.fmr.errors.astype(np.int64),
        "false_non_matches": rates.fnmr.errors.astype(np.int64),
        **with_interval("fmr", rates.fmr),
        **with_interval("fnmr", rates.fnmr),
        "n_subjects": labels.by_cell(genuine + impostor > 0),
        "n_genuine_subjects": labels.by_cell(genuine > 0),
    }


def with_interval(name: str, rates: Rates) -> Columns:
    low, high = rates.interval()
    return {name: rates.value, f"{name}_low": low, f"{name}_high": high}


def rates_across_groups(
    labels: Labels,
    counts: Int64[np.ndarray, "groups subjects"],
    matches: Iterable[ScoredPairs],
    is_independent: bool,
) -> dict[tuple[int, int], Rates]:
    """The FMR of the pairs that join each two groups, the lower first."""
    subjects, errors, keys, seen = counts.shape[1], np.zeros(counts.shape), [], 0
    for first, second, _ in matches:
        two = np.sort(labels.subject[[first, second]].astype(np.int64), axis=0)
        np.add.at(errors, (labels.group_of_subject[two[::-1]], two), 1)
        if (seen := seen + len(first)) <= MAX_KEPT:
            keys.append(two[0] * subjects + two[1])
    distinct, shared = np.unique_counts(np.concatenate([np.empty(0, np.int64), *keys]))
    lower, higher = np.divmod(distinct, subjects)
    rates = {}
    for g, h in itertools.combinations(range(len(labels.groups)), 2):
        left, right = labels.subjects_of(g), labels.subjects_of(h)
        own = (labels.group_of_subject[lower] == g) & (labels.group_of_subject[higher] == h)
        places = lower[own] - left.start, higher[own] - right.start + left.stop - left.start
        links = Links(*places, shared[None, own].astype(float)) if seen <= MAX_KEPT else None
        both = (np.r_[x[h, left], x[g, right]][None].astype(float) for x in (errors, counts))
        found = rates_of_pairs(next(both), next(both), links)
        rates[g, h] = found.as_independent() if is_independent else found
    return rates


def enrolment_table(subject: Column, group: Column, has_failed: Column) -> pd.DataFrame:
    """For each group, the share of its photos that gave no face to compare."""
    photos = pd.DataFrame({"subject": list(subject), "group": list(group)})
    tallies = photos.assign(failed=np.asarray(has_failed, bool)).groupby(["group", "subject"])
    rows = []
    for name, own in tallies["failed"].agg(["sum", "size"]).groupby("group"):
        failed, total = own.to_numpy(float).T
        low, high = rates_of_subjects(failed[None], total[None]).interval()
        sizes = len(own), int(total.sum()), int(failed.sum())
        rows.append((name, *sizes, failed.sum() / total.sum(), low[0], high[0]))
    columns = ["group", "n_subjects", "n_photos", "failed", "fte", "fte_low", "fte_high"]
    return pd.DataFrame(rows, columns=columns)
