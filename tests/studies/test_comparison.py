import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hairjax.config import Config
from hairjax.scoring import Estimate
from hairjax.studies import Row, Study, Table
from hairjax.studies.comparison import compare, summarize, with_gaps
from hairjax.studies.plan import plan_study

CELL = "all", "CS-FH"


def exact(*values):
    """Runs with no test-set noise."""
    return [Estimate(value, pd.Series(np.zeros(5))) for value in values]


def mean_of(scores):
    """A mean over subjects, with its jackknife."""
    return Estimate(scores.mean(), pd.Series((scores.mean() - scores) / (len(scores) - 1)))


def test_without_test_noise_it_is_welchs_test():
    row, baseline = [5.3, 5.5, 5.2], [5.0, 5.1, 5.05, 4.9, 5.2]
    found = compare(exact(*row), exact(*baseline))
    expected = stats.ttest_ind(row, baseline, equal_var=False)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert not found.borrows_variance


def test_a_single_seed_borrows_the_baselines_variance():
    baseline = [5.0, 5.1, 5.05, 4.9, 5.2]
    found = compare(exact(5.4), exact(*baseline))
    assert found.p_value == pytest.approx(stats.ttest_ind([5.4], baseline).pvalue)
    assert found.borrows_variance


def test_test_noise_is_paired_by_subject():
    rng = np.random.default_rng(0)
    baseline = rng.normal(0, 10, 300)
    row = baseline + rng.normal(0.1, 1, 300)
    found = compare([mean_of(row)] * 2, [mean_of(baseline)] * 2)
    assert found.test_noise == pytest.approx(stats.sem(row - baseline))
    assert found.p_value == pytest.approx(stats.ttest_rel(row, baseline).pvalue, rel=0.05)


def test_a_baseline_of_one_seed_gives_no_verdict():
    found = compare(exact(9, 9.1), exact(5))
    assert found.difference == pytest.approx(4.05)
    assert np.isnan(found.p_value)


@pytest.mark.parametrize("seeds", [(1, 2), (1, 5), (2, 2)])
def test_equal_recipes_are_rarely_called_different(seeds):
    """At the low level that Holm's correction asks for, where a test with pooled freedoms fails."""
    rng = np.random.default_rng(1)

    def recipe(count):
        suits_subject = rng.normal(0, 1, 40)
        return [mean_of(suits_subject + rng.normal(0, 0.4)) for _ in range(count)]

    p_values = np.array([compare(*map(recipe, seeds)).p_value for _ in range(300)])
    assert (p_values < 0.01).mean() <= 0.01
    assert (p_values < 0.5).mean() > 0.3


def test_the_gap_spans_the_pair_types_of_one_group():
    names = ("A", "CS-CS"), ("A", "CS-FH"), ("A", "FH-FH"), ("A", "all"), ("B", "CS-CS")
    cells = with_gaps(dict(zip(names, exact(5, 4, 6.5, 1, 9), strict=True)))
    assert {cell: e.value for cell, e in cells.items() if "gap" in cell} == {("A", "gap"): 2.5}


def test_verdicts_allow_for_every_planned_row():
    def lines(others):
        rows = [Row("base", seeds=5)]
        rows += [Row(f"{n}", Config().override({"optim.steps": n + 1})) for n in range(others)]
        plan = plan_study(Study([Table("t", rows)]))
        names = plan.names[rows[0]] + plan.names[rows[1]]
        runs = exact(5.0, 5.1, 5.05, 4.9, 5.2, 4.6)
        estimates = {name: {CELL: run} for name, run in zip(names, runs, strict=True)}
        return summarize(plan.study.tables[0], plan, {}, estimates)

    alone, among_many = lines(1), lines(25)
    assert alone["verdict"].tolist() == ["", "lower"]
    assert among_many["verdict"].tolist() == ["", "within noise"] + [""] * 24
    assert among_many["p_adjusted"][1] == pytest.approx(25 * alone["p_value"][1])
    assert alone.loc[0, ["seeds", "mean", "std"]].tolist() == pytest.approx([5, 5.05, 0.1118034])
