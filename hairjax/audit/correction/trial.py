"""A matcher's errors before and after a correction, at the same overall FMR."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hairjax.audit.correction.applying import corrected_name
from hairjax.audit.embeddings import Embedded
from hairjax.audit.inputs import AuditInputs, Extra, Tables
from hairjax.errors import HairjaxError
from hairjax.scoring import Audit
from hairjax.scoring.all_pairs import AllPairs
from hairjax.scoring.error_counts import Confusions, Errors, cell_rates, count_errors
from hairjax.scoring.faces import check_faces
from hairjax.scoring.labels import ALL, HAIR, Labels, encode_labels
from hairjax.scoring.proportions import compare_rates
from hairjax.scoring.rates import rate_columns
from hairjax.scoring.scores import COSINE, Impostors, Sums, Wanted
from hairjax.scoring.separation import separate
from hairjax.scoring.thresholds import allowed_false_matches

BEFORE, AFTER, PER_PAIR_TYPE = "before", "after", "threshold per pair type"
WOMEN, EVERYONE = "women", "everyone"
HAIR_PAIRS = ("CS-CS", "CS-FH", "FH-FH")

_PAIRS = {**{pair: pair for pair in HAIR_PAIRS}, f"{WOMEN}-{WOMEN}": WOMEN, ALL: ALL}
_FEWEST_MATCHES = 5  # That a pair type's own threshold must let through.
_SEPARATION = ["dprime", "dprime_low", "dprime_high", "genuine_mean", "impostor_mean"]

Values = Float[np.ndarray, "images d"]


@dataclasses.dataclass(frozen=True)
class _Scheme:
    sums: Sums
    errors: Errors
    limits: np.ndarray


def describe_people(inputs: AuditInputs) -> pd.DataFrame:
    """The `subject`, `group` and `kind` of each scored image: CS, FH, women, or empty."""
    labels = inputs.labels
    kind = np.array([*HAIR, ""], object)[labels.category]
    if "sex" in inputs.dataset.manifest:
        kind[(inputs.dataset.manifest["sex"] == "F").to_numpy(bool)[inputs.keep]] = WOMEN
    subject, group = labels.subject_names[labels.subject], np.array(labels.groups)[labels.group]
    return pd.DataFrame({"subject": subject, "group": group, "kind": kind})


def plan_trial(inputs: AuditInputs) -> Extra | None:
    """The table of `evaluate --correction`, which needs hair labels and error rates."""
    if inputs.correction is None or inputs.labels.attribute != "hair" or inputs.dataset.pairs:
        return None
    if any(note.kind == "fitted_on" for note in inputs.notes):
        return None

    def table(embedded: Mapping[str, Embedded], scored: Audit) -> Tables:
        people, parts, fmr = describe_people(inputs), [], scored.target_fmr or 0
        for name in inputs.matchers if fmr else ():
            before, after = (embedded[n].values[inputs.keep] for n in (name, corrected_name(name)))
            parts.append(try_correction(name, people, before, after, fmr))
        return {"correction": pd.concat(parts, ignore_index=True)} if parts else {}, []

    return table


def try_correction(
    model: str,
    people: pd.DataFrame,
    before: Values,
    after: Values,
    fmr: float,
    half: Int[np.ndarray, " images"] | None = None,
) -> pd.DataFrame:
    """The rows of `correction.csv`.

    With `half`, only pairs within a half count, as each was corrected by the other's fit. A
    threshold per pair type, fitted on the other half too, is then tried beside it.
    """
    group, groups = pd.factorize(people["group"], sort=True)
    part = 2 * group + (0 if half is None else half)
    # Scoring keeps to pairs within a group, so each half of each group passes for one.
    parts = encode_labels(
        people["subject"], people["kind"], np.char.mod("%04d", part), None, "kind"
    )
    of_subject = np.array(parts.groups, int)[parts.group_of_subject] // 2
    views = [dataclasses.replace(parts, group_of_subject=of_subject, groups=tuple(groups))]
    if len(groups) > 1:
        views.insert(
            0, dataclasses.replace(parts, group_of_subject=0 * of_subject, groups=(EVERYONE,))
        )

    schemes = _schemes(parts, before, fmr, half)
    schemes = {BEFORE: schemes.pop(BEFORE), AFTER: _schemes(parts, after, fmr)[BEFORE], **schemes}
    table = pd.concat([_table(view, schemes) for view in views], ignore_index=True)
    table = table[table["pair"].isin(_PAIRS) & (table["n_impostor"] > 0)]
    table = table.assign(pair=table["pair"].map(_PAIRS), target_fmr=fmr)
    table.insert(0, "model", model)
    return table.reset_index(drop=True)


def _schemes(
    labels: Labels, values: Values, fmr: float, half: np.ndarray | None = None
) -> dict[str, _Scheme]:
    scores, everyone = AllPairs(check_faces(values, labels)), np.ones(len(values), bool)
    counts, sums = scores.counts(everyone), scores.sums()
    of_type = (counts.impostor.sum(axis=1) // 2)[labels.places]
    allowed = allowed_false_matches(fmr, int(of_type[-1, -1]))
    if not of_type[-1, -1]:
        raise HairjaxError("there are no impostor pairs to try a correction on: give more people")
    listed = np.zeros_like(of_type)
    if half is not None:
        listed[:-1, :-1] = 4 * fmr * of_type[:-1, :-1] + 1000
    impostors = scores.impostors(Wanted(-np.inf, math.ceil(1.5 * allowed) + 1000, listed))

    def errors(limits: np.ndarray, keep: np.ndarray) -> Errors:
        matches = impostors.matches(limits, keep)
        return count_errors(labels, counts, scores.genuine(), matches, limits, keep)

    shared = np.full(of_type.shape, impostors.limit(allowed, everyone, np.ones_like(of_type, bool)))
    schemes = {BEFORE: _Scheme(sums, errors(shared, everyone), shared)}
    halves = [] if half is None else [half == 0, half == 1]
    # Each pair type gets the FMR that the three had together, which keeps the overall one.
    typed = [labels.places[pair] for pair in _hair_pairs(labels)]
    of_men = schemes[BEFORE].errors.false_matches[typed].sum() / max(
        counts.impostor[typed].sum(), 1
    )
    limits = [_own_limits(scores, impostors, ~held_out, of_men, shared) for held_out in halves]
    if limits and not np.isnan(limits).any():
        one, other = map(errors, limits, halves)
        both = (
            one.confusions
            and other.confusions
            and zip(one.confusions, other.confusions, strict=True)
        )
        joined = Errors(
            counts,
            one.misses + other.misses,
            one.false_matches + other.false_matches,
            Confusions(*map(np.concatenate, both)) if both else None,
        )
        schemes[PER_PAIR_TYPE] = _Scheme(sums, joined, np.mean(limits, axis=0))
    return schemes


def _own_limits(
    scores: AllPairs, impostors: Impostors, fitting: np.ndarray, fmr: float, shared: np.ndarray
) -> np.ndarray:
    """NaN for a pair type with too few pairs. Other pairs keep the shared threshold."""
    labels, limits = scores.labels, shared.copy()
    pairs = scores.counts(fitting).impostor.sum(axis=1) // 2
    for a, b in _hair_pairs(labels):
        is_type = labels.places == labels.places[a, b]
        allowed = allowed_false_matches(fmr, int(pairs[labels.places[a, b]]))
        is_enough = allowed >= _FEWEST_MATCHES
        limits[is_type] = impostors.limit(allowed, fitting, is_type) if is_enough else np.nan
    return limits


def _hair_pairs(labels: Labels) -> list[tuple[int, int]]:
    return [two for two in labels.pair_types if all(labels.categories[c] in HAIR for c in two)]


def _table(labels: Labels, schemes: dict[str, _Scheme]) -> pd.DataFrame:
    """Each scheme's cells, with how each differs from the first scheme's."""
    errors, cells = [scheme.errors for scheme in schemes.values()], labels.cells
    rates = cell_rates(labels, errors, is_independent=False)
    found = [each for s in schemes.values() for each in separate(labels, s.sums, COSINE, False)]
    rows = np.arange(len(found))
    first, is_first = rows % len(cells), rows < len(cells)
    changes = [found[row].estimate - found[row % len(cells)].estimate for row in rows]
    compared = {"dprime_change": np.array([(c.value, *c.interval()) for c in changes]).T}
    for name, own in rates._asdict().items():
        compared[f"{name}_ratio"] = np.array(compare_rates(own, rows, first)[:3])
    places = [(-1, -1) if cell.a is None else (cell.a, cell.b) for cell in cells]
    return pd.DataFrame(
        {
            "scheme": np.repeat(list(schemes), len(cells)),
            **{n: [labels.describe(c)[n] for c in cells] * len(schemes) for n in ("group", "pair")},
            "threshold": [COSINE.score(s.limits[at]) for s in schemes.values() for at in places],
            **rate_columns(labels, errors, rates),
            **{name: [each.numbers[name] for each in found] for name in _SEPARATION},
            **{
                f"{name}{end}": np.where(is_first, np.nan, column)
                for name, columns in compared.items()
                for end, column in zip(("", "_low", "_high"), columns, strict=True)
            },
        }
    )
