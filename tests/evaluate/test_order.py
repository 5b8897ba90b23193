"""A user's embeddings against their labels."""

import numpy as np
import pandas as pd
import pytest

from hairjax import HairjaxError, evaluate
from hairjax.audit.embeddings import refuse_other_array
from hairjax.audit.order import refuse_wrong_order

pytestmark = pytest.mark.usefixtures("no_figures")


def people(noise=0.6, seed=0, subjects=300):
    """Embeddings and their manifest. `noise` may differ between the two halves of the subjects."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(subjects), rng.integers(1, 8, subjects))
    spread = np.resize(noise, 2)[subject * 2 // subjects, None]
    values = rng.normal(size=(subjects, 64))[subject] + spread * rng.normal(size=(len(subject), 64))
    paths = [f"{who}/{place}.jpg" for place, who in enumerate(subject)]
    return values, pd.DataFrame({"path": paths, "subject": subject.astype(str)})


def refusal(values, manifest):
    with pytest.raises(HairjaxError) as caught:
        refuse_wrong_order(values, manifest, "E.npy")
    assert caught.value.kind == "wrong_order"
    return caught.value


def shuffled(values, rows):
    values = values.copy()
    values[rows] = np.random.default_rng(0).permutation(values[rows])
    return values


@pytest.mark.parametrize(
    "noise", [0.6, 3.2, (0.6, 3.2), (0.6, 30)], ids=["good", "weak", "half weak", "half blind"]
)
def test_a_matcher_in_order_passes_however_weak(noise):
    for seed in range(8):
        values, manifest = people(noise, seed, subjects=(300, 20)[seed % 2])
        mixed = np.random.default_rng(seed).permutation(len(values))
        assert refuse_wrong_order(values, manifest, "E") is None
        assert refuse_wrong_order(values[mixed], manifest.iloc[mixed], "E") is None


def test_a_few_wrong_names_throughout_pass():
    values, manifest = people(subjects=1000)
    assert refuse_wrong_order(shuffled(values, slice(None, None, 20)), manifest, "E") is None


def test_twins_side_by_side_pass():
    values, manifest = people()
    twins = manifest["subject"] + np.where(manifest.groupby("subject").cumcount() < 3, "a", "b")
    assert refuse_wrong_order(values, manifest.assign(subject=twins), "E") is None


@pytest.mark.parametrize("mistake", ["shift", "shuffle"])
def test_the_rows_where_the_order_parts_are_named(mistake):
    values, manifest = people()
    if mistake == "shift":
        values[400:600] = np.roll(values[400:600], 2, axis=0)
    else:
        values = shuffled(values, slice(400, 600))
    ((first, last),) = refusal(values, manifest).fields["rows"]
    assert (first, last) == pytest.approx((400, 600), abs=15)


def test_orders_that_users_mix_up_are_refused():
    values, manifest = people()
    assert "parts from" in str(refusal(values, manifest.sort_values("path")))  # 1, 10, 100, 2
    assert "parts from" in str(refusal(values[::-1], manifest))
    assert "parts from" in str(refusal(shuffled(values, slice(None, None, 3)), manifest))
    assert "shuffled" in str(refusal(shuffled(values, slice(None)), manifest))
    assert "shuffled" in str(refusal(shuffled(values, slice(None)) + 20, manifest))


@pytest.mark.parametrize("path", ["p{who}/{n:02}.jpg", "p{who:02}/{n}.jpg"])
@pytest.mark.parametrize("effect", [0, 0.5])
def test_a_sort_that_keeps_people_together_is_told_by_the_labels(path, effect):
    rng, (who, n) = np.random.default_rng(0), np.divmod(np.arange(60 * 12), 12)
    beard = rng.random(len(who)) < 0.5
    values = rng.normal(size=(60, 64))[who] + 0.6 * rng.normal(size=(len(who), 64))
    values += effect * beard[:, None] * rng.normal(size=64)
    paths = [path.format(who=a, n=b) for a, b in zip(who, n, strict=True)]
    manifest = pd.DataFrame({"path": paths, "subject": who, "hair": np.where(beard, "FH", "CS")})
    as_text = manifest.sort_values("path")
    assert refuse_wrong_order(values, manifest, "E") is None
    assert refuse_wrong_order(values[as_text.index], as_text, "E") is None
    if effect:
        assert "sorted as text" in str(refusal(values[as_text.index], manifest))
        assert "sorted by their numbers" in str(refusal(values, as_text))


def test_a_negative_dprime_is_refused():
    values, manifest = people()
    sign = np.where(manifest.groupby("subject").cumcount() % 2, 1, -1)
    assert "score lower than two people's" in str(refusal(values * sign[:, None], manifest))


def test_scores_and_an_index_are_not_embeddings():
    values = people()[0][:64]
    assert refuse_other_array(values, "E") is None
    for scores in (values @ values.T, np.linalg.norm(values[:, None] - values, axis=2)):
        with pytest.raises(HairjaxError, match="holds scores of pairs"):
            refuse_other_array(scores, "E")
    norms = np.linalg.norm(values, axis=1, keepdims=True)
    assert refuse_other_array(values / norms, "E") is None
    for extra in (np.arange(64), np.arange(64) * 37 % 11, norms):
        with pytest.raises(HairjaxError, match="first column of E is unlike the others"):
            refuse_other_array(np.column_stack([extra, values / norms]), "E")


def test_the_user_may_insist_and_the_report_says_so(drawn):
    values = shuffled(np.load(drawn / "E.npy"), slice(None))
    with pytest.raises(HairjaxError, match="--insist order"):
        evaluate(drawn, embeddings=values, where="group=A")
    result = evaluate(drawn, embeddings=values, insist="order", dprime_only=True)
    assert {"order_unchecked", "at_chance"} <= {note.kind for note in result.warnings}


@pytest.mark.parametrize("kind", ["noise", "alike"])
def test_a_matcher_at_chance_is_said_not_to_work(drawn, kind):
    values = np.random.default_rng(0).normal(size=(128, 24)) * (kind == "noise") + 1
    for flags in ({"embeddings": values}, {"models": lambda images: values[: len(images)]}):
        result = evaluate(drawn, dprime_only=True, **flags)
        assert "at_chance" in {note.kind for note in result.warnings}
        assert not result.gaps["distinguishable"].any()


def test_lfw_passes_and_sorted_ignoring_case_is_refused(shared):
    values = np.load(shared / "data/lfw/dlib_embeddings.npy")
    manifest = pd.read_csv(shared / "data/lfw/manifest.csv")
    assert refuse_wrong_order(values, manifest, "E") is None
    resorted = manifest.sort_values("path", key=lambda paths: paths.str.lower())
    is_moved = resorted["row"].to_numpy() != np.arange(len(values))
    named = refusal(values, resorted).fields["rows"]
    assert all(is_moved[first:last].mean() > 0.5 for first, last in named)
    assert sum(is_moved[first:last].sum() for first, last in named) > 0.75 * is_moved.sum()
