import numpy as np
import pandas as pd
import pytest

from hairjax import HairjaxError, scoring
from tests.scoring.brute_force import WIDTH, sample


def assert_matches_brute_force(faces, tolerance, table=None):
    table = scoring.dprime(*faces.arrays) if table is None else table
    for row in table.itertuples():
        genuine, impostor = faces.cell(row.group, row.a, row.b)
        assert (row.n_genuine, row.n_impostor) == (len(genuine), len(impostor))
        assert row.dprime == pytest.approx(faces.dprime(row.group, row.a, row.b), abs=tolerance)
        found = row.genuine_mean, row.genuine_std, row.impostor_mean, row.impostor_std
        expected = genuine.mean(), genuine.std(), impostor.mean(), impostor.std()
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_equals_brute_force(seed):
    assert_matches_brute_force(sample(seed, 60 + 25 * seed, groups=1 + seed % 3), 1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shift", "cosine"), [(30, 0.998), (420, 0.99999)])
def test_nearly_collapsed_embeddings(seed, shift, cosine):
    faces = sample(seed, 200, shift=shift)
    assert 1 - faces.scores.mean() == pytest.approx(1 - cosine, rel=0.2)
    assert_matches_brute_force(faces, 1e-4)


def test_sets_that_collapse_onto_different_points():
    faces = sample(0, 200, groups=1, shift=30)
    faces.embeddings[faces.hair == "FH", ::2] *= -1
    assert_matches_brute_force(faces, 1e-3)


def test_one_subject_with_most_of_the_images():
    assert_matches_brute_force(sample(3, groups=1, largest=1200), 1e-4)


def test_matches_the_lfw_reference(shared):
    manifest = pd.read_csv(shared / "data/lfw/manifest.csv")
    embeddings = np.load(shared / "data/lfw/dlib_embeddings.npy")
    expected = pd.read_csv(shared / "reference/lfw_dlib_scores.csv")
    result = scoring.audit(embeddings, manifest.subject, manifest.hair, threshold=0.92)
    pd.testing.assert_frame_equal(
        result.dprime[expected.columns[:-2]][:3], expected.iloc[:, :-2], atol=1e-6, rtol=0
    )
    counts = result.rates[["false_matches", "false_non_matches"]][:3]
    np.testing.assert_array_equal(counts, expected.iloc[:, -2:])


def test_jackknife_equals_deleting_each_subject():
    faces = sample(1, subjects=30)
    result = scoring.audit(*faces.arrays, dprime_only=True)
    for row, estimate in zip(result.dprime.itertuples(), result.estimates, strict=True):
        cell = row.group, row.a, row.b
        deleted = [faces.select(faces.subject != s).dprime(*cell) for s in estimate.shifts.index]
        np.testing.assert_allclose(estimate.value + estimate.shifts, deleted, atol=1e-5)
        error = np.sqrt((len(deleted) - 1) * np.var(deleted))
        assert estimate.standard_error == pytest.approx(error, rel=1e-3)
        assert row.dprime_high - row.dprime > 1.96 * error
        assert row.n_subjects == len(deleted)


def test_gaps_are_paired_where_subjects_are_shared():
    faces = sample(2, subjects=120)
    nudged = faces.embeddings * np.linspace(0.95, 1.05, WIDTH, dtype=np.float32)
    result = scoring.audit(
        {"x": faces.embeddings, "y": nudged}, *faces.arrays[1:], dprime_only=True
    )
    gaps = result.gaps
    assert gaps["comparison"].value_counts().to_dict() == {
        "pair types": 12,
        "groups": 8,
        "models": 8,
    }
    dprime = result.dprime.set_index(["model", "group", "pair"])["dprime"]
    for gap in gaps.itertuples():
        other = dprime[gap.other_model, gap.other_group, gap.other_pair]
        assert gap.difference == pytest.approx(dprime[gap.model, gap.group, gap.pair] - other)
    width = (gaps["high"] - gaps["low"]).groupby(gaps["comparison"]).mean()
    assert width["models"] < width["groups"] / 10
    a, b = result.estimates[3], result.estimates[7]
    apart = np.hypot(a.standard_error, b.standard_error)
    assert (a - b).standard_error == pytest.approx(apart, rel=0.02)


def test_three_subjects_with_genuine_pairs_give_two_degrees_of_freedom():
    faces = sample(0, groups=1)
    subject = np.r_[0, 0, 1, 1, 2, 2, 3 : len(faces.hair) - 3]
    estimate = scoring.audit(faces.embeddings, subject, None, dprime_only=True).estimates[-1]
    assert estimate.interval()[1] - estimate.value == pytest.approx(
        4.3027 * estimate.standard_error, rel=1e-4
    )


def test_holm():
    adjusted = scoring.holm([0.04, np.nan, 0.01, 0.03, 0.9])
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_only_men_have_a_pair_type():
    faces = sample(4, groups=1)
    sex = np.resize(["M", "F", "", "M"], 60)[np.unique_inverse(faces.subject).inverse_indices]
    torn = np.flatnonzero(faces.subject == pd.Series(faces.subject[sex == "M"]).mode()[0])
    sex[torn[0]] = "F"
    result = scoring.audit(*faces.arrays, sex=sex, dprime_only=True)
    sex[torn] = ""
    faces.hair[sex != "M"] = ""
    assert_matches_brute_force(faces, 1e-5, result.dprime)
    assert f"{(sex == 'F').sum()} images of women" in str(result.notes[0])
    assert f"{(sex == '').sum()} of unknown sex" in str(result.notes[0])


def test_any_attribute():
    faces = sample(5, subjects=90, groups=1)
    faces.hair = np.resize(["18-25", "26-40", "all", ""], len(faces.hair))
    table = scoring.dprime(*faces.arrays, attribute="age", sex=["F"] * len(faces.hair))
    assert len(table) == 7
    assert_matches_brute_force(faces, 1e-5, table)


def test_labels_in_any_container():
    faces = sample(6, groups=1)
    expected = scoring.dprime(*faces.arrays[:3])
    assert set(expected["group"]) == {"all"}
    hair = [label or None for label in faces.hair]
    shuffled_index = pd.Series(faces.subject, np.arange(len(hair))[::-1])
    for subject, labels in [(tuple(faces.subject), hair), (shuffled_index, pd.Categorical(hair))]:
        pd.testing.assert_frame_equal(scoring.dprime(faces.embeddings, subject, labels), expected)


@pytest.mark.parametrize(
    ("subject", "hair", "caveats"),
    [
        ("aabbcd", "CS CS CS CS CS FH", ["takes 6 subjects", "no subject has both", "has two FH"]),
        ("aaaaaa", "CS CS CS FH FH FH", ["no impostor"] * 3),
        ("aabcdefg", "CS " * 8, ["3 subjects with genuine", "labelled FH", "labelled FH"]),
        ("aaaaabbccdefg", "CS " * 13, ["1 subject holds 83% of the genuine pairs; --per-subject"]),
    ],
)
def test_thin_cells_say_why(subject, hair, caveats):
    result = scoring.audit(sample(0).embeddings[: len(subject)], list(subject), hair.split())
    for row, caveat in zip(result.dprime.itertuples(), caveats, strict=False):
        assert caveat in row.caveat
        assert np.isnan(row.dprime) == row.caveat.startswith("undefined")
    assert not result.gaps["distinguishable"].any()


def test_constant_embeddings_have_no_dprime():
    faces = sample(0, groups=1)
    result = scoring.audit(
        np.outer(np.arange(len(faces.hair)) + 1, faces.embeddings[0]), *faces.arrays[1:]
    )
    assert set(result.dprime["caveat"]) == {"undefined: scores do not vary"}
    assert not result.rates["false_matches"].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embeddings": np.ones((3, 4))}, "3 rows for 20 images"),
        ({"embeddings": np.ones(20)}, "one row for each"),
        ({"embeddings": np.ones((20, 8193))}, "width 8,193"),
        ({"embeddings": np.where(np.eye(20, 4, -7), np.nan, 1)}, "NaN.* first in row 7"),
        ({"embeddings": np.eye(20, 19)}, "only zeros .* row 19"),
        ({"hair": ["goatee"] * 20}, "'goatee'"),
        ({"hair": ["CS"]}, "hair has 1 values"),
        ({"sex": ["tall"] * 20}, "'tall'"),
        ({"subject": [None] * 20}, "no subject"),
        ({"hair": range(20), "attribute": "age"}, "limit is 12"),
        (
            {"hair": np.arange(20) % 9, "attribute": "age", "group": np.arange(20) // 2},
            "limit is 400",
        ),
        ({"fmr": 0.0}, "between 0 and 1"),
        ({"threshold": np.nan}, "a cosine"),
        ({"fmr": 0.1, "threshold": 0.1}, "only one"),
    ],
)
def test_bad_input(change, message):
    good = {"embeddings": np.ones((20, 4)), "subject": np.arange(20) // 2, "hair": None}
    with pytest.raises(HairjaxError, match=message):
        scoring.audit(**good | change)
