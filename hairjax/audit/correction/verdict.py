"""Whether a correction is worth using, from the table of its trial."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from hairjax.audit.correction.trial import AFTER, BEFORE, HAIR_PAIRS, PER_PAIR_TYPE, WOMEN
from hairjax.audit.names import Row
from hairjax.report.text import MISSING, TextTable, number, percent, scientific, span
from hairjax.scoring.labels import ALL

# A harm is a change that is distinguishable from none, and at least this large.
FNMR_HARM, FMR_HARM, DPRIME_HARM = 1.15, 1.25, 0.02
DPRIME_HARM_ALONE = 0.1  # Errors are what matter, and a lower d′ can come with fewer of them.
_SMALLEST_GAIN = 0.9  # What is left of the spread, or of the mixed pairs' FNMR.
_FORMS: dict[str, Callable[[float], str]] = {"fmr": scientific, "fnmr": percent, "dprime": number}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`spread` is the highest FMR of the three pair types over the lowest, by scheme."""

    recommended: bool
    lead: str
    reasons: list[str]
    spread: dict[str, float]


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of everyone, which come before those of any groups."""
    return table[table["group"] == table["group"].iloc[0]]


def is_shown(table: pd.DataFrame) -> pd.Series:
    """A threshold per pair type does nothing for other pairs."""
    return (table["scheme"] != PER_PAIR_TYPE) | table["pair"].isin(HAIR_PAIRS)


def judge(table: pd.DataFrame) -> Verdict:
    """From one matcher's rows."""
    rows = {
        scheme: own.set_index("pair")
        for scheme, own in overall(table).groupby("scheme", sort=False)
    }
    spread = {name: _spread(own["fmr"].reindex(HAIR_PAIRS)) for name, own in rows.items()}
    before, after = (rows[name].reindex([*HAIR_PAIRS, WOMEN, ALL]) for name in (BEFORE, AFTER))

    fmr, ratios = before["fmr"][list(HAIR_PAIRS)], after.loc[list(HAIR_PAIRS)]
    has_moved = (ratios["fmr_ratio_high"] < 1) & (fmr == fmr.max())
    has_moved |= (ratios["fmr_ratio_low"] > 1) & (fmr == fmr.min())
    evens_fmr = has_moved.any() and spread[AFTER] < _SMALLEST_GAIN * spread[BEFORE]
    mixed = after.loc["CS-FH"]
    lowers_misses = mixed["fnmr_ratio_high"] < 1 and mixed["fnmr_ratio"] < _SMALLEST_GAIN
    harms = _harms(table)
    is_tested = not np.isnan(after.loc[ALL, "fnmr"])

    if harms:
        lead = f"Do not use this correction: it {harms[0]}."
    elif not is_tested:
        lead = "Do not use this correction yet: there are too few genuine pairs to rule out harm."
    elif not (evens_fmr or lowers_misses):
        lead = "Do not use this correction: it does not measurably lessen the hair bias."
    else:
        lead = "Use this correction: it lessens the hair bias, and no harm was found."
    reasons = [f"It also {harm}." for harm in harms[1:]] + _figures(before, after, spread)
    recommended = is_tested and not harms and (evens_fmr or lowers_misses)
    return Verdict(bool(recommended), lead, reasons, spread)


def sentences(table: pd.DataFrame) -> list[str]:
    """The verdict on each matcher's correction."""
    said = []
    for model, rows in table.groupby("model", sort=False) if len(table) else ():
        verdict = judge(rows)
        whose = f"{model}: " * (table["model"].nunique() > 1)
        said += [whose + verdict.lead, *verdict.reasons]
    return said


def readable(table: pd.DataFrame, intervals: bool = True) -> TextTable:
    """Without `intervals` it fits a terminal."""

    def cell(row: Row, name: str) -> str:
        form = _FORMS[name]
        value, ends = form(row[name]), span(form(row[f"{name}_low"]), form(row[f"{name}_high"]))
        return f"{value} ({ends})" if intervals and MISSING not in (value, ends) else value

    named = [name for name in ("model", "group") if table[name].nunique() > 1]
    rows = [
        [*names, row["scheme"], *(cell(row, name) for name in ("fmr", "fnmr", "dprime"))]
        for names, own in table[is_shown(table)].groupby([*named, "pair"], sort=False)
        for row in own.to_dict("records")
        if intervals or row["scheme"] != PER_PAIR_TYPE
    ]
    header = [*map(str.capitalize, named), "Pairs", "", "FMR", "FNMR", "d′"]
    return TextTable(header, rows, len(named) + 2)  # type: ignore[arg-type]


def _spread(fmr: pd.Series) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.max(fmr.to_numpy()) / np.min(fmr.to_numpy()))


def _harms(table: pd.DataFrame) -> list[str]:
    """Each is judged alone, with no allowance for their number, so as to err towards caution."""
    before, after = (table[table["scheme"] == s].to_dict("records") for s in (BEFORE, AFTER))
    harms = []
    for old, new in zip(before, after, strict=True):
        pairs = {ALL: "all pairs", WOMEN: "women"}.get(new["pair"], f"{new['pair']} pairs")
        whose = pairs if new["group"] == after[0]["group"] else f"{pairs} in group {new['group']}"
        if new["fnmr_ratio_low"] > 1 and new["fnmr_ratio"] > FNMR_HARM:
            harms.append(f"raises the FNMR of {whose} {_from_to(old, new, 'fnmr')}")
        if new["pair"] in HAIR_PAIRS:  # Moving their FMRs towards each other is the aim.
            continue
        if new["fmr_ratio_low"] > 1 and new["fmr"] > FMR_HARM * max(old["fmr"], new["target_fmr"]):
            harms.append(f"raises the FMR of {whose} {_from_to(old, new, 'fmr')}")
        allowed = DPRIME_HARM if new["fnmr"] > old["fnmr"] else DPRIME_HARM_ALONE
        if new["dprime_change_high"] < 0 and new["dprime"] < (1 - allowed) * old["dprime"]:
            harms.append(f"lowers the d′ of {whose} {_from_to(old, new, 'dprime')}")
    return harms


def _from_to(old: Row | pd.Series, new: Row | pd.Series, name: str) -> str:
    return f"from {_FORMS[name](old[name])} to {_FORMS[name](new[name])}"


def _times(spread: float) -> str:
    return "infinitely many" if spread == np.inf else number(spread, 1)


def _figures(before: pd.DataFrame, after: pd.DataFrame, spread: dict[str, float]) -> list[str]:
    def change(pair: str, name: str) -> str:
        return _from_to(before.loc[pair], after.loc[pair], name)

    said = []
    if not np.isnan([spread[BEFORE], spread[AFTER]]).any():
        said.append(
            f"At an overall FMR of {scientific(before.loc[ALL, 'target_fmr'])}, the highest FMR of "
            f"the three pair types goes from {_times(spread[BEFORE])} times the lowest to "
            f"{_times(spread[AFTER])} times."
        )
    if not np.isnan(spread.get(PER_PAIR_TYPE, np.nan)):
        said.append(
            f"A threshold per pair type gives {_times(spread[PER_PAIR_TYPE])} times, but needs "
            "each photo’s hair label at run time."
        )
    if not np.isnan(after.loc["CS-FH", "fnmr"]):
        said.append(f"The FNMR of CS-FH pairs goes {change('CS-FH', 'fnmr')}.")
    if not np.isnan(after.loc[ALL, "fnmr"]):
        said.append(
            f"Over all pairs, FNMR goes {change(ALL, 'fnmr')}, and d′ {change(ALL, 'dprime')}."
        )
    if np.isnan(after.loc[WOMEN, "fnmr"]):
        return [*said, "Too few women have two photos here, so harm to women was not checked."]
    return [*said, f"For women, FNMR goes {change(WOMEN, 'fnmr')}, and FMR {change(WOMEN, 'fmr')}."]
