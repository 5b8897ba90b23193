"""The scores of each condition, and the differences between them."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hairjax.scoring import Audit, holm
from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.full_audit import OperatingPoint, audit_faces
from hairjax.scoring.jackknife import FEWEST_SUBJECTS, LEVEL
from hairjax.scoring.labels import Cell
from hairjax.scoring.proportions import compare_rates
from hairjax.scoring.separation import genuine_mean

SIDES = ("first", "second")
CONDITIONS = (
    ("clean", "clean"),
    ("clean", "beard"),
    ("clean", "sham"),
    ("beard", "beard"),
    ("sham", "sham"),
)

# A beard hides a man from his own clean-shaven photo, and makes him resemble other bearded men.
_ON_ONE = {
    "beard": ("clean-beard", "clean-clean"),
    "sham": ("clean-sham", "clean-clean"),
    "net": ("clean-beard", "clean-sham"),
}
_ON_BOTH = {
    "beard": ("beard-beard", "clean-clean"),
    "sham": ("sham-sham", "clean-clean"),
    "net": ("beard-beard", "sham-sham"),
}
_RATES = {"fnmr": (_ON_ONE, "CS-FH"), "fmr": (_ON_BOTH, "FH-FH")}
_COLUMNS = ["metric", "effect", "condition", "other_condition", "value", "low", "high", "p_value"]
_ACROSS = "-".join(SIDES)


def counterfactual_tables(
    model: str, faces: Mapping[str, EmbeddedFaces], scored: Audit
) -> dict[str, pd.DataFrame]:
    """`faces` are by condition. The threshold is the one that `scored` gave this matcher."""
    thresholds = scored.tallies[model].thresholds
    threshold = float(np.clip(thresholds[0], -1, 1)) if thresholds else None
    point = OperatingPoint(threshold=threshold, dprime_only=threshold is None)
    audit = audit_faces(faces, point, between_groups=False)

    table = audit.dprime.join(audit.rates.drop(columns=list(audit.dprime), errors="ignore"))
    table = table[table["pair"] == _ACROSS].sort_values("group", kind="stable")
    condition = table["model"]
    names = dict(zip("ab", condition.str.split("-", expand=True).to_numpy().T, strict=True))
    table = table.assign(model=model, attribute="hair", pair=condition, **names)
    if "target_fmr" in table:
        table["target_fmr"] = scored.target_fmr or np.nan
    table.insert(0, "condition", condition)

    groups = audit.tallies["clean-clean"].labels.groups
    rows = [(g, *row) for g in groups for row in _effects(audit, g, scored, model)]
    effects = pd.DataFrame(rows, columns=["group", *_COLUMNS]).dropna(subset="value")
    adjusted = effects.groupby("effect")["p_value"].transform(lambda p: holm(p.to_numpy()))
    effects = effects.assign(p_adjusted=adjusted, distinguishable=adjusted < 1 - LEVEL)
    effects.insert(0, "model", model)
    return {"counterfactual": table, "counterfactual_effects": effects}


def _effects(audit: Audit, group: str, scored: Audit, model: str) -> Iterator[tuple]:
    """Differences of genuine scores and ratios of error rates, each followed by real beards'."""
    cell = Cell(audit.tallies["clean-clean"].labels.groups.index(group), 0, 1)
    means = {
        name: genuine_mean(t.labels, t.sums, t.scale, cell) for name, t in audit.tallies.items()
    }
    for effect, (one, other) in _ON_ONE.items():
        change = means[one] - means[other]
        if change.genuine_subjects >= FEWEST_SUBJECTS:
            yield "genuine", effect, one, other, change.value, *change.interval(), change.p_value
    real = scored.within[(scored.within["model"] == model) & (scored.within["group"] == group)]
    for numbers in real[["difference", "low", "high", "p_value"]].to_numpy():
        yield "genuine", "real", "CS-FH", "same style", *numbers

    for metric, (contrasts, real_pair) in _RATES.items() if audit.cell_rates else ():
        for effect, two in contrasts.items():
            rows = [_row(audit, name, group, _ACROSS) for name in two]
            yield metric, effect, *two, *_ratio(audit, metric, rows)
        rows = [_row(scored, model, group, pair) for pair in (real_pair, "CS-CS")]
        yield metric, "real", real_pair, "CS-CS", *_ratio(scored, metric, rows)


def _row(audit: Audit, model: str, group: str, pair: str) -> np.ndarray:
    return np.flatnonzero(
        (audit.dprime[["model", "group", "pair"]] == [model, group, pair]).all(axis=1)
    )


def _ratio(audit: Audit, metric: str, rows: list[np.ndarray]) -> np.ndarray:
    return np.ravel(compare_rates(getattr(audit.cell_rates[0], metric), *rows))
