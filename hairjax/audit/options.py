"""What an audit is asked to do."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hairjax.audit.embeddings import Order
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference.correction import Correction
from hairjax.inference.published.feeding import PerModel
from hairjax.runs.seen import Seen
from hairjax.scoring.targets import OperatingPoint

CHECKS = ("order", "alignment", "copies", "trained")
_LISTS = "where insist models embeddings names scores score_columns failed_scores"
_NEEDED = {
    "score_columns": "scores",
    "failed_scores": "scores",
    "distance": "scores",
    "fpir": "search",
    "donors": "counterfactual",
}
_NOT_WITH_SCORES = ("models", "embeddings", "pairs", "search", "counterfactual", "correction")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The flags of `hairjax evaluate`. Where a flag takes several values, one alone will do.

    Attributes:
        models: paths, loaded matchers, functions of the images, or objects with an `embed`.
        embeddings: files or arrays, whose rows follow the data as it is passed, before `where`.
            Either may be a list, or a dict by name.
        scores: a table of pairs, as a file or a DataFrame, or a genuine and an impostor list.
        insist: those of `CHECKS` that are to refuse nothing, and leave nothing out.
        also_seen: people to leave out as if a model had been trained on them, so that several
            audits score the same pairs.
    """

    where: Sequence[str] = ()
    attribute: str = "hair"
    per_subject: int | None = None
    all_men: bool = False
    also_seen: Seen | None = dataclasses.field(default=None, repr=False)
    insist: Sequence[str] = ()
    pairs: str | Path | None = None

    models: Sequence[Any] | Mapping[str, Any] = ()
    color: PerModel = None
    pixels: PerModel = None
    flip: bool = True
    embeddings: Sequence[Any] | Mapping[str, Any] = ()
    embeddings_order: Order | None = None
    names: Sequence[str] = ()

    scores: Sequence[Any] = ()
    score_columns: Sequence[str] = ()
    failed_scores: Sequence[float] = ()
    distance: bool = False

    fmr: float | Sequence[float] | None = None
    threshold: float | None = None
    dprime_only: bool = False
    search: bool = False
    fpir: float | None = None
    counterfactual: bool = False
    donors: str | Path | Dataset | None = None
    correction: str | Path | Correction | None = None
    examples: bool = False

    def __post_init__(self) -> None:
        for name in _LISTS.split():
            value = getattr(self, name)
            if isinstance(value, str) or not isinstance(value, Sequence | Mapping):
                object.__setattr__(self, name, [] if value is None else [value])
        for name, needed in _NEEDED.items():
            if getattr(self, name) and not getattr(self, needed):
                raise HairjaxError(f"{_flag(name)} goes with {_flag(needed)}: add that, or drop it")
        for name in _NOT_WITH_SCORES if self.scores else ():
            if getattr(self, name):
                raise HairjaxError(f"{_flag(name)} does not go with --scores: drop one of them")
        if unknown := [name for name in self.insist if name not in CHECKS]:
            raise HairjaxError(f"--insist is {unknown[0]!r}: choose from {', '.join(CHECKS)}")
        if self.per_subject is not None and self.per_subject < 1:
            raise HairjaxError(f"--per-subject is {self.per_subject}: give 1 or more")
        if self.examples and self.dprime_only:
            raise HairjaxError("--examples needs all pairs: drop it or --dprime-only")
        self.point.check_threshold(is_cosine=not self.scores)

    @property
    def point(self) -> OperatingPoint:
        return OperatingPoint(self.fmr, self.threshold, self.dprime_only)


def _flag(field: str) -> str:
    is_plural = field in ("models", "score_columns", "failed_scores")
    return "--" + field.removesuffix("s" * is_plural).replace("_", "-")
