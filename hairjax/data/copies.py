"""Images that a dataset holds more than once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped


class Copies(NamedTuple):
    """For each image, the first of its subject that is the same, and whether others have it too."""

    original: Int[np.ndarray, " images"]
    is_disputed: Bool[np.ndarray, " images"]

    @property
    def is_repeat(self) -> Bool[np.ndarray, " images"]:
        return self.original != np.arange(len(self.original))


def find_copies(hashes: Shaped[np.ndarray, " images"], subjects: pd.Series) -> Copies:
    """An empty hash, as an unreadable image has, is no copy of another."""
    image = np.where(hashes == b"", -1 - np.arange(len(hashes)), np.unique_inverse(hashes)[1])
    table = pd.DataFrame({"who": pd.factorize(subjects)[0], "image": image}).reset_index()
    return Copies(
        table.groupby(["image", "who"])["index"].transform("min").to_numpy(),
        table.groupby("image")["who"].transform("nunique").to_numpy() > 1,
    )
