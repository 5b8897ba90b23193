import json

import numpy as np
import pandas as pd
import pytest

from hairjax import devices, scoring
from hairjax.scoring import genuine, survey
from hairjax.scoring.all_pairs import AllPairs
from hairjax.scoring.faces import check_faces
from hairjax.scoring.labels import encode_labels
from hairjax.scoring.mitigation import plan_mitigation
from tests.scoring import record_peers
from tests.scoring.brute_force import sample


def assert_rates_match_brute_force(faces, rates):
    for row in rates.itertuples():
        is_genuine, is_impostor = faces.masks(row.group, row.a, row.b)
        is_match = faces.scores >= row.threshold
        assert row.false_matches == (is_impostor & is_match).sum()
        assert row.false_non_matches == (is_genuine & ~is_match).sum()
        assert row.fmr == pytest.approx(is_match[is_impostor].mean())
        assert row.fmr_low <= row.fmr <= row.fmr_high


@pytest.fixture(params=["listed", "streamed", "accelerator"])
def route(request, monkeypatch):
    """The usual way, the way of a set too large to list, and the kernel that a GPU runs."""
    if request.param == "streamed":
        monkeypatch.setattr(survey, "most_listed", lambda _: 100)
        monkeypatch.setattr(genuine, "_KEPT_PAIRS", 0)
        monkeypatch.setattr(genuine, "_BLOCK", 64)
    if request.param == "accelerator":
        monkeypatch.setattr(devices, "is_cpu", lambda: False)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("fmr", "shift"), [(1e-3, 0), (0.2, 0), (1e-3, 420)])
def test_threshold_and_counts_are_exact(fmr, shift):
    faces = sample(0, subjects=160, largest=300, shift=shift)
    result = scoring.audit(*faces.arrays, fmr=fmr)
    assert_rates_match_brute_force(faces, result.rates)
    pooled = result.rates[result.rates["pair"] == "all"]
    assert pooled["false_matches"].sum() == int(fmr * pooled["n_impostor"].sum())
    assert result.rates["threshold"].nunique() == 1


@pytest.mark.usefixtures("route")
def test_thresholds_per_pair_type_are_fitted_on_other_subjects():
    faces = sample(1, subjects=200)
    table = scoring.audit(*faces.arrays, fmr=0.02).thresholds
    plan = plan_mitigation(
        AllPairs(check_faces(faces.embeddings, encode_labels(*faces.arrays[1:]))), 0.02
    )
    fitting, held_out = faces.select(plan.fitting), faces.select(plan.held_out)
    assert not set(fitting.subject) & set(held_out.subject)
    assert_rates_match_brute_force(held_out, table)
    for row in table[table["scheme"] == "per pair type"].itertuples():
        scores = np.concatenate([fitting.cell(group, row.a, row.b)[1] for group in "AB"])
        assert (scores >= row.threshold).sum() == int(0.02 * len(scores))
    spread = table.groupby("scheme")["fmr"].agg(np.ptp)
    assert spread["per pair type"] < spread["shared"] / 2


def test_scores_a_rounding_error_from_the_threshold():
    faces = sample(2, groups=1)
    for score in np.sort(faces.cell("A")[1])[[-5, -50]]:
        for threshold in (score - 1e-10, score + 1e-10):
            rates = scoring.audit(*faces.arrays, threshold=threshold).rates
            assert_rates_match_brute_force(faces, rates)


def test_tied_scores_keep_the_fmr_within_its_target():
    faces = sample(3, groups=1)
    faces.embeddings[::8] = faces.embeddings[0]  # As when a matcher fails on some images.
    rates = scoring.audit(*faces.arrays, fmr=0.005).rates
    assert not rates["false_matches"].any()
    assert_rates_match_brute_force(faces, rates)


def test_histograms_hold_every_pair():
    faces = sample(4, subjects=160)
    result = scoring.audit(*faces.arrays)
    for row, histogram in zip(result.rates.itertuples(), result.histograms, strict=True):
        both = histogram.genuine, histogram.impostor
        for counts, scores in zip(both, faces.cell(row.group, row.a, row.b), strict=True):
            expected = np.histogram(-scores, -histogram.edges)[0]
            assert counts.sum() == len(scores)
            assert np.abs(np.cumsum(counts - expected)).max() <= 2


def test_a_small_set_lowers_the_demand():
    result = scoring.audit(*sample(5, groups=1).arrays)
    assert result.rates["false_matches"].iloc[-1] == 30
    assert result.target_fmr == 30 / result.rates["n_impostor"].iloc[-1]
    assert "the lowest that they support" in str(result.notes[0])


def test_no_errors_give_an_interval_from_the_subjects_and_no_ratio():
    faces = sample(6, groups=1, noise=0.01)
    result = scoring.audit(*faces.arrays, threshold=0.99)
    row = result.rates.iloc[0]
    assert (row.false_matches, row.false_non_matches, row.fmr_low) == (0, 0, 0)
    pairs = pd.Series(faces.subject[faces.hair == "CS"]).value_counts().map(lambda n: n * (n - 1))
    assert row.fnmr_high == pytest.approx(1 - 0.025 ** (pairs @ pairs / pairs.sum() ** 2))
    assert row.fmr_high > 1 - 0.025 ** (2 / row.n_subjects)
    assert np.isnan(result.fairness["inequity_rate"][0])
    assert f"0 false matches in {row.n_impostor:,} pairs" in result.fairness["caveat"][0]


def test_agrees_with_pyeer_and_cimat():
    faces, peers = record_peers.recorded_sample(), json.loads(record_peers.PEERS.read_text())
    result = scoring.audit(*faces.arrays, threshold=record_peers.THRESHOLD)
    for pair, peer in peers.items():
        (place,) = np.flatnonzero(result.rates["pair"] == pair)
        row = result.rates.iloc[place]
        assert result.dprime["dprime"][place] == pytest.approx(peer["dprime"], abs=1e-5)
        # pyeer reports the middle of the step in which the two rates cross.
        assert row.eer == pytest.approx(peer["eer"], abs=1 / row.n_genuine)
        for rate in {"fmr", "fnmr"} & peer.keys():
            assert row[rate] == pytest.approx(peer[rate][0])
        # cimat's variance of FMR is ours. Its intervals of FNMR are too narrow to serve.
        if "fmr" in peer:
            assert [row.fmr_low, row.fmr_high] == pytest.approx(peer["fmr"][1:], rel=0.03)
    row = scoring.audit(*faces.arrays, fmr=0.01).rates.iloc[-1]
    assert row.fnmr == pytest.approx(peers["all"]["fnmr_at_fmr_0.01"], abs=1.01 / row.n_genuine)


def test_fairness_metrics():
    metrics = scoring.fairness_metrics([1e-4, 2e-4, 3e-4], [0.01, 0.02, 0.03])
    assert list(metrics.values()) == pytest.approx([0.9899, 3, 1 / 3, 1.651, 1.651], abs=1e-4)


def test_verification_fits_its_threshold_on_the_other_folds():
    rng = np.random.default_rng(0)
    same = rng.random(203) < 0.5
    scores = np.round(same + rng.normal(0, 0.6, len(same)), 1)
    grid, expected = np.arange(-3.05, 4, 0.1), []
    for fold in np.array_split(np.arange(len(same)), 10):
        is_right = (scores >= grid[:, None]) == same
        expected.append(is_right[np.delete(is_right, fold, 1).sum(1).argmax(), fold].mean())
    np.testing.assert_allclose(scoring.verification_accuracy(scores, same), expected)


def exact_eer(genuine, impostor):
    """Where the ROC curve, with tied scores as straight lines, has FMR = FNMR."""
    cuts = np.r_[np.inf, np.unique(np.r_[genuine, impostor])[::-1]]
    fmr = 1 - np.searchsorted(np.sort(impostor), cuts) / len(impostor)
    return np.interp(0, fmr - np.searchsorted(np.sort(genuine), cuts) / len(genuine), fmr)


def test_the_eer_of_nearly_collapsed_embeddings():
    faces = sample(0, groups=1, shift=4000)
    assert 1 - faces.scores.mean() == pytest.approx(1e-7, rel=0.3)
    eer = scoring.audit(*faces.arrays).rates["eer"].iloc[-1]
    assert eer == pytest.approx(exact_eer(*faces.cell("A")), abs=2e-4)


@pytest.mark.parametrize("bits", [16, 24])
def test_the_eer_of_binary_codes(bits):
    faces = sample(0, groups=1)
    faces.embeddings = np.sign(faces.embeddings) * (np.arange(24) < bits).astype(np.float32)
    eer = scoring.audit(*faces.arrays).rates["eer"].iloc[-1]
    assert eer == pytest.approx(exact_eer(*(x.round(9) for x in faces.cell("A"))), abs=1e-12)


def test_a_target_beyond_the_data_is_never_loosened():
    subject = np.repeat(np.arange(6), 4)
    embeddings = np.eye(24)[subject] + 0.05 * np.random.default_rng(0).normal(size=(24, 24))
    result = scoring.audit(embeddings, subject, None, fmr=1e-6)
    row, (note,) = result.rates.iloc[-1], result.notes
    assert (result.target_fmr, row.false_matches, row.false_non_matches) == (1e-6, 0, 0)
    assert note.kind == "no_false_match"
    assert note.fields["bound"] == pytest.approx(row.fmr_high)


@pytest.mark.parametrize("people", [2, 5])
def test_a_cell_of_a_few_people_gives_no_figure(people):
    faces = sample(0, groups=1)
    largest = pd.Series(faces.subject).value_counts().index[:people]
    faces.hair = np.where(np.isin(faces.subject, largest), "FH", "CS")
    result = scoring.audit(*faces.arrays)
    figures = result.rates[["fmr", "fnmr", "eer"]].join(result.dprime["dprime"])
    assert figures.iloc[2].isna().all()
    assert figures.iloc[[0, 3]].notna().all(axis=None)
    assert f"takes 6 subjects, and this has {people}" in result.rates["caveat"][2]
    assert "FH-FH" not in set(pd.concat([result.gaps, result.ratios])["other_pair"])


def test_verification_of_a_list_with_its_genuine_pairs_first():
    same = np.arange(1000) < 500
    accuracy = scoring.verification_accuracy(np.random.default_rng(0).normal(0.7 * same), same)
    assert accuracy.mean() == pytest.approx(0.637, abs=0.04)  # Φ(0.7 / 2)
