"""Quick checks of the intervals' level. `benchmarks/coverage.py` measures it closely."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import coverage
from hairjax.scoring.inequality import inequality, measures
from hairjax.scoring.proportions import Rates, compare_rates, rates_of_subjects


def independent(errors, trials):
    errors, trials = np.array(errors, float), np.array(trials, float)
    return Rates(errors, trials, trials, trials, np.ones(len(errors)), np.eye(len(errors)))


def test_independent_trials_get_the_textbook_intervals():
    rates = independent([0, 3, 40, 100], [100] * 4)
    for errors, low, high in zip([0, 3, 40, 100], *rates.interval(), strict=True):
        assert high == pytest.approx(stats.binomtest(errors, 100).proportion_ci().high)
        assert low == pytest.approx(
            stats.beta.ppf(0.025, errors + 0.5, 100.5 - errors) * (errors > 0)
        )
    found = compare_rates(independent([300, 150], [10_000, 20_000]), [0], [1])
    expected = stats.contingency.relative_risk(300, 10_000, 150, 20_000).confidence_interval()
    assert (found.low[0], found.high[0]) == pytest.approx(expected, rel=0.01)


def test_a_cell_with_no_errors_can_still_differ():
    trials = np.full((2, 300), 10.0)
    errors = np.array([np.arange(300) % 5 == 0, np.zeros(300)]) * 2.0
    found = compare_rates(rates_of_subjects(errors, trials), [0, 1], [1, 1])
    assert (found.ratio[0], found.high[0]) == (np.inf, np.inf)
    assert found.low[0] > 10
    assert found.p_value[0] < 1e-6
    assert np.isnan([column[1] for column in found]).all()


@pytest.mark.parametrize("is_skewed", [False, True])
def test_rates_of_unequal_subjects_are_covered(is_skewed):
    rng = np.random.default_rng(0)
    sizes = 1 + rng.geometric(1 / 4, (1000, 400))
    if is_skewed:
        sizes = rng.choice(np.repeat(*zip(*coverage.LFW_SIZES.items(), strict=True)), sizes.shape)
    trials = sizes * (sizes - 1) // 2
    errors = rng.binomial(trials, rng.beta(0.15, 2.85, trials.shape))
    rates = rates_of_subjects(errors.astype(float), trials.astype(float))
    low, high = rates.interval()
    assert 0.93 <= np.mean((low <= 0.05) & (high >= 0.05)) <= 0.98
    found = compare_rates(rates, np.arange(1000), np.roll(np.arange(1000), 1))
    assert 0.93 <= np.mean((found.low <= 1) & (found.high >= 1)) <= 0.99


@pytest.mark.parametrize("true", [(0.02, 0.02, 0.02), (0.02, 0.02, 0.05), (0.01, 0.02, 0.04)])
def test_inequality_is_covered_even_at_parity(true):
    errors = np.random.default_rng(0).binomial(4000, true, (400, 3))
    rates = independent(errors.ravel(), [4000] * 1200)
    found = inequality(rates, np.arange(1200).reshape(-1, 3), np.ones(400, bool))
    (low, high), truth = found.ends(), measures(np.array(true)).round(12)[:, None]
    assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


def test_a_whole_audit_is_covered():
    truth = coverage.population(np.random.default_rng(0), 15_000, 1)[False]
    found = pd.concat(coverage.trial([seed], 50, False, truth) for seed in range(30)).dropna()
    holds = found["true"].between(found["low"], found["high"])
    assert 0.93 < holds.mean() < 0.99
    assert holds[found["kind"].isin(["d′", "FNMR"])].mean() > 0.93


def test_equal_matchers_on_equal_groups_are_seldom_told_apart():
    assert sum(coverage.claims_falsely([seed], 50, False, True) for seed in range(34)) <= 2
