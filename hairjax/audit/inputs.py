"""All that an audit reads, opened and checked."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from hairjax.audit.embeddings import Embedded, Source
from hairjax.audit.options import AuditOptions
from hairjax.audit.selection import Selection
from hairjax.data import Dataset
from hairjax.inference import Matcher
from hairjax.inference.correction import Correction
from hairjax.notes import Note
from hairjax.scoring import Audit
from hairjax.scoring.faces import EmbeddedFaces, check_faces
from hairjax.scoring.labels import Labels
from hairjax.scoring.scores import Scores
from hairjax.scoring.targets import OperatingPoint

Tables = tuple[dict[str, pd.DataFrame], Sequence[Note]]
Extra = Callable[[Mapping[str, Embedded], Audit], Tables]
"""Makes optional tables by name, and their notes, from the embeddings and the main result."""


@dataclasses.dataclass(frozen=True)
class Tabled:
    """A matcher that is known by its scores alone."""

    source: Source
    scores: Scores


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditInputs:
    """An audit that is ready to run.

    Attributes:
        dataset: the rows that `where` chose. Embeddings and the selection follow these.
        labels: those of the images that are scored.
        matchers: by name, each to be run, already embedded or already scored.
        extras: the further measures that were asked for, by name.
    """

    options: AuditOptions
    dataset: Dataset
    has_images: bool
    selection: Selection
    labels: Labels
    test_set: Source
    matchers: Mapping[str, Matcher | Embedded | Tabled]
    notes: tuple[Note, ...]
    correction: Correction | None = None
    extras: Mapping[str, Extra] = dataclasses.field(default_factory=dict)

    @property
    def point(self) -> OperatingPoint:
        return self.options.point

    @property
    def keep(self) -> Bool[np.ndarray, " images"]:
        return self.selection.keep

    @functools.cached_property
    def scored(self) -> Dataset:
        return self.dataset.select(self.keep)

    def faces(self, embedded: Mapping[str, Embedded]) -> dict[str, EmbeddedFaces]:
        """Each matcher's embeddings of the scored images, with their labels."""
        return {
            name: check_faces(each.values, self.labels, each.origin, self.keep)
            for name, each in embedded.items()
        }
