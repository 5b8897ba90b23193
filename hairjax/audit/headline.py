"""What an audit found, in the order that a client should read it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from hairjax.audit import sentences
from hairjax.audit.names import Row, has_pair_types, score_digits, varying
from hairjax.audit.sentences import Finding
from hairjax.report import text
from hairjax.scoring import Audit
from hairjax.scoring.jackknife import LEVEL
from hairjax.scoring.labels import ALL
from hairjax.scoring.suspects import TWO_NAMES, WRONG_NAME

_OUT_OF_ORDER = "If you supplied its embeddings, check that their rows are in the manifest’s order."
_POWER = 0.8
_DOMINANT = 30  # Times the mean subject's genuine pairs.
# The sizes of effect for which to count subjects: the first that the present ones cannot show.
_RATIOS, _GAPS = (2, 1.5, 1.2, 1.1, 1.05), (0.5, 0.2, 0.1, 0.05)


class Headline(NamedTuple):
    """`basis` is what all the findings rest on."""

    lead: Finding
    more: list[Finding]
    basis: list[str]
    thresholds: list[str]


def headline(audit: Audit, limit: int) -> Headline:
    """At most `limit` findings, then what the data leaves open."""
    tests = _tests(audit)
    clear = _ranked(tests[tests["distinguishable"]])
    # A bias that the data could not show must not hide behind a difference between matchers.
    of_bias = tests[tests["comparison"] != "models"]
    failing = [
        Finding(str(note), _OUT_OF_ORDER) for note in audit.notes if note.kind == "at_chance"
    ]
    found = [sentences.finding(audit, row) for row in clear[:limit]]
    has_bias = bool(of_bias["distinguishable"].any())
    if has_bias:
        found += _unsettled(audit, of_bias)
    elif len(of_bias):
        said = "No bias is shown, but none is ruled out either."
        evidence = f"No difference between {_compared(of_bias)} is distinguishable from chance."
        found = [Finding(said, evidence), *_missed(audit, of_bias, len(tests)), *found]
    elif not failing:
        reason = "That takes two pair types or two groups, each with enough subjects."
        if not has_pair_types(audit) and audit.dprime["attribute"].iloc[0] == "hair":
            reason = "That takes hair labels or two groups, and no image is labelled CS or FH."
        found = [Finding("Bias cannot be tested on this data.", reason), *_overall(audit), *found]
    # A matcher that does not work leads only if there is nothing to say of another.
    lead, *more = [*found, *failing] if len(of_bias) else [*failing, *found]
    return Headline(lead, more, [*_counted(tests), *_suspects(audit)], [*_thresholds(audit)])


def _tests(audit: Audit) -> pd.DataFrame:
    """Every test that was made, with its `size` away from parity and the `reach` of its ends."""
    differences = {"within": audit.within.assign(comparison="pair types"), "dprime": audit.gaps}
    parts = [
        table.assign(metric=name, size=table["difference"], lower=table["low"], upper=table["high"])
        for name, table in differences.items()
    ]
    if len(audit.ratios):
        with np.errstate(divide="ignore"):
            size, lower, upper = np.log(audit.ratios[["ratio", "low", "high"]].to_numpy().T)
        # Where a cell has no errors, all that is known is the end of the interval.
        size = np.where(np.isinf(size), np.clip(0, lower, upper), size)
        parts.insert(0, audit.ratios.assign(size=size, lower=lower, upper=upper))
    tests = pd.concat(parts, ignore_index=True).dropna(subset="p_value")
    return tests.assign(size=tests["size"].abs(), reach=np.maximum(-tests["lower"], tests["upper"]))


def _ranked(clear: pd.DataFrame) -> list[Row]:
    """The largest on each measure in turn, with error rates first and bias before accuracy."""
    ranked = clear.assign(
        is_of_models=clear["comparison"] == "models",
        is_doubtful=~clear.get("holds_without_suspects", clear["distinguishable"]).astype(bool),
        order=clear["metric"].map({"fmr": 0, "fnmr": 0, "within": 1, "dprime": 2}),
    ).sort_values(["is_doubtful", "size"], ascending=[True, False], kind="stable")
    cell = ["model", "group", "a", "b"]
    # The same two cells at another threshold are no news.
    ranked = ranked.drop_duplicates(["metric", *cell, *(f"other_{name}" for name in cell)])
    ranked["turn"] = ranked.groupby(["is_of_models", "metric"]).cumcount()
    ranked.loc[ranked["is_of_models"], "turn"] += 1
    keys = ["turn", "is_of_models", "is_doubtful", "order"]
    return list(ranked.sort_values(keys, kind="stable").to_dict("records"))


def _compared(tests: pd.DataFrame) -> str:
    return " or ".join(tests["comparison"].unique())


def _open_measures(tests: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for metric in ("fmr", "fnmr", "dprime"):
        own = tests[tests["metric"] == metric]
        if len(own) and not own["distinguishable"].any():
            yield metric, own


def _up_to(metric: str, reach: float) -> str:
    if metric == "dprime":
        return f"up to {text.number(reach)}"
    return (
        f"up to {text.factor(np.exp(reach))} times" if reach < np.log(1000) else "almost any size"
    )


def _unsettled(audit: Audit, tests: pd.DataFrame) -> list[Finding]:
    reaches = {
        sentences.MEASURES[metric]: _up_to(metric, own["reach"].max())
        for metric, own in _open_measures(tests)
    }
    if not reaches:
        return []
    sizes = ", and ".join(f"{reach} in {measure}" for measure, reach in reaches.items())
    pairs = next(iter(audit.tallies.values())).sums.genuine[0, -1]
    is_dominated = pairs.max() > _DOMINANT * pairs.sum() / max(np.count_nonzero(pairs), 1)
    advice = " A few subjects hold many of the pairs: try --per-subject." * bool(is_dominated)
    said = (
        f"Whether {_compared(tests)} {'also ' * (len(reaches) < 3)}differ in "
        f"{' or '.join(reaches)} is not settled."
    )
    return [Finding(said, f"The data would allow a difference of {sizes}.{advice}")]


def _missed(audit: Audit, tests: pd.DataFrame, tested: int) -> Iterator[Finding]:
    """For each measure, its least certain comparison, and the subjects that would settle it."""
    overall = audit.dprime[audit.dprime["pair"] == ALL].drop_duplicates("group")
    have, noun = overall["n_subjects"].sum(), "subjects"
    if not have:
        have, noun = overall["n_genuine"].sum() + overall["n_impostor"].sum(), "pairs"
    needed_errors = special.ndtri(_POWER) - special.ndtri((1 - LEVEL) / 2 / tested)
    for metric, own in _open_measures(tests):
        reach = _up_to(metric, own["reach"].max())
        said = f"A difference of {reach} in {sentences.MEASURES[metric]} could have been missed."
        # Beside a cell with no errors one end is infinite, so the other must tell the width.
        widths = (own["upper"] - own["lower"]).replace(np.inf, np.nan).fillna(np.log(1000))
        error = widths.max() / (2 * special.ndtri((1 + LEVEL) / 2))
        for effect in _GAPS if metric == "dprime" else _RATIOS:
            size = effect if metric == "dprime" else np.log(effect)
            if (needed := have * (needed_errors * error / size) ** 2) > 1.2 * have:
                about = f"{int(float(f'{needed:.2g}')):,} {noun} like these {int(have):,}"
                shown = f"{effect:g}" if metric == "dprime" else f"{effect:g} times"
                yield Finding(said, f"About {about} would settle whether it reaches {shown}.")
                break
        else:
            yield Finding(said)
    for metric in ("fmr", "fnmr") if len(audit.rates) else ():
        if not (tests["metric"] == metric).any():
            yield Finding(f"There are too few {sentences.MEASURES[metric]} to compare.")


def _overall(audit: Audit) -> Iterator[Finding]:
    """Where no two cells can be compared, how each matcher does at the first threshold."""
    rates = audit.rates[: len(audit.dprime)]
    rows = rates[rates["pair"] == ALL].dropna(subset=["fmr", "fnmr"]) if len(rates) else rates
    for row in rows.to_dict("records"):
        whose = " · ".join(row[name] for name in varying(audit.dprime))
        ends = text.span(text.percent(row["fnmr_low"]), text.percent(row["fnmr_high"]))
        yield Finding(
            f"At an FMR of {text.scientific(row['fmr'])}, a person goes unrecognised in "
            f"{text.percent(row['fnmr'])} of comparisons{f' ({whose})' if whose else ''}.",
            f"95% interval {ends}. The equal error rate is {text.percent(row['eer'])}.",
        )


def _counted(tests: pd.DataFrame) -> list[str]:
    clear, amount = tests["distinguishable"].sum(), text.count(len(tests), "comparison")
    said = (
        f"{clear:,} of {amount} {'is' if clear == 1 else 'are'} distinguishable from chance, "
        "allowing for the number tested."
    )
    return [said] if len(tests) else []


def _thresholds(audit: Audit) -> Iterator[str]:
    """With the FMR that was reached, which tied scores can keep below its target."""
    points = itertools.groupby(
        audit.rates[audit.rates["pair"] == ALL].to_dict("records") if len(audit.rates) else [],
        lambda row: (str(row["target_fmr"]), row["model"]),
    )
    for (_, model), group in points:
        rows = list(group)
        matches, pairs = (sum(r[name] for r in rows) for name in ("false_matches", "n_impostor"))
        whose = f" of {model}" if len(audit.tallies) > 1 else ""
        threshold = text.number(rows[0]["threshold"], score_digits(audit, model) + 3)
        yield (
            f"At the threshold {threshold}{whose}, {matches:,} of {pairs:,} impostor pairs match "
            f"(FMR {text.scientific(matches / pairs)} overall)."
        )


def _suspects(audit: Audit) -> list[str]:
    if audit.suspects.empty:
        return []
    rows = audit.suspects.drop(columns=["model", "score", "pairs_affected"])
    twice = len(rows[rows["kind"] == TWO_NAMES].drop_duplicates(["subject", "other_subject"]))
    photo = "path" if "path" in rows else "image"
    misfiled = rows[rows["kind"] == WRONG_NAME][photo].nunique()
    parts = [f"{twice:,} {'person' if twice == 1 else 'people'} under two names"] * bool(twice)
    parts += [f"{text.count(misfiled, 'photo')} under the wrong name"] * bool(misfiled)
    return [f"The scores suggest {' and '.join(parts)}. These suspects are in suspects.csv."]
