"""Linear maps that make bearded and clean-shaven men's embeddings alike, from weak to strong.

Two bearded men score high, and a bearded and a clean-shaven man low, because the two kinds differ
in their mean and in the directions in which they vary. A map removes the first difference and
shrinks the second. It needs only means and covariances, so its cost is linear in the images.
"""

import dataclasses
import enum
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hairjax.inference.correction import Correction

Matrix = Float[np.ndarray, "d d"]
Vector = Float[np.ndarray, " d"]

FEWEST_PEOPLE = 10
"""Of a kind, below which their mean is mostly noise."""

# These were chosen on LFW's training people. Variances are in units of a typical direction's.
_NOISE_OF_LABELLED, _NOISE_OF_PASTED = 0.6, 0.2
"""Less excess variance than this is left alone. Pastes are paired, and so less noisy."""
_PASTED_WEIGHT = 0.4
"""A pasted beard moves an embedding only roughly as a real one does."""
_SHRINKAGE = 2.0
_NUISANCE = 0.8
"""A direction that one person's photos share in more than this proportion is left alone."""
_TOWARDS_WOMEN = 0.35
"""With the centre this far from men to women, the balance of women's errors stays as it was."""
_UNCENTRED = 0.5


class Kind(enum.IntEnum):
    CS = 0
    FH = 1
    WOMAN = 2
    OTHER = 3


class Strength(NamedTuple):
    """The share of the mean difference that is removed, and how far variance is shrunk."""

    removal: float
    shrinkage: float


STRENGTHS = (
    *(Strength(removal, 0) for removal in (0, 0.5, 1)),
    *(Strength(1, shrinkage) for shrinkage in (0.25, 0.5, 0.75, 1, 1.5, 2, 4, 8)),
)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Embeddings of unit length. `pasted` holds the rows `wearers` again, with a pasted beard."""

    values: Float[np.ndarray, "n d"]
    subject: Int[np.ndarray, " n"]
    kind: Int[np.ndarray, " n"]
    wearers: Int[np.ndarray, " pastes"]
    pasted: Float[np.ndarray, "pastes d"]

    def select(self, keep: Bool[np.ndarray, " n"]) -> Self:
        kept = keep[self.wearers]
        rows = (column[keep] for column in (self.values, self.subject, self.kind))
        wearers = (np.cumsum(keep) - 1)[self.wearers[kept]]
        return type(self)(*rows, wearers, self.pasted[kept])  # type: ignore[call-arg]

    def people(self, kind: Kind) -> int:
        return len(np.unique(self.subject[self.kind == kind]))


class _Moments(NamedTuple):
    mean: Vector
    covariance: Matrix


class _Contrast(NamedTuple):
    clean: _Moments
    bearded: _Moments
    weight: float
    noise: float


def fit_maps(examples: Examples, from_labels: bool) -> list[Correction]:
    """A map for each of `STRENGTHS`. The first changes no score."""
    values, subject, kind = examples.values, examples.subject, examples.kind
    identity, everyone = np.eye(values.shape[1]), _moments(values, subject)
    clean = _moments(values[kind == Kind.CS], subject[kind == Kind.CS])
    contrasts = []
    if from_labels:
        bearded = _moments(values[kind == Kind.FH], subject[kind == Kind.FH])
        contrasts.append(_Contrast(clean, bearded, 1, _NOISE_OF_LABELLED))
    if len(wearers := examples.wearers):
        both = (_moments(each, subject[wearers]) for each in (values[wearers], examples.pasted))
        contrasts.append(_Contrast(next(both), next(both), _PASTED_WEIGHT, _NOISE_OF_PASTED))

    shifts = [c.weight * _unit(c.bearded.mean - c.clean.mean) for c in contrasts]
    hair = _unit(np.sum(shifts, axis=0))
    rest = identity - np.outer(hair, hair)
    unwanted = _unwanted(contrasts, everyone.covariance, _within(values, subject), rest)
    amounts, directions = np.linalg.eigh(unwanted)
    centre, origin = _centre_and_origin(examples, clean.mean, everyone.mean)

    def make(strength: Strength) -> Correction:
        if not strength.removal:
            return Correction(np.c_[identity, 0 * hair], np.zeros(len(hair) + 1))
        shrunk = directions / np.sqrt(1 + strength.shrinkage * amounts.clip(0)) @ directions.T
        matrix = shrunk - strength.removal * np.outer(hair, hair @ shrunk)
        left = np.vdot(matrix, everyone.covariance @ matrix)
        matrix *= np.sqrt(np.trace(everyone.covariance) / left) if left > 0 else 1
        return Correction(np.c_[matrix, 0 * hair], origin - np.r_[centre @ matrix, 0])

    return [make(strength) for strength in STRENGTHS]


def _centre_and_origin(examples: Examples, clean: Vector, mean: Vector) -> tuple[Vector, Vector]:
    """The point that a map turns about, and where it goes, with one more coordinate.

    Moving it onto that coordinate takes the last of the styles' difference out of the scores. It
    stays put in uncentred embeddings, such as dlib's, whose scores depend on it, and where no women
    are known, who would all come out alike about a centre of men.
    """
    if examples.people(Kind.WOMAN) < FEWEST_PEOPLE or np.linalg.norm(mean) > _UNCENTRED:
        return mean, np.r_[mean, 0]
    women = examples.values[examples.kind == Kind.WOMAN].mean(axis=0)
    centre = clean + _TOWARDS_WOMEN * (women - clean)
    return centre, np.r_[0 * centre, np.linalg.norm(centre)]


def _unwanted(contrasts: list[_Contrast], total: Matrix, within: Matrix, rest: Matrix) -> Matrix:
    """Variance that beards add, and variance between one person's photos, in the space `rest`."""
    scale = _typical_variance(total)
    total, within = total / scale, rest @ within @ rest
    # The noise of a covariance lies mostly in its largest directions, which this evens out.
    variances, directions = np.linalg.eigh(total)
    evened = rest @ (directions / np.sqrt((1 + variances) / 2)) @ directions.T
    added = (
        _excess(evened.T @ (c.bearded.covariance - c.clean.covariance) @ evened / scale, c.noise)
        for c in contrasts
    )
    nuisance = within / _typical_variance(within) - _NUISANCE * rest @ total @ rest
    return _SHRINKAGE * sum(added) + _excess(nuisance, 0)


def _moments(values: Float[np.ndarray, "n d"], subject: Int[np.ndarray, " n"]) -> _Moments:
    """Every subject weighs the same."""
    weights = 1 / np.bincount(subject)[subject]
    weights /= weights.sum()
    mean = weights @ values
    scaled = (values - mean) * np.sqrt(weights)[:, None]
    return _Moments(mean, scaled.T @ scaled)


def _within(values: Float[np.ndarray, "n d"], subject: Int[np.ndarray, " n"]) -> Matrix:
    _, codes, images = np.unique(subject, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(values[np.argsort(codes)], np.cumsum(images) - images, dtype=np.float64)
    scaled = (values - (sums / images[:, None])[codes]) / np.sqrt(images[codes, None])
    return scaled.T @ scaled


def _typical_variance(covariance: Matrix) -> float:
    """The mean of the eigenvalues, weighted by themselves so that unused directions don't count."""
    trace = np.trace(covariance)
    return float(np.vdot(covariance, covariance) / trace) if trace > 1e-12 else 1.0


def _excess(symmetric: Matrix, floor: float) -> Matrix:
    amounts, directions = np.linalg.eigh(symmetric)
    return directions * (amounts - floor).clip(0) @ directions.T


def _unit(vector: Vector) -> Vector:
    return vector / (np.linalg.norm(vector) or 1)
