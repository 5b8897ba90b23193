"""The whole audit of one or more matchers, from arrays to tables."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hairjax.errors import HairjaxError
from hairjax.notes import Note, note
from hairjax.scoring.faces import EmbeddedFaces, check_faces
from hairjax.scoring.fairness import fairness_table
from hairjax.scoring.gaps import gaps_table
from hairjax.scoring.genuine import GenuinePairs, ScoredPairs
from hairjax.scoring.histogram import BINS, Histogram, bin_of
from hairjax.scoring.jackknife import Estimate
from hairjax.scoring.labels import Column, encode_labels
from hairjax.scoring.mitigation import Halves, mitigate, plan_mitigation
from hairjax.scoring.rates import error_rates
from hairjax.scoring.scan import Survey, survey
from hairjax.scoring.separation import count_caveat, separate
from hairjax.scoring.thresholds import DEFAULT_FMR, SUPPORT, allowed_false_matches, threshold_for

_EXAMPLES = 4


@dataclasses.dataclass(frozen=True)
class Audit:
    """The result tables, each as its CSV file. Those that were not computed are empty.

    Attributes:
        estimates: for each row of `dprime`, its value with the shift from leaving out each subject.
        histograms: for each row of `rates`, the distributions of its scores.
        hardest: the lowest genuine and highest impostor scores, with their images' positions.
        target_fmr: what set the threshold of `rates`; None if that was given.
        notes: what a reader of the tables must know.
    """

    dprime: pd.DataFrame
    gaps: pd.DataFrame
    estimates: list[Estimate]
    notes: tuple[Note, ...]
    rates: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    fairness: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    thresholds: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    hardest: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    histograms: list[Histogram] = dataclasses.field(default_factory=list)
    target_fmr: float | None = None


@dataclasses.dataclass(frozen=True)
class OperatingPoint:
    """Where to set the threshold, or `dprime_only` to skip the pass over all pairs."""

    fmr: float | None = None
    threshold: float | None = None
    dprime_only: bool = False

    def __post_init__(self) -> None:
        if (self.fmr is not None) + (self.threshold is not None) + self.dprime_only > 1:
            raise HairjaxError("give only one of --fmr, --threshold and --dprime-only")
        if self.fmr is not None and not 0 < self.fmr < 1:
            raise HairjaxError(f"--fmr is {self.fmr}: give a share between 0 and 1, such as 1e-4")
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise HairjaxError(f"--threshold is {self.threshold}: give a cosine, from -1 to 1")


def audit(
    embeddings: Any,
    subject: Column,
    hair: Column | None,
    group: Column | None = None,
    *,
    sex: Column | None = None,
    attribute: str = "hair",
    fmr: float | None = None,
    threshold: float | None = None,
    dprime_only: bool = False,
) -> Audit:
    """d′, gaps, error rates, fairness metrics and thresholds per pair type.

    The labels are those of `dprime`.

    Args:
        embeddings: (images, width), or several models' of the same images by name.
        fmr: the target FMR over all pairs, which sets one threshold for every cell. The default is
            1e-4, or the lowest that the data supports.
        threshold: the cosine at or above which a pair matches, in place of `fmr`.
        dprime_only: skip the pass over all pairs, and so all but `dprime` and `gaps`.
    """
    point = OperatingPoint(fmr, threshold, dprime_only)
    labels = encode_labels(subject, hair, group, sex, attribute)
    named = embeddings if isinstance(embeddings, Mapping) else {"model": embeddings}
    faces = {name: check_faces(values, labels) for name, values in named.items()}
    return audit_faces(faces, point)


def audit_faces(models: Mapping[str, EmbeddedFaces], point: OperatingPoint) -> Audit:
    labels = next(iter(models.values())).labels
    notes, impostors = list(labels.notes), int(np.triu(labels.impostors).sum())
    has_pass = impostors > 0 and not point.dprime_only
    fmr, halves = 0.0, None
    if has_pass:
        fmr = _supported_fmr(point, impostors, notes)
        halves = plan_mitigation(labels, fmr)
        if halves is None and labels.images_per_subject[:-1].any():
            said = "There are too few labelled pairs to fit a threshold per pair type."
            notes.append(note("no_pair_type_thresholds", said))

    separations, passes, histograms = [], [], []
    for name, faces in models.items():
        faces = dataclasses.replace(faces)  # A copy, so that its tiles are freed after its turn.
        genuine = GenuinePairs(faces)
        separations.append(separate(faces, genuine, name))
        if has_pass:
            tables, counts = _score_pairs(faces, genuine, point.threshold, fmr, halves)
            tables["rates"]["caveat"] = [count_caveat(labels, cell) for cell in labels.cells]
            tables = {key: _named(table, name) for key, table in tables.items()}
            passes.append(tables | {"fairness": fairness_table(tables["rates"])})
            histograms += counts

    dprime = pd.concat([table for table, _ in separations], ignore_index=True)
    estimates = [estimate for _, each in separations for estimate in each]
    result = Audit(dprime, gaps_table(dprime, estimates), estimates, tuple(notes))
    if not has_pass:
        return result
    joined: dict[str, Any] = {
        key: pd.concat([tables[key] for tables in passes], ignore_index=True) for key in passes[0]
    }
    target = fmr if point.threshold is None else None
    return dataclasses.replace(result, **joined, histograms=histograms, target_fmr=target)


def _supported_fmr(point: OperatingPoint, impostors: int, notes: list[Note]) -> float:
    """An FMR that the user chose stands as long as it allows one false match."""
    fmr, lowest = point.fmr or DEFAULT_FMR, min(SUPPORT / impostors, 0.5)
    if fmr >= lowest:
        return fmr
    sizes = {"fmr": fmr, "impostors": impostors, "lowest": lowest}
    if point.fmr and (allowed := allowed_false_matches(fmr, impostors)):
        said = (
            "An FMR of {fmr:.3g} allows only {allowed} of {impostors:,} impostor pairs to match, "
            "so its threshold is rough. The data supports {lowest:.3g} and above."
        )
        notes.append(note("rough_threshold", said, allowed=allowed, **sizes))
        return fmr
    if point.threshold is None:
        said = (
            "{impostors:,} impostor pairs are too few for an FMR of {fmr:.3g}. The target is "
            "{lowest:.3g}, the lowest that they support."
        )
        notes.append(note("target_raised", said, **sizes))
    return lowest


def _score_pairs(
    faces: EmbeddedFaces,
    genuine: GenuinePairs,
    threshold: float | None,
    fmr: float,
    halves: Halves | None,
) -> tuple[dict[str, pd.DataFrame], list[Histogram]]:
    """All that needs every pair's score. `fmr` sets the threshold if none is given."""
    labels, everyone = faces.labels, np.ones(len(faces.rows), bool)
    allowed = allowed_false_matches(fmr, int(np.triu(labels.impostors).sum()))
    # Half of the subjects may need a looser threshold than all do, so list more than is allowed.
    of_type = np.zeros_like(labels.impostors)
    if halves:
        of_type[:-1, :-1] = 2 * halves.fmr * labels.impostors[:-1, :-1] + 1000
    distance = 0 if threshold is None else 1 - threshold
    found = survey(faces, distance, math.ceil(1.5 * allowed) + 1000, of_type)

    all_types = np.ones(found.reach.shape, bool)
    if threshold is None:
        threshold = threshold_for(found, everyone, all_types, allowed)
    histograms = _histograms(found, genuine)
    rates = error_rates(found, genuine, everyone, np.full(all_types.shape, float(threshold)))
    rates["eer"] = [histogram.eer() for histogram in histograms]
    tables = {"rates": rates, "hardest": _hardest(found.closest, genuine)}
    if halves:
        tables["thresholds"] = mitigate(found, genuine, halves)
    return tables, histograms


def _histograms(found: Survey, genuine: Iterable[ScoredPairs]) -> list[Histogram]:
    labels = found.faces.labels
    counts = np.zeros((2, len(labels.groups), labels.cells_per_group, BINS), np.int64)
    for first, second, distance in genuine:
        places, which = labels.places_of(first, second)
        entry = labels.group[first][which], places, bin_of(distance)[which]
        np.add.at(counts[0].reshape(-1), np.ravel_multi_index(entry, counts[0].shape), 1)
    for (group, a, b), histogram in found.histograms.items():
        counts[1, group, -1] += histogram
        if (a, b) in labels.pair_types:
            counts[1, group, labels.pair_types.index((a, b))] = histogram
    return [Histogram(*both) for both in zip(*counts.reshape(2, -1, BINS), strict=True)]


def _hardest(impostors: ScoredPairs, genuine: Iterable[ScoredPairs]) -> pd.DataFrame:
    def extremes(pairs: ScoredPairs, sign: int) -> pd.DataFrame:
        keys = sign * pairs.distance
        few = (
            np.argpartition(keys, _EXAMPLES)[:_EXAMPLES] if len(keys) > _EXAMPLES else keys == keys
        )
        first, second, distance = pairs.take(few)
        return pd.DataFrame({"first": first, "second": second, "score": 1 - distance})

    lowest = pd.concat([extremes(pairs, -1) for pairs in genuine]).nsmallest(_EXAMPLES, "score")
    highest = extremes(impostors, 1).nlargest(_EXAMPLES, "score")
    return pd.concat([lowest.assign(same=True), highest.assign(same=False)])


def _named(table: pd.DataFrame, model: str) -> pd.DataFrame:
    table.insert(0, "model", model)
    return table
