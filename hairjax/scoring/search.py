"""1:N search: rank-1, and FNIR at a chosen FPIR, for each gallery and category of probe.

Each category has a gallery of its own, and one more holds everyone. A gallery spans the groups and
has one threshold, as a deployed one does, so its rows show whom it serves worse.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64, Int

from hairjax.errors import HairjaxError
from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.genuine import GenuinePairs
from hairjax.scoring.jackknife import FEWEST_SUBJECTS
from hairjax.scoring.labels import ALL, Labels
from hairjax.scoring.nearest import nearest_others, nearest_others_exactly
from hairjax.scoring.proportions import rate_interval
from hairjax.scoring.thresholds import SUPPORT, allowed_false_matches

DEFAULT_FPIR = 0.01

_DOMINANT = 0.25
_SLACK = 1e-5  # Well above any error of the float32 products.
_TIE = 1e-11  # Scores this close differ only by the order in which float64 was added up.

ByGallery = Bool[np.ndarray, "galleries images"]


@dataclasses.dataclass(frozen=True)
class Searches:
    """Who is enrolled and who is searched for. The last gallery is that of all categories.

    Attributes:
        mated: the probes whose subject is in the gallery.
        non_mated: the probes that set the threshold. Any that is also mated is searched a second
            time, without its subject's entries.
    """

    enrolled: ByGallery
    mated: ByGallery
    non_mated: ByGallery
    fpir: float


def first_images(labels: Labels, order: Int[np.ndarray, " images"]) -> tuple[ByGallery, ByGallery]:
    """Enrol each subject's first image in `order`, and search with all the others."""
    eligible = _by_category(labels)
    enrolled = np.zeros_like(eligible)
    for chosen, allowed in zip(enrolled, eligible, strict=True):
        candidates = order[allowed[order]]
        chosen[candidates[np.unique(labels.subject[candidates], return_index=True)[1]]] = True
    return enrolled, ~enrolled


def by_role(
    labels: Labels, is_gallery: Bool[np.ndarray, " images"], is_probe: Bool[np.ndarray, " images"]
) -> tuple[ByGallery, ByGallery]:
    enrolled = _by_category(labels) & is_gallery
    return enrolled, np.broadcast_to(is_probe, enrolled.shape)


def plan_searches(
    labels: Labels, enrolled: ByGallery, probes: ByGallery, fpir: float, are_roles_given: bool
) -> Searches:
    """Given roles with probes that nobody enrolled are an open set, which needs no stand-ins."""
    if not 0 < fpir < 1:
        raise HairjaxError(f"--fpir is {fpir}: give a share between 0 and 1, such as 0.01")
    probes = probes & enrolled.any(axis=1, keepdims=True)
    probes[:-1] &= labels.category < len(labels.categories)
    has_mate = np.array([np.isin(labels.subject, labels.subject[each]) for each in enrolled])
    mated = probes & has_mate
    if not mated.any():
        raise HairjaxError("--search has no probe of an enrolled subject: give some two images")
    is_open_set = are_roles_given and (probes & ~has_mate)[-1].any()
    return Searches(enrolled, mated, probes & ~mated if is_open_set else probes, fpir)


def search(faces: EmbeddedFaces, searches: Searches, model: str) -> pd.DataFrame:
    """The rows of `search.csv` for one matcher."""
    others = nearest_others(faces, searches.enrolled, searches.mated | searches.non_mated)
    mates = _nearest_mates(faces, searches.enrolled)
    rows: list[dict[str, Any]] = []
    for gallery in np.flatnonzero(searches.mated.any(axis=1)).tolist():
        outcome = _decide(faces, searches, gallery, mates[gallery], others[gallery])
        rows += _rows(faces.labels, searches, gallery, outcome)
    table = pd.DataFrame(sorted(rows, key=lambda row: faces.labels.groups.index(row["group"])))
    table.insert(0, "model", model)
    return table


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """Of every search of one gallery. `limit` is the distance up to which an entry is returned."""

    limit: float
    is_first: Bool[np.ndarray, " images"]
    is_missed: Bool[np.ndarray, " images"]
    is_false_positive: Bool[np.ndarray, " images"]


def _by_category(labels: Labels) -> ByGallery:
    named = labels.category == np.arange(len(labels.categories))[:, None]
    return np.vstack([named, np.ones(len(labels.category), bool)])


def _nearest_mates(
    faces: EmbeddedFaces, enrolled: ByGallery
) -> Float64[np.ndarray, "galleries images"]:
    nearest = np.full(enrolled.shape, np.inf)
    for first, second, distance in GenuinePairs(faces):
        for distances, is_enrolled in zip(nearest, enrolled, strict=True):
            for probe, entry in (first, second), (second, first):
                np.minimum.at(distances, probe[is_enrolled[entry]], distance[is_enrolled[entry]])
    return nearest


def _decide(
    faces: EmbeddedFaces, searches: Searches, gallery: int, mate: np.ndarray, other: np.ndarray
) -> _Outcome:
    """Float32 finds the close calls, and float64 decides them. A tie goes against the matcher."""
    mated, non_mated = searches.mated[gallery], searches.non_mated[gallery]
    allowed = allowed_false_matches(searches.fpir, int(non_mated.sum()))

    def first_rejected() -> float:
        distance = np.partition(other[non_mated], allowed)[allowed] if non_mated.any() else np.nan
        return float(distance) if np.isfinite(distance) else np.nan

    is_close = mated & np.isclose(other, mate, rtol=0, atol=_SLACK)
    is_close |= non_mated & np.isclose(other, first_rejected(), rtol=0, atol=3 * _SLACK)
    entries = np.flatnonzero(searches.enrolled[gallery])
    other = other.copy()
    other[is_close] = nearest_others_exactly(faces, entries, np.flatnonzero(is_close))

    rejected = first_rejected()
    accepted = other[non_mated & (other < rejected - _TIE)].max(initial=rejected - _SLACK)
    limit = (rejected + accepted) / 2
    return _Outcome(limit, mate < other - _TIE, mate > limit, other <= limit)


def _rows(
    labels: Labels, searches: Searches, gallery: int, outcome: _Outcome
) -> Iterator[dict[str, Any]]:
    names = [*labels.categories, ""]
    a, has_limit = names[gallery], not np.isnan(outcome.limit)
    for group, group_name in enumerate(labels.groups):
        for b, is_of_category in zip(names, _by_category(labels), strict=True):
            in_cell = is_of_category & (labels.group == group)
            mated, non_mated = (
                searches.mated[gallery] & in_cell,
                searches.non_mated[gallery] & in_cell,
            )
            if (a and not b) or not (mated | non_mated).any():
                continue
            yield {
                "attribute": labels.attribute,
                "group": group_name,
                "pair": f"{a or ALL}-{b}" if b else ALL,
                "a": a,
                "b": b,
                "n_gallery": int(searches.enrolled[gallery].sum()),
                "n_probes": int(mated.sum()),
                "n_non_mated": int(non_mated.sum()),
                **_rate("rank1", outcome.is_first, mated, labels),
                "threshold": 1 - outcome.limit,
                "target_fpir": searches.fpir,
                "false_positives": int((outcome.is_false_positive & non_mated).sum()),
                "false_negatives": int((outcome.is_missed & mated).sum()),
                **_rate("fpir", outcome.is_false_positive, non_mated & has_limit, labels),
                **_rate("fnir", outcome.is_missed, mated & has_limit, labels),
                "n_subjects": len(np.unique(labels.subject[mated])),
                "caveat": _caveat(labels, searches, gallery, mated, has_limit),
            }


def _rate(name: str, happened: np.ndarray, tried: np.ndarray, labels: Labels) -> dict[str, float]:
    events, trials = (
        np.bincount(labels.subject[images], minlength=len(labels.subject_names))
        for images in (happened & tried, tried)
    )
    values = (float(each[0]) for each in rate_interval(events[None], trials[None]))
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _caveat(
    labels: Labels, searches: Searches, gallery: int, mated: np.ndarray, has_limit: bool
) -> str:
    if not has_limit:
        return "no threshold: no probe is searched against other people only"
    if not mated.any():
        return "undefined: no probe here has its subject in the gallery"
    reasons, probes = [], np.bincount(labels.subject[mated])
    if np.count_nonzero(probes) < FEWEST_SUBJECTS:
        reasons.append(f"undefined: a figure takes {FEWEST_SUBJECTS} subjects with probes")
    elif (share := probes.max() / probes.sum()) > _DOMINANT:
        reasons.append(f"dominated: 1 subject holds {share:.0%} of the probes")
    tried = int(searches.non_mated[gallery].sum())
    if (allowed := allowed_false_matches(searches.fpir, tried)) < SUPPORT:
        reasons.append(f"rough threshold: it rests on {allowed} false positives in {tried:,}")
    return "; ".join(reasons)
