"""Which hair labels of a prepared dataset a person has set, on its review page or in its table.

`hair_prepared` keeps the label that `prepare` gave, so a `hair` that differs is a correction.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool

PREPARED, REVIEWED = "hair_prepared", "hair_reviewed"
_ON_REVIEW = "corrected on review of the dataset"


def is_corrected(manifest: pd.DataFrame) -> Bool[np.ndarray, " images"]:
    """A row that was added to the table later has no prepared label, and is no correction."""
    if PREPARED not in manifest or "hair" not in manifest:
        return np.zeros(len(manifest), bool)
    is_prepared = manifest[PREPARED].isin(["CS", "FH", "neither"])
    return (is_prepared & (manifest[PREPARED] != spelt_out(manifest["hair"]))).to_numpy(bool)


def is_reviewed(manifest: pd.DataFrame) -> Bool[np.ndarray, " images"]:
    """Corrected or confirmed."""
    is_marked = (manifest[REVIEWED] == "yes").to_numpy(bool) if REVIEWED in manifest else False
    return is_corrected(manifest) | is_marked


def spelt_out(hair: pd.Series) -> pd.Series:
    return hair.mask(hair == "", "neither")


def review_notes(manifest: pd.DataFrame) -> list[str]:
    """What a report on the dataset says of the review."""
    if PREPARED not in manifest or not (reviewed := is_reviewed(manifest).sum()):
        return []
    corrected = is_corrected(manifest).sum()
    confirmed = f", and {reviewed - corrected:,} confirmed" * bool(reviewed > corrected)
    labels = "label was" if corrected == 1 else "labels were"
    return [f"{corrected:,} hair {labels} {_ON_REVIEW}{confirmed}."]


def is_review_note(note: str) -> bool:
    return _ON_REVIEW in note
