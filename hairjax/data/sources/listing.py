"""What every source's reader returns, and what several of them need."""

import dataclasses
import logging
from pathlib import Path

import pandas as pd

from hairjax.columns import brief
from hairjax.data.images import Container
from hairjax.data.majority import majority
from hairjax.data.pairs import ListedPairs

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Listing:
    """A source's rows, with paths that start at `root`, and any container already open."""

    rows: pd.DataFrame
    root: Path
    containers: dict[str, Container] = dataclasses.field(default_factory=dict)
    pairs: ListedPairs | None = None
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def majority_by_subject(subjects: pd.Series, values: pd.Series, what: str) -> pd.Series:
    """For each row, the value that most of its subject's rows state; "" on a tie."""
    person, _ = pd.factorize(subjects)
    chosen = majority(person, values).take(person).set_axis(subjects.index)
    if len(torn := subjects[(values != "") & (values != chosen)].unique()):
        logger.warning(
            f"{what} differs between the rows of {len(torn):,} subject(s), such as "
            f"{brief(torn[0])}: each gets their most frequent value, or none on a tie"
        )
    return chosen
