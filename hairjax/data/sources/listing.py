"""What every source's reader returns, and what several of them need."""

import dataclasses
import logging
from pathlib import Path

import pandas as pd

from hairjax.data.images import Container
from hairjax.data.pairs import Pairs
from hairjax.data.text import brief

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Listing:
    """A source's rows, with paths that start at `root`, and any container already open."""

    rows: pd.DataFrame
    root: Path
    containers: dict[str, Container] = dataclasses.field(default_factory=dict)
    pairs: Pairs | None = None
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def majority_by_subject(subjects: pd.Series, values: pd.Series, what: str) -> pd.Series:
    """For each row, the value that most of its subject's rows state; "" on a tie."""
    stated = pd.DataFrame({"subject": subjects, "value": values})[values != ""]
    votes = stated.value_counts().reset_index()
    if len(torn := votes["subject"][votes["subject"].duplicated()].unique()):
        logger.warning(
            f"{what} differs between the rows of {len(torn):,} subject(s), such as "
            f"{brief(torn[0])}: each gets their most frequent value, or none on a tie"
        )
    best = votes[votes["count"] == votes.groupby("subject")["count"].transform("max")]
    winners = best.drop_duplicates("subject", keep=False).set_index("subject")["value"]
    return subjects.map(winners).fillna("").astype("str")
