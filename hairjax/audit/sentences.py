"""One comparison in a client's words."""

import math
from typing import NamedTuple

from hairjax.audit.names import CELL, Row, gap_names, inverted, score_digits, turned, varying
from hairjax.report import text
from hairjax.scoring import Audit

MEASURES = {"fmr": "false matches", "fnmr": "false non-matches", "dprime": "d′"}

_STYLES = {"CS": "clean-shaven", "FH": "bearded"}


class Finding(NamedTuple):
    sentence: str
    evidence: str = ""


def finding(audit: Audit, row: Row) -> Finding:
    """From a row of `ratios`, `within` or `gaps`, with its `metric`."""
    describe = {"within": _within, "dprime": _gap}.get(row["metric"], _ratio)
    sentence, evidence = describe(audit, row)
    if len(audit.suspects):
        holds = "It holds" if row["holds_without_suspects"] else "It does not hold"
        evidence += f" {holds} without the suspect labels."
    return Finding(sentence, evidence)


def _ratio(audit: Audit, row: Row) -> Finding:
    row = inverted(row) if row["ratio"] < 1 else row
    ratio, low, high = row["ratio"], row["low"], row["high"]
    one, other, metric = row, turned(row), row["metric"]
    amount = text.factor(ratio) if math.isfinite(ratio) else f"at least {text.factor(low)}"
    often = f"{amount} times as often"
    person = "a man" if row["attribute"] == "hair" and row["a"] else "a person"
    when = f" {_when(one)}" if row["a"] else ""
    groups = f"in group {one['group']} as in group {other['group']}"
    said = {
        ("fmr", "pair types"): f"{_two(one)} are confused {often} as {_two(other)}",
        ("fmr", "groups"): f"{_two(one)} are confused {often} {groups}",
        ("fmr", "models"): f"{one['model']} confuses {_two(one)} {often} as {other['model']} does",
        ("fnmr", "pair types"): f"{person} goes unrecognised {often}{when} as {_when(other)}",
        ("fnmr", "groups"): f"{person} goes unrecognised {often} {groups}{when and ','}{when}",
        ("fnmr", "models"): (
            f"{one['model']} fails to recognise {person} {often} as {other['model']} does"
            f"{when and ','}{when}"
        ),
    }[metric, row["comparison"]]
    if row["comparison"] != "models":  # A matcher's name keeps its case.
        said = said[0].upper() + said[1:]
    form = text.scientific if metric == "fmr" else text.percent
    rates = " against ".join(form(_rate(audit, cell)) for cell in (one, other))
    target = f", at an overall FMR of {text.scientific(row['target_fmr'])}"
    ends = f"{text.factor(low)} to {text.factor(high)} times"
    evidence = (
        f"{metric.upper()} {rates}{target if len(audit.cell_rates) > 1 else ''}; 95% interval "
        f"{ends if math.isfinite(high) else f'from {text.factor(low)} times up'}."
    )
    return Finding(f"{said}{_context(audit, row)}.", evidence)


def _within(audit: Audit, row: Row) -> Finding:
    digits, sign = score_digits(audit, row["model"]), math.copysign(1, row["difference"])
    ends = sorted(sign * row[end] for end in ("low", "high"))
    size, low, high = (text.number(x, digits) for x in (abs(row["difference"]), *ends))
    is_distance = audit.tallies[row["model"]].scale.sign > 0
    way = [["lower", "higher"], ["closer", "farther"]][is_distance][sign > 0]
    is_hair = row["attribute"] == "hair"
    said = f"A man scores {size} {way} against himself {_when(row)} than when he keeps one style"
    if not is_hair:
        said = f"A person’s own photos score {size} {way} {_when(row)} than when it is the same"
    people = f"{int(row['n_subjects']):,} {'men' if is_hair else 'people'}"
    evidence = f"From {people} who have both kinds of pair; 95% interval {low} to {high}."
    return Finding(f"{said}{_context(audit, row)}.", evidence)


def _gap(audit: Audit, row: Row) -> Finding:
    size, low, high = row["difference"], row["low"], row["high"]
    if size < 0:
        row, size, low, high = turned(row), -size, -high, -low
    higher, lower, common = gap_names(row, varying(audit.dprime))
    said = (
        f"People are told apart less well: d′ is {text.number(size)} lower for {lower} than for "
        f"{higher}{f' ({common})' if common else ''}."
    )
    return Finding(said, f"95% interval {text.span(text.number(low), text.number(high))}.")


def _rate(audit: Audit, row: Row) -> float:
    rates = audit.rates
    is_same = (rates[list(CELL)] == [row[name] for name in CELL]).all(axis=1)
    at_target = rates["target_fmr"].isna() | (rates["target_fmr"] == row["target_fmr"])
    return float(rates[row["metric"]][is_same & at_target].iloc[0])


def _context(audit: Audit, row: Row) -> str:
    """The matcher and the group, unless they are what is compared or there is no other."""
    names = {"model": row["model"], "group": f"group {row['group']}"}
    said = [names[name] for name in varying(audit.dprime) if f"{name}s" != row["comparison"]]
    return f" ({', '.join(said)})" if said else ""


def _two(row: Row) -> str:
    """The people of an impostor pair."""
    attribute, a, b = row["attribute"], row["a"], row["b"]
    if not a:
        return "two people"
    if attribute == "hair":
        return f"two {_STYLES[a]} men" if a == b else "a bearded and a clean-shaven man"
    if a == b:
        return f"two people with {attribute} “{a}”"
    return f"a person with {attribute} “{a}” and one with “{b}”"


def _when(row: Row) -> str:
    """The photos of a genuine pair."""
    attribute, a, b = row["attribute"], row["a"], row["b"]
    if attribute == "hair" and a:
        return f"when he is {_STYLES[b]} in {'both photos' if a == b else 'only one photo'}"
    if a == b:
        return f"when {attribute} is “{a}” in both photos"
    return f"when {attribute} is “{a}” in one photo and “{b}” in the other"
