"""Labels that the scores make doubtful: one person under two names, and photos of someone else.

A matcher's real errors must not pass for wrong labels, since leaving those out would hide its
bias. So a score has to be ordinary for the other kind of pair, and far out for its own.
"""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax.scoring.genuine import ScoredPairs, join
from hairjax.scoring.jackknife import FEWEST_SUBJECTS
from hairjax.scoring.labels import Column, Labels
from hairjax.scoring.scores import COSINE, Scores, Sums

TWO_NAMES, WRONG_NAME = "one person, two names", "photo under the wrong name"

_ALIKE = 0.9  # Two photos look like one person if they are closer than this share of subjects are.
_BY_CHANCE = 0.1  # The number of lookalikes that may be listed, going by the tail of the others.
_UNLIKE = 0.6  # A photo is unlike its name from this far along the way to the impostors' mean,
_OUTLYING = 5  # and this many robust deviations from the other photos.
_MOST_CANDIDATES = 2000


class Suspect(NamedTuple):
    """`other_subject` is -1 where no other name fits. The images are a pair that shows it."""

    kind: str
    subject: int
    other_subject: int
    image: int
    other_image: int
    distance: float
    pairs: ScoredPairs


def find_suspects(scores: Scores, sums: Sums, closest: ScoredPairs) -> list[Suspect]:
    """`closest` are the closest impostor pairs, enough of them to show their tail."""
    labels, (pairs, total, _) = scores.labels, sums.genuine[:, -1]
    if np.count_nonzero(pairs) < FEWEST_SUBJECTS or not sums.impostor[0, -1].any():
        return []
    typical, alike = np.quantile(total[pairs > 0] / pairs[pairs > 0], [0.5, _ALIKE])
    span = sums.impostor[1, -1].sum() / sums.impostor[0, -1].sum() - typical
    if alike > typical + _UNLIKE * span:
        return []  # This matcher cannot tell a wrong label from a hard face.
    is_stray = _strays(scores, sums, typical, span)
    is_of_stray = is_stray[closest.first] | is_stray[closest.second]
    claimed = _keys(labels, closest.take(is_of_stray & (closest.distance < alike)))
    close = _beyond_chance(scores, closest, alike)
    keys = np.union1d(close, claimed[:_MOST_CANDIDATES])
    joining = join([])
    if len(keys):
        joining = scores.between(np.stack(np.divmod(keys, len(labels.subject_names)), axis=1))
        joining = joining.take(~np.isnan(joining.distance))
    is_of_stray = is_stray[joining.first] | is_stray[joining.second]
    own = _pairs_of(is_stray, scores.genuine()) if is_stray.any() else join([])
    return [
        *_two_names(labels, close, joining.take(~is_of_stray), alike),
        *_wrong_names(labels, is_stray, own, joining.take(is_of_stray), alike),
    ]


def affected_pairs(suspects: list[Suspect]) -> ScoredPairs:
    """Each once."""
    pairs = join([suspect.pairs for suspect in suspects])
    return pairs.take(np.unique(np.sort([pairs.first, pairs.second], 0), True, axis=1)[1])


def suspect_rows(suspects: list[Suspect], scores: Scores) -> list[tuple]:
    """As the columns of `suspects_table`, less the model."""
    names = scores.labels.subject_names
    return [
        (
            each.kind,
            names[each.subject],
            names[each.other_subject] if each.other_subject >= 0 else "",
            each.image,
            each.other_image,
            scores.scale.score(each.distance),
            len(each.pairs.first),
        )
        for each in sorted(suspects, key=lambda s: (s.kind, -len(s.pairs.first), s.subject))
    ]


def suspects_table(rows: dict[str, list[tuple]]) -> pd.DataFrame:
    names = ["kind", "subject", "other_subject", "image", "other_image", "score", "pairs_affected"]
    named = [(model, *row) for model, own in rows.items() for row in own]
    return pd.DataFrame(named, columns=["model", *names])


def with_paths(suspects: pd.DataFrame, paths: Column) -> pd.DataFrame:
    """The table with each image's path in place of its position."""
    if "image" not in suspects:
        return suspects
    named = suspects.rename(columns={"image": "path", "other_image": "other_path"})
    sides = {name: named[name].to_numpy(int) for name in ("path", "other_path")}
    return named.assign(**{name: pd.Index(paths)[at] for name, at in sides.items()})


def _strays(scores: Scores, sums: Sums, typical: float, span: float) -> Bool[np.ndarray, " images"]:
    """The photos that are unlike the others of their name, while those are like each other."""
    subject = scores.labels.subject
    pairs, total = np.zeros((2, len(subject)))
    for chunk in scores.genuine() if scores.names_images else ():
        is_scored = ~np.isnan(chunk.distance)
        distance = np.where(is_scored, chunk.distance, 0)
        for side in (chunk.first, chunk.second):
            pairs += np.bincount(side, is_scored, len(subject))
            total += np.bincount(side, distance, len(subject))
    mean = total / np.where(pairs > 0, pairs, np.nan)
    is_stray = mean > typical + _UNLIKE * span
    if is_stray.any():
        middle = np.nanmedian(mean)
        is_stray &= mean > middle + _OUTLYING * 1.4826 * np.nanmedian(np.abs(mean - middle))
        other_pairs, others = sums.genuine[:2, -1, subject] - [pairs, total]
        is_stray &= (other_pairs < 0.5) | (others < other_pairs * (typical + (1 - _UNLIKE) * span))
    return is_stray


def _beyond_chance(scores: Scores, closest: ScoredPairs, alike: float) -> Int[np.ndarray, " keys"]:
    """The subjects whose closest pair lies beyond an exponential tail fitted to the others'.

    So few subjects are named alike that they need only look alike.
    """
    if not (closest.distance < alike).any():
        return np.empty(0, np.int64)
    keys, which = np.unique_inverse(_keys(scores.labels, closest))
    best = np.full(len(keys), np.inf)
    np.minimum.at(best, which, closest.distance.astype(np.float64))
    is_chosen = best < alike
    if (rank := len(best) // 5) > 1:
        # Cosines end at 1, so their tail is exponential only in the logarithm of the distance.
        tail = np.log(best.clip(1e-12)) if scores.scale == COSINE else best
        inner = np.partition(tail, rank)[rank]
        decay = (tail.max() - inner) / np.log(len(best) / rank)
        is_doubtful = is_chosen & (tail >= inner - decay * np.log(rank / _BY_CHANCE))
        is_chosen[is_doubtful] = _are_named_alike(scores.labels.subject_names, keys[is_doubtful])
    return keys[is_chosen][np.argsort(best[is_chosen])][:_MOST_CANDIDATES]


def _are_named_alike(names: pd.Index, keys: Int[np.ndarray, " keys"]) -> list[bool]:
    """Whether two names share words that no third name has all of."""

    def words(name: str) -> frozenset[str]:
        return frozenset(re.findall(r"[^\W\d_]{3,}", name.lower()))

    @functools.cache
    def is_unique(shared: frozenset[str]) -> bool:
        near = names[names.str.lower().str.contains(max(shared, key=len), regex=False)]
        return len([*itertools.islice((n for n in near if shared <= words(n)), 3)]) == 2

    sides = (map(words, names[side].tolist()) for side in divmod(keys, len(names)))
    return [bool(a & b) and is_unique(a & b) for a, b in zip(*sides, strict=True)]


def _two_names(
    labels: Labels, close: np.ndarray, joining: ScoredPairs, alike: float
) -> Iterable[Suspect]:
    keys = _keys(labels, joining)
    for key in np.intersect1d(keys, close):
        pairs = joining.take(keys == key)
        if np.mean(pairs.distance < alike) >= 0.5:
            *two, distance = (column[pairs.distance.argmin()] for column in pairs)
            images = sorted(map(int, two), key=labels.subject.__getitem__)
            one, other = labels.subject[images]
            yield Suspect(TWO_NAMES, one, other, images[0], images[1], float(distance), pairs)


def _wrong_names(
    labels: Labels, is_stray: np.ndarray, own: ScoredPairs, joining: ScoredPairs, alike: float
) -> Iterable[Suspect]:
    told = set()
    found = []
    for image in np.flatnonzero(is_stray):
        pairs, others = (x.take((x.first == image) | (x.second == image)) for x in (own, joining))
        partner = labels.subject[others.first + others.second - image]
        means = pd.Series(others.distance).groupby(partner).median()
        other = int(means.idxmin()) if (means < alike).any() else -1
        theirs = others.take(partner == other)
        telling = theirs if other >= 0 else pairs.take(~np.isnan(pairs.distance))
        first, second, distance = telling.take(np.argsort(telling.distance)[len(telling[0]) // 2])
        about = int(image), int(first + second - image), float(distance), join([pairs, theirs])
        found.append(Suspect(WRONG_NAME, labels.subject[image], other, *about))
    # Of a name's only two photos either may be the wrong one, unless another name fits it.
    for suspect in sorted(found, key=lambda each: each.other_subject < 0):
        is_one_of_two = np.count_nonzero(labels.subject == suspect.subject) == 2
        if not (is_one_of_two and suspect.subject in told):
            told.add(suspect.subject)
            yield suspect


def _pairs_of(is_chosen: Bool[np.ndarray, " images"], chunks: Iterable[ScoredPairs]) -> ScoredPairs:
    return join([pairs.take(is_chosen[pairs.first] | is_chosen[pairs.second]) for pairs in chunks])


def _keys(labels: Labels, pairs: ScoredPairs) -> Int[np.ndarray, " pairs"]:
    return labels.key_of(labels.subject[pairs.first], labels.subject[pairs.second])
