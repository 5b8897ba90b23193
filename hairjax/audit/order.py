"""Whether a user's embeddings are in the order of the manifest.

A weak matcher and a wrong order both give low genuine scores. So nothing is refused for those
alone: the rows must also show people other than the ones that the manifest names.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import ndtri

from hairjax.audit.sorting import better_sort
from hairjax.columns import brief
from hairjax.errors import HairjaxError

_WEAK_DPRIME = 0.7
_MOST_PAIRS = 30_000
_MOST_ROWS = 50_000
_BLOCK = 128
_PROBES = 128


def refuse_wrong_order(values: np.ndarray, manifest: pd.DataFrame, origin: str) -> None:
    """`values` has a row for each of the manifest's. Rows with no direction are passed over."""
    squares = np.einsum("nd,nd->n", values, values, dtype=np.float32, casting="unsafe")
    rows = np.flatnonzero(np.isfinite(squares) & (squares > 1e-30))
    faces = _Faces(values, rows, pd.factorize(manifest["subject"])[0][rows])
    if not 1 < np.bincount(faces.subject).max(initial=0) < 0.98 * len(faces):
        return  # There are no genuine pairs to judge by, or hardly any impostors.
    advice = (
        "give the manifest that the embeddings were made from, or embed the images again in this "
        "one's order (--insist order audits them as they are)"
    )
    ranks = ndtri(faces.genuine.rank)
    mean, error = ranks.mean(), max(ranks.std(), 1) / np.sqrt(len(ranks))
    if mean < -max(4 * error, 0.1):
        raise HairjaxError(
            f"in {origin}, one person's images score lower than two people's, so it holds "
            f"distances or its rows are out of order: {advice}",
            "wrong_order",
        )
    is_chance = mean < min(max(3 * error, 0.1), _WEAK_DPRIME - 2.5 * error)
    if is_chance and _has_clusters(faces):
        raise HairjaxError(
            f"in {origin}, one person's images score no higher than two people's, so its rows are "
            f"probably shuffled, or are of other images: {advice}",
            "wrong_order",
        )
    if stretches := _shifted(faces) or _strayed(faces):
        spans = [(int(rows[first]) + 1, int(rows[last]) + 1) for first, last in stretches]
        listed = ", ".join(f"{first:,}–{last:,}" for first, last in spans[:4])
        path = brief(manifest["path"].iloc[spans[0][0] - 1])
        raise HairjaxError(
            f"{origin} parts from the manifest's order in about rows {listed}"
            f"{' and more' * (len(spans) > 4)}, from {path} on, as if one of them was sorted "
            f"since, or many subjects there are wrong: {advice}",
            "wrong_order",
            rows=spans,
        )
    if better := better_sort(manifest, rows, faces.unit):
        raise HairjaxError(
            f"{origin} fits the hair, sex and group labels far better if its rows follow the paths "
            f"sorted {better}, so it was probably made in that order: {advice}",
            "wrong_order",
        )


class _Genuine(NamedTuple):
    """Each image with its subject's previous one. `rank` is the share of impostors below it."""

    first: Int[np.ndarray, " pairs"]
    second: Int[np.ndarray, " pairs"]
    score: Float[np.ndarray, " pairs"]
    rank: Float[np.ndarray, " pairs"]


@dataclasses.dataclass(frozen=True)
class _Faces:
    values: np.ndarray
    rows: Int[np.ndarray, " images"]
    subject: Int[np.ndarray, " images"]

    def __len__(self) -> int:
        return len(self.rows)

    def unit(self, images: np.ndarray) -> Float[np.ndarray, "images width"]:
        vectors = self.values[self.rows[images]].astype(np.float64)
        return vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None]

    def scores(self, first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, " pairs"]:
        parts = np.array_split(np.arange(len(first)), len(first) // 512 + 1)
        return np.concatenate([np.vecdot(self.unit(first[p]), self.unit(second[p])) for p in parts])

    @functools.cached_property
    def genuine(self) -> _Genuine:
        second = np.flatnonzero(pd.Series(self.subject).duplicated())
        second = second[:: len(second) // _MOST_PAIRS + 1]
        first = pd.Series(np.arange(len(self))).groupby(self.subject).shift(fill_value=0)
        first = first.to_numpy()[second]
        a, b = np.random.RandomState(0).randint(len(self), size=(2, 4000))
        differ = self.subject[a] != self.subject[b]
        impostor, score = np.sort(self.scores(a[differ], b[differ])), self.scores(first, second)
        below = np.searchsorted(impostor, score) + np.searchsorted(impostor, score, "right")
        return _Genuine(first, second, score, (below / 2 + 0.5) / (len(impostor) + 1))


def _has_clusters(faces: _Faces) -> bool:
    """Whether rows have closer neighbours than in noise with the same values in each column."""
    real = faces.unit(np.arange(len(faces))[:: len(faces) // 8192 + 1])
    nearest = []
    for vectors in (real, np.random.default_rng(0).permuted(real, axis=0)):
        vectors = vectors - vectors.mean(0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        scores = vectors[: 2 * _PROBES] @ vectors.T
        np.fill_diagonal(scores, -1)
        nearest.append(scores.max(1))
    gain = nearest[0].mean() - nearest[1].mean()
    return bool(gain > 0.01 + 5 * np.sqrt(np.var(nearest, axis=1).sum() / len(nearest[0])))


def _shifted(faces: _Faces) -> list[tuple[int, int]]:
    """Stretches where a person's rows run on under the next name, and break off under their own.

    Each row is ranked among the rows near it, so that a group that the matcher serves badly,
    or whose people look alike, is compared with itself.
    """
    starts = range(0, len(faces) - 1, _BLOCK * (len(faces) // _MOST_ROWS + 1))
    blocks = [_neighbour_ranks(faces, start) for start in starts]
    row, rank, rivals = map(np.concatenate, zip(*blocks, strict=True))
    is_border = faces.subject[row] != faces.subject[row + 1]
    # One wrong name amid a person's rows makes two borders, and is no shift.
    is_amid = np.roll(faces.subject, 1) == np.roll(faces.subject, -1)
    borders = np.flatnonzero(is_border & ~is_amid[row] & ~is_amid[row + 1])
    top = np.maximum(1, rivals // 50)
    runs_on, breaks_off = is_border & (rank < top), ~is_border & (rank > rivals / 5)
    by_chance = np.clip(2 * top / (rivals + 1), 0.04, 0.3)[borders]
    stretches = [borders[[a, b]] for a, b in _excess(runs_on[borders], by_chance, 0.3)]
    # Twins, or one person under two names, also run on. But their own images hold together.
    return [
        (row[a], row[b] + 1)
        for a, b in stretches
        if 3 * breaks_off[a:b].sum() >= runs_on[a : b + 1].sum()
    ]


def _neighbour_ranks(faces: _Faces, start: int) -> Int[np.ndarray, "3 block"]:
    """A block's rows, how many strangers score as high as each one's next, and of how many."""
    stop = min(start + _BLOCK + 1, len(faces))
    near = np.arange(max(0, min(start, stop - _BLOCK)), stop)  # The last block reaches back.
    vectors, subject = faces.unit(near), faces.subject[near]
    scores = vectors @ vectors.T
    is_stranger = (subject[:, None] != subject) & (np.abs(near[:, None] - near) > 1)
    to_next, tried = np.diagonal(scores, 1)[:, None], is_stranger.sum(1)
    above = [((scores[side] >= to_next) & is_stranger[side]).sum(1) for side in np.s_[:-1, 1:]]
    table = np.stack([near[:-1], np.minimum(*above), np.minimum(tried[:-1], tried[1:])])
    return table[:, start - near[0] :]


def _strayed(faces: _Faces) -> list[tuple[int, int]]:
    """Stretches where a good matcher's genuine pairs fail, and their images match other names."""
    first, second, score, rank = faces.genuine
    is_sure, is_broken = rank > 0.99, rank < 0.8
    if is_sure.sum() < 10 + 2 * ((rank > 0.95) & ~is_sure).sum():
        return []
    # Sets from the web have a few per cent of wrong names throughout. suspects.csv is for those.
    is_throughout = is_broken.mean() > 0.1 + 1.2 / np.sqrt(len(rank))
    found = []
    for a, b in [(0, len(rank) - 1)] * int(is_throughout) + _excess(is_broken, 0.25, 0.75)[:16]:
        broken = a + np.flatnonzero(is_broken[a : b + 1])
        broken = broken[:: len(broken) // _PROBES + 1]
        best = np.maximum(*(_best_stranger(faces, side[broken]) for side in (first, second)))
        if np.mean(best > np.quantile(score[is_sure], 0.75)) > 0.2:
            found.append((second[a], second[b]))
    return found[:1] if is_throughout else found


def _best_stranger(faces: _Faces, images: np.ndarray) -> Float[np.ndarray, " images"]:
    others = np.argsort(np.abs(np.arange(len(faces)) - np.median(images)))[:_MOST_ROWS]
    probes, best = faces.unit(images), []
    for part in np.array_split(others, len(others) // 4096 + 1):
        is_stranger = faces.subject[images, None] != faces.subject[part]
        best.append(np.where(is_stranger, probes @ faces.unit(part).T, -1).max(1))
    return np.max(best, axis=0)


def _excess(
    events: Bool[np.ndarray, " n"], usual: Float[np.ndarray, " n"] | float, raised: float
) -> list[tuple[int, int]]:
    """The ends of each stretch whose events fit the `raised` rate far better than the `usual`.

    This is Page's CUSUM. At the usual rate, it finds a stretch in about one set in 1,000.
    """
    evidence = np.where(events, np.log(raised / usual), np.log((1 - raised) / (1 - usual)))
    total = np.append(0, np.cumsum(evidence))
    height = total - np.minimum.accumulate(total)
    starts = np.flatnonzero(height == 0)
    is_high = np.maximum.reduceat(height, starts) > np.log(len(total)) + 7
    ends = np.append(starts[1:], len(total))
    return [
        (int(start), int(start + height[start:end].argmax() - 1))
        for start, end in zip(starts[is_high], ends[is_high], strict=True)
    ]
