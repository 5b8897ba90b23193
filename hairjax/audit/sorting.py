"""Whether embeddings were made with the paths sorted another way.

Such a sort can move whole people, or one person's images, and leave every genuine pair intact.
Then only the labels show it, since faces with the same hair, sex or group lie closer together.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

_SAMPLE = 4096
_FEWEST_PEOPLE = 16
_STANDARD_ERRORS = 6

Vectors = Float[np.ndarray, "images width"]
Codes = Int[np.ndarray, " images"]


def _with_padded_numbers(paths: pd.Series) -> pd.Series:
    padded = paths.str.replace(r"(\d+)", r"0000000000\1", regex=True)
    return padded.str.replace(r"0*(\d{10})", r"\1", regex=True)


_SORTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "as text (1, 10, 2)": lambda paths: paths,
    "as text, ignoring case": lambda paths: paths.str.lower(),
    "by their numbers (1, 2, 10)": _with_padded_numbers,
}


def better_sort(
    manifest: pd.DataFrame, rows: Codes, unit: Callable[[Codes], Vectors]
) -> str | None:
    """The name of a sort that fits far better. `unit` gives the vectors at places in `rows`."""
    if not (columns := [name for name in ("hair", "sex", "group") if name in manifest]):
        return None
    label, paths = manifest.groupby(columns).ngroup().to_numpy(), manifest["path"]
    person, place = pd.factorize(manifest["subject"])[0][rows], np.arange(len(paths))
    some = paths[(place < _SAMPLE) | (place % (len(place) // _SAMPLE + 1) == 0)]
    for name, key in _SORTS.items():
        if key(some).is_monotonic_increasing:
            continue
        own, other = label[rows], label[key(paths).argsort(kind="stable")][rows]
        # Their other images count too, or two labels that swap would fit as well either way.
        tried = np.flatnonzero(np.isin(person, person[own != other]))[:_SAMPLE]
        people, subject = np.unique_inverse(person[tried])
        if len(people) >= _FEWEST_PEOPLE and _fits_better(
            pd.DataFrame(unit(tried)), subject, other[tried], own[tried]
        ):
            return name
    return None


def _fits_better(vectors: pd.DataFrame, subject: Codes, other: Codes, own: Codes) -> bool:
    """Between people, or within each, where who they are adds no noise."""
    for centre in (vectors.mean(), vectors.groupby(subject).transform("mean")):
        fits = [_held_out_fit(vectors - centre, label, subject % 2 == 0) for label in (other, own)]
        gain = np.bincount(subject, fits[0] - fits[1])
        if gain.mean() > 1e-12 + _STANDARD_ERRORS * gain.std(ddof=1) / np.sqrt(len(gain)):
            return True
    return False


def _held_out_fit(vectors: pd.DataFrame, label: Codes, half: np.ndarray) -> np.ndarray:
    """How far each vector lies towards the mean of its label in the other half of the people."""
    fit = np.empty(len(vectors))
    for is_held in (half, ~half):
        means = vectors[~is_held].groupby(label[~is_held]).mean()
        towards = means.reindex(label[is_held], fill_value=0)
        fit[is_held] = np.vecdot(vectors[is_held].to_numpy(), towards.to_numpy())
    return fit
