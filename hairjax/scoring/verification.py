"""Verification accuracy on a list of pairs, as LFW's protocol defines it."""

import numpy as np
from jaxtyping import Bool, Float

from hairjax.errors import HairjaxError


def verification_accuracy(
    scores: Float[np.ndarray, " pairs"], same: Bool[np.ndarray, " pairs"], folds: int = 10
) -> Float[np.ndarray, " folds"]:
    """The accuracy on each run of consecutive pairs, at the best threshold for all the others.

    If a run holds only one kind of pair, both kinds are dealt out to the folds in turn.
    """
    scores, same = np.asarray(scores), np.asarray(same, bool)
    if not 2 <= folds <= len(scores):
        raise HairjaxError(f"{len(scores)} pairs cannot make {folds} folds: list more pairs")
    parts, accuracies = np.array_split(np.arange(len(scores)), folds), []
    if any(same[part].all() == same[part].any() for part in parts):
        # Such a list has no folds of its own, and the rest would tilt the threshold against each.
        order = np.argsort(same, kind="stable")
        parts = [order[start::folds] for start in range(folds)]
    for fold in parts:
        threshold = _best_threshold(np.delete(scores, fold), np.delete(same, fold))
        accuracies.append(np.mean((scores[fold] >= threshold) == same[fold]))
    return np.array(accuracies)


def _best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    distinct, places = np.unique_inverse(scores)
    gains = np.cumulative_sum(np.bincount(places, np.where(same, -1, 1)), include_initial=True)
    candidates = np.concatenate([[-np.inf], (distinct[:-1] + distinct[1:]) / 2, [np.inf]])
    return float(candidates[np.argmax(gains)])
