"""A table's numbers: means over seeds, and whether each row differs from the baseline."""

import dataclasses
import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import optimize, special

from hairjax.scoring import Estimate, holm, widest_gap
from hairjax.scoring.jackknife import LEVEL
from hairjax.scoring.labels import ALL
from hairjax.studies.layout import Row, Table
from hairjax.studies.plan import Plan
from hairjax.studies.published import Values, published_values
from hairjax.studies.store import CellName, Outcome

GAP = "gap"
_SMALLEST_P = 1e-15


@dataclasses.dataclass(frozen=True)
class Difference:
    """A row's mean less the baseline's. The noises are standard errors."""

    difference: float = np.nan
    seed_noise: float = np.nan
    test_noise: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan
    borrows_variance: bool = False


def compare(row: Sequence[Estimate], baseline: Sequence[Estimate]) -> Difference:
    """Welch's test over seeds, widened by the paired jackknife over test subjects.

    A row with one seed is taken to vary as the baseline does. If the baseline has one seed too,
    seed noise is unknown, and there is no verdict.
    """
    difference = _mean(row) - _mean(baseline)
    value, test_noise = difference.value, difference.standard_error
    if len(baseline) < 2:
        return Difference(value, test_noise=test_noise)
    seed_noise, seed_freedom = _seed_noise(row, baseline)
    if not seed_noise + test_noise > 0:
        return Difference(value, seed_noise, test_noise)

    def margin(p: float) -> float:
        # Each noise keeps its own quantile, as in Banerjee's interval. Pooled degrees of freedom
        # would trust a few seeds that agree by chance, and mark several times too many rows.
        quantiles = special.stdtrit([seed_freedom, difference.degrees_of_freedom], p / 2)
        return float(np.hypot(*quantiles * [seed_noise, test_noise]))

    p_value = _SMALLEST_P
    if margin(p_value) > abs(value):
        excess = lambda power: margin(10**power) - abs(value)  # noqa: E731
        p_value = 10 ** optimize.brentq(excess, np.log10(_SMALLEST_P), 0) if value else 1.0
    half = margin(1 - LEVEL)
    return Difference(
        value, seed_noise, test_noise, value - half, value + half, p_value, len(row) < 2
    )


def _seed_noise(row: Sequence[Estimate], baseline: Sequence[Estimate]) -> tuple[float, float]:
    """The standard error of the difference over seeds, and its degrees of freedom."""
    theirs = _variance(baseline) / len(baseline)
    if len(row) < 2:
        return np.sqrt(theirs + _variance(baseline)), len(baseline) - 1
    ours = _variance(row) / len(row)
    unevenness = ours**2 / (len(row) - 1) + theirs**2 / (len(baseline) - 1)
    return np.sqrt(ours + theirs), (ours + theirs) ** 2 / unevenness if unevenness else 1


def with_gaps(cells: Mapping[CellName, Estimate]) -> dict[CellName, Estimate]:
    """One run's cells, and for each group its largest less its smallest d′ over pair types."""
    result: dict[CellName, Estimate] = {}
    for group in dict.fromkeys(group for group, _ in cells):
        own = {pair: estimate for (name, pair), estimate in cells.items() if name == group}
        if gap := widest_gap(own):
            own[GAP] = gap.size
        result |= {(group, pair): own[pair] for pair in sorted(own, key=ALL.__eq__)}
    return result


def summarize(
    table: Table,
    plan: Plan,
    outcomes: Mapping[str, Outcome],
    estimates: Mapping[str, Mapping[CellName, Estimate]],
) -> pd.DataFrame:
    """A line for each row, group and pair type, from the runs that have finished."""
    cells = dict.fromkeys(cell for run in estimates.values() for cell in run)
    baseline = plan.names[table.baseline_row]

    def sample(names: list[str], cell: CellName) -> list[Estimate]:
        return [estimates[name][cell] for name in names if cell in estimates.get(name, ())]

    lines = []
    for row in table.rows:
        names = plan.names[row]
        published = _published(row, plan, outcomes)
        for group, pair in cells:
            ours, theirs = sample(names, (group, pair)), sample(baseline, (group, pair))
            is_baseline = plan.runs[names[0]].recipe_name == plan.runs[baseline[0]].recipe_name
            is_compared = ours and theirs and not is_baseline
            paper_mean, paper_std = published.get((group.upper(), pair), (np.nan, np.nan))
            lines.append(
                {
                    "section": row.section,
                    "row": row.label,
                    "x": row.x,
                    "is_baseline": is_baseline,
                    "group": group,
                    "pair": pair,
                    "seeds": len(ours),
                    "planned_seeds": len(names),
                    "mean": np.mean([one.value for one in ours]) if ours else np.nan,
                    "std": np.sqrt(_variance(ours)) if len(ours) > 1 else np.nan,
                    "paper_mean": paper_mean,
                    "paper_std": paper_std,
                    **dataclasses.asdict(compare(ours, theirs) if is_compared else Difference()),
                }
            )
    return _with_verdicts(pd.DataFrame(lines))


def _with_verdicts(lines: pd.DataFrame) -> pd.DataFrame:
    # Unfinished rows count as compared, so that looking early does not lower the bar.
    p_values = lines["p_value"].fillna(1).mask(lines["is_baseline"])
    adjusted = p_values.groupby([lines["group"], lines["pair"]]).transform(holm)
    adjusted = adjusted.mask(lines["p_value"].isna())
    is_clear = adjusted < 1 - LEVEL
    verdict = np.select(
        [is_clear & (lines["difference"] > 0), is_clear, adjusted.notna()],
        ["higher", "lower", "within noise"],
        "",
    )
    return lines.assign(p_adjusted=adjusted, verdict=verdict)


def _published(row: Row, plan: Plan, outcomes: Mapping[str, Outcome]) -> Values:
    if any(outcome.is_synthetic for outcome in outcomes.values()):
        return {}
    run = plan.runs[plan.names[row][0]]
    # Any finished run on the same data knows its real size.
    alike = [plan.runs[name] for name in outcomes if plan.runs[name].images == run.images]
    sizes = [outcomes[one.name].images for one in alike if one.config.data == run.config.data]
    values = dict(published_values(run, sizes[0] if sizes else run.images))
    for group in {group for group, _ in values}:
        if gap := widest_gap({pair: v[0] for (name, pair), v in values.items() if name == group}):
            values[group, GAP] = round(gap.size, 2), np.nan
    return values


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    return functools.reduce(operator.add, estimates) / len(estimates)


def _variance(estimates: Sequence[Estimate]) -> float:
    return float(np.var([estimate.value for estimate in estimates], ddof=1))
