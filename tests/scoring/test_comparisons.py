import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hairjax import scoring
from hairjax.scoring import error_counts
from hairjax.scoring.rates import enrolment_table
from tests.scoring.brute_force import sample


@pytest.fixture(scope="module")
def faces():
    return sample(7, subjects=160)


@pytest.fixture(scope="module")
def models(faces):
    noise = np.random.default_rng(0).normal(size=faces.embeddings.shape)
    worse = faces.embeddings + 0.1 * noise * np.linalg.norm(faces.embeddings, axis=1)[:, None]
    return {"good": faces, "worse": type(faces)(worse, *faces.arrays[1:])}


@pytest.fixture(scope="module")
def result(faces, models):
    embeddings = {name: each.embeddings for name, each in models.items()}
    return scoring.audit(embeddings, *faces.arrays[1:], fmr=[1e-2, 3e-2], between_groups=True)


def test_each_target_gives_what_it_gives_alone(faces, result):
    alone = scoring.audit(*faces.arrays, fmr=3e-2).rates.drop(columns="model")
    among = result.rates.query("model == 'good' and target_fmr == 3e-2").drop(columns="model")
    pd.testing.assert_frame_equal(among.reset_index(drop=True), alone)
    assert len(result.histograms) == len(result.rates) == 2 * len(result.dprime)
    assert result.target_fmr == 1e-2


def test_ratios_equal_brute_force(models, result):
    thresholds = result.rates.groupby(["model", "target_fmr"])["threshold"].first()
    for row in result.ratios.to_dict("records"):
        rates = []
        for side in ("", "other_"):
            model, *cell = (row[side + name] for name in ("model", "group", "a", "b"))
            genuine, impostor = models[model].cell(*cell)
            threshold = thresholds[model, row["target_fmr"]]
            errors = {"fmr": impostor >= threshold, "fnmr": genuine < threshold}
            rates.append(errors[row["metric"]].mean())
        assert row["ratio"] == pytest.approx(rates[0] / rates[1])
        assert (row["p_value"] < 0.05) != (row["low"] < 1 < row["high"])
    counts = result.ratios["comparison"].value_counts().to_dict()
    assert counts == {"pair types": 48, "groups": 32, "models": 32}


def test_within_equals_a_loop_over_people(faces, result):
    for row in result.within.query("model == 'good'").itertuples():
        mixed = faces.masks(row.group, "CS", "FH")[0]
        same = faces.masks(row.group, "CS", "CS")[0] | faces.masks(row.group, "FH", "FH")[0]
        differences = [
            faces.scores[own][mixed[own]].mean() - faces.scores[own][same[own]].mean()
            for own in (faces.subject == name for name in set(faces.subject))
            if mixed[own].any() and same[own].any()
        ]
        assert row.n_subjects == len(differences)
        assert row.difference == pytest.approx(np.mean(differences))
        # Student's test, but for fewer degrees of freedom where the tails are heavy.
        low, high = stats.ttest_1samp(differences, 0).confidence_interval()
        assert 0.999 < (row.high - row.low) / (high - low) < 1.15


def test_one_correction_covers_every_table(result):
    tests = pd.concat([result.gaps, result.ratios, result.within])
    np.testing.assert_allclose(tests["p_adjusted"], scoring.holm(tests["p_value"].to_numpy()))
    assert (tests["distinguishable"] == (tests["p_adjusted"] < 0.05)).all()
    assert tests["distinguishable"].any()


def test_gaps_are_differences_of_the_estimates(result):
    rows = pd.MultiIndex.from_frame(result.dprime[["model", "group", "pair"]])
    for gap in result.gaps.dropna().itertuples():
        one = result.estimates[rows.get_loc((gap.model, gap.group, gap.pair))]
        other = result.estimates[rows.get_loc((gap.other_model, gap.other_group, gap.other_pair))]
        assert (gap.low, gap.high) == pytest.approx((one - other).interval())


def test_the_matrix_between_groups_equals_brute_force(faces, result):
    matrix = result.between_groups.query("model == 'good'")
    assert len(matrix) == 4
    for row in matrix.itertuples():
        cell = np.outer(faces.group == row.group, faces.group == row.other_group)
        scores = faces.scores[np.triu(cell | cell.T) & (faces.subject[:, None] != faces.subject)]
        assert (row.n_impostor, row.false_matches) == (len(scores), (scores >= row.threshold).sum())
        assert row.fmr_low < row.fmr < row.fmr_high


def test_fairness_has_the_metrics_of_its_cells_within_their_intervals(result):
    for row in result.fairness.query("across == 'groups' and pair == 'all'").to_dict("records"):
        cells = result.rates.query("pair == 'all'").set_index(["model", "target_fmr"]).sort_index()
        cells = cells.loc[row["model"], row["target_fmr"]]
        for name, value in scoring.fairness_metrics(cells["fmr"], cells["fnmr"]).items():
            assert row[name] == pytest.approx(value)
            assert row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]
            assert row[f"{name}_low"] < row[f"{name}_high"]


def test_too_many_false_matches_to_keep_only_widen_an_interval(faces, monkeypatch):
    kept = scoring.audit(*faces.arrays, fmr=0.01).rates
    monkeypatch.setattr(error_counts, "MAX_KEPT", 10)
    dropped = scoring.audit(*faces.arrays, fmr=0.01).rates
    assert (dropped["fmr"] == kept["fmr"]).all()
    assert (dropped["fmr_high"] > kept["fmr_high"]).all()


def test_a_matcher_at_chance_gets_no_finding(faces):
    rng = np.random.default_rng(0)
    sees_only_hair = rng.normal(size=faces.embeddings.shape) + (faces.hair == "FH")[:, None]
    for embeddings in (sees_only_hair, np.ones_like(sees_only_hair)):
        result = scoring.audit(embeddings, *faces.arrays[1:], fmr=0.01)
        assert [note.kind for note in result.notes if note.is_warning] == ["at_chance"]
        assert not pd.concat([result.gaps, result.ratios, result.within])["distinguishable"].any()
    weak = scoring.audit(*sample(7, subjects=160, noise=2.4).arrays, dprime_only=True)
    assert weak.dprime["dprime"].max() < 1
    assert not weak.notes


def test_failure_to_enrol():
    subject = np.arange(400) // 4
    has_failed = (subject >= 50) & (subject % 5 == 0)
    table = enrolment_table(subject, np.where(subject < 50, "A", "B"), has_failed)
    assert table[["n_photos", "failed", "fte"]].values.tolist() == [[200, 0, 0], [200, 40, 0.2]]
    # Whole people failed, so this is 10 of 50, and not 40 of 200.
    expected = stats.binomtest(10, 50).proportion_ci()
    assert table.loc[1, ["fte_low", "fte_high"]].tolist() == pytest.approx(expected, abs=0.02)
