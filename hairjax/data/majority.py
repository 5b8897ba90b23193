"""What most of a person's rows say of them."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from hairjax.columns import factorized, text_array, text_column


def majority(person: Int[np.ndarray, " rows"], values: object) -> pd.Series:
    """For each person, numbered from 0, their most stated value; "" on a tie or if none is."""
    codes, distinct = factorized(values)
    labels, people = distinct.to_pylist(), person.max(initial=-1) + 1
    votes = np.zeros((len(labels) + 1, people), int)
    for code, label in enumerate(labels):
        votes[code] = np.bincount(person[codes == code], minlength=people) if label else 0
    is_clear = (votes == votes.max(0)).sum(0) == 1
    winners = np.where(is_clear, votes.argmax(0), len(labels))
    return text_column(text_array([*labels, ""]).take(winners))
