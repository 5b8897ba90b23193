"""d′ for every group and pair type, with its interval and what stands behind it."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float64

from hairjax.scoring.faces import EmbeddedFaces, check_faces
from hairjax.scoring.genuine import GenuinePairs
from hairjax.scoring.jackknife import Estimate
from hairjax.scoring.labels import Cell, Column, Labels, encode_labels
from hairjax.scoring.moments import pair_sums

# A cell is flagged when this many subjects hold over half of its genuine pairs.
_FEW_SUBJECTS = 5

Totals = Float64[np.ndarray, "3 ..."]  # The number of pairs, Σ distance and Σ distance².


def dprime(
    embeddings: Any,
    subject: Column,
    hair: Column | None,
    group: Column | None = None,
    *,
    sex: Column | None = None,
    attribute: str = "hair",
    model: str = "model",
) -> pd.DataFrame:
    """Exact d′ of cosine scores for each group and pair type, with 95% intervals over subjects.

    d′ = (genuine mean − impostor mean) / √((genuine variance + impostor variance) / 2), over every
    unordered pair within a group. The time is linear in the number of images.

    Args:
        embeddings: (images, width), normalised or not.
        subject: who each image shows.
        hair: "CS", "FH" or empty for each image; any categories if `attribute` names another.
        group: each image's demographic group.
        sex: "M", "F" or empty. Women are left out of the hair pair types.
        attribute: the name of what `hair` holds.
        model: the name for the `model` column.

    Returns:
        The table of `dprime.csv`.
    """
    labels = encode_labels(subject, hair, group, sex, attribute)
    faces = check_faces(embeddings, labels)
    return separate(faces, GenuinePairs(faces), model)[0]


def separate(
    faces: EmbeddedFaces, pairs: GenuinePairs, model: str
) -> tuple[pd.DataFrame, list[Estimate]]:
    """The table of d′, and each of its rows as an estimate that others can be compared with."""
    labels, rows, estimates = faces.labels, [], []
    genuine_sums, impostor_sums = pair_sums(faces, pairs)
    for cell in labels.cells:
        members = labels.subjects_of(cell.group)
        genuine_pairs, impostor_pairs = labels.pairs_per_subject(cell)
        present = np.add(*labels.sides(cell)) > 0
        genuine = np.vstack([genuine_pairs, cell.gather(genuine_sums[..., members]) / 2])
        impostor = np.vstack([impostor_pairs, cell.gather(impostor_sums[..., members])])
        # An impostor pair belongs to both of its subjects, and leaves with either.
        totals = genuine.sum(1), impostor.sum(1) / 2
        value = float(_dprime(*totals))
        rest = totals[0][:, None] - genuine[:, present], totals[1][:, None] - impostor[:, present]
        shifts = pd.Series(_dprime(*rest) - value, labels.subject_names[members][present])
        genuine_subjects = int(np.count_nonzero(genuine_pairs))
        estimates.append(Estimate(value, shifts, genuine_subjects))
        low, high = estimates[-1].interval()
        genuine_mean, genuine_variance = _score_moments(totals[0])
        impostor_mean, impostor_variance = _score_moments(totals[1])
        rows.append(
            {
                "model": model,
                **labels.describe(cell),
                "n_genuine": int(genuine_pairs.sum()),
                "n_impostor": int(impostor_pairs.sum()) // 2,
                "genuine_mean": float(genuine_mean),
                "genuine_std": float(np.sqrt(genuine_variance)),
                "impostor_mean": float(impostor_mean),
                "impostor_std": float(np.sqrt(impostor_variance)),
                "dprime": value,
                "dprime_low": low,
                "dprime_high": high,
                "n_subjects": int(present.sum()),
                "n_genuine_subjects": genuine_subjects,
                "caveat": _caveat(labels, cell, value, low),
            }
        )
    return pd.DataFrame(rows), estimates


def _score_moments(totals: Totals) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = totals[1:] / np.where(totals[0] > 0, totals[0], np.nan)
    return 1 - mean, np.maximum(mean_square - mean**2, 0)


def _dprime(genuine: Totals, impostor: Totals) -> np.ndarray:
    genuine_mean, genuine_variance = _score_moments(genuine)
    impostor_mean, impostor_variance = _score_moments(impostor)
    spread = np.sqrt((genuine_variance + impostor_variance) / 2)
    # Below this, the spread is rounding error.
    return (genuine_mean - impostor_mean) / np.where(spread > 1e-10, spread, np.nan)


def _caveat(labels: Labels, cell: Cell, value: float, low: float) -> str:
    if np.isnan(low) and all(pairs.any() for pairs in labels.pairs_per_subject(cell)):
        if np.isnan(value):
            return "undefined: scores do not vary"
        return "no interval: d′ is undefined without one subject"
    return count_caveat(labels, cell)


def count_caveat(labels: Labels, cell: Cell) -> str:
    """Why a cell's pairs are too few, or come from too few people; else empty."""
    genuine, impostor = labels.pairs_per_subject(cell)
    names = labels.describe(cell)
    for side, images in zip("ab", labels.sides(cell), strict=True):
        if not images.any():
            return f"undefined: no image is labelled {names[side]}"
    if not genuine.any():
        needed = f"two {names['a']}" if cell.a == cell.b else f"both {names['a']} and {names['b']}"
        return f"undefined: no genuine pairs, as no subject has {needed.strip()} images"
    if not impostor.any():
        return "undefined: no impostor pairs, as there is one subject"
    shares = np.cumsum(np.sort(genuine)[::-1][:_FEW_SUBJECTS]) / genuine.sum()
    if shares[-1] > 0.5:
        few = int(np.argmax(shares > 0.5))
        holders = f"{few + 1} subjects hold" if few else "1 subject holds"
        return f"dominated: {holders} {shares[few]:.0%} of the genuine pairs"
    return ""
