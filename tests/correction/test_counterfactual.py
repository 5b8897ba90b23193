import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.audit.counterfactual import words
from hairjax.inference.correction import Correction

CONDITIONS = ["clean-clean", "clean-beard", "clean-sham", "beard-beard", "sham-sham"]


@pytest.fixture(scope="module")
def result(cartoons, looking_at):
    return hairjax.evaluate(cartoons, models=looking_at(112), counterfactual=True, fmr=0.02)


def test_every_condition_matches_brute_force(result, cartoons, looking_at):
    experiment = result.inputs.extras["counterfactual"]
    photos, is_first = cartoons.manifest.iloc[experiment.rows], experiment.labels.category == 0
    values = {k: looking_at(112).embed(x) for k, x in experiment.sample(len(photos)).items()}
    values = {k: x / np.linalg.norm(x, axis=1, keepdims=True) for k, x in values.items()}
    table = result.counterfactual
    assert list(table["condition"]) == CONDITIONS * 2
    assert list(table)[1:] == list(dict.fromkeys([*result.dprime, *result.rates]))
    assert set(table["threshold"]) == set(result.rates["threshold"])
    for row in table.itertuples():
        a, b = (side & (photos["group"] == row.group) for side in (is_first, ~is_first))
        scores = values[row.a][a] @ values[row.b][b].T
        same = np.equal.outer(*(photos["subject"][side].to_numpy(object) for side in (a, b)))
        assert (row.n_genuine, row.n_impostor) == (same.sum(), (~same).sum())
        assert row.genuine_mean == pytest.approx(scores[same].mean(), abs=1e-5)
        assert row.fnmr == pytest.approx((scores[same] < row.threshold).mean())
        assert row.fmr == pytest.approx((scores[~same] >= row.threshold).mean())


def test_no_pair_shares_a_donor_and_no_donor_is_tested(result, cartoons):
    experiment = result.inputs.extras["counterfactual"]
    photos = cartoons.manifest.iloc[experiment.rows]
    assert set(photos["hair"]) == {"CS"}
    assert photos["path"].is_unique
    beards, shams = (donors.people for donors in experiment.pastes.values())
    assert (
        len({*beards, *shams, *photos["subject"]}) == 2 * len(beards) + photos["subject"].nunique()
    )
    first, second = (set(experiment.which[experiment.labels.category == side]) for side in (0, 1))
    assert first
    assert second
    assert not first & second


def test_the_beard_is_blamed_only_by_a_matcher_that_sees_it(result, cartoons, looking_at):
    effects = result.counterfactual_effects.query("metric == 'genuine'")
    value = effects.pivot(index="group", columns="effect", values="value")
    np.testing.assert_allclose(value["net"], value["beard"] - value["sham"])
    np.testing.assert_allclose(value["real"], result.within["difference"])
    assert (value["sham"].abs() < -0.2 * value["beard"]).all()
    assert effects.query("effect == 'net'")["distinguishable"].all()

    blind = hairjax.evaluate(cartoons, models=looking_at(40), counterfactual=True, fmr=0.02)
    assert not blind.counterfactual_effects["distinguishable"].any()
    assert (blind.counterfactual.groupby("group")["genuine_mean"].std() < 1e-9).all()
    assert "has no effect that is distinguishable" in blind.summary()


def test_saved_embeddings_never_stand_in_for_pasted_photos(result, cartoons, looking_at, tmp_path):
    hairjax.evaluate(cartoons, tmp_path, models=looking_at(112))
    again = hairjax.evaluate(
        cartoons, tmp_path, models=looking_at(112), counterfactual=True, fmr=0.02
    )
    saved = pd.read_csv(tmp_path / "counterfactual.csv")
    np.testing.assert_allclose(saved["genuine_mean"], result.counterfactual["genuine_mean"], 1e-5)
    assert "Is it the beard?" in (tmp_path / "report.html").read_text()
    (file,) = (tmp_path / "embeddings").glob("*.npz")
    np.testing.assert_array_equal(np.load(file)["embeddings"], again.embedded["pixels"].values)
    with pytest.raises(hairjax.HairjaxError, match="stored embeddings cannot stand in"):
        hairjax.evaluate(cartoons, embeddings=file, counterfactual=True)


def test_a_set_with_no_beards_and_one_photo_of_each_man_takes_donors(cartoons, looking_at):
    table = cartoons.manifest
    is_test = (table["split"] == "train") & ~table["subject"].duplicated()
    flags = {"models": looking_at(112), "counterfactual": True, "threshold": 0.5}
    with pytest.raises(hairjax.HairjaxError, match="give --donors"):
        hairjax.evaluate(cartoons.select(is_test.to_numpy()), **flags)
    result = hairjax.evaluate(
        cartoons.select(is_test.to_numpy()), donors=cartoons.where("split=test"), **flags
    )
    assert set(result.counterfactual_effects["metric"]) == {"fmr"}
    assert len(words.examples(result.inputs.extras["counterfactual"]).axes) == 24


def test_a_correction_reaches_the_pasted_photos(cartoons, looking_at):
    turned = Correction(
        np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24)))[0], np.zeros(24)
    )
    table = hairjax.evaluate(
        cartoons, models=looking_at(112), counterfactual=True, correction=turned, dprime_only=True
    ).counterfactual
    plain, corrected = (rows["genuine_mean"] for _, rows in table.groupby("model"))
    np.testing.assert_allclose(plain, corrected, atol=1e-5)


def test_on_real_faces_the_beard_reads_as_one_and_the_sham_does_little(shared):
    pytest.importorskip("onnxruntime")
    lfw = hairjax.open_dataset(shared / "data/lfw")
    men = lfw.where(["split=test", "hair=CS"])
    by_man = men.manifest.groupby("subject")["path"]
    pairs = np.flatnonzero((by_man.transform("size") > 1) & (by_man.cumcount() < 2))[:120]
    result = hairjax.evaluate(
        men.select(pairs),
        models=shared / "data/models/mobilefacenet.onnx",
        color="rgb",
        pixels="imagenet",
        flip=False,
        counterfactual=True,
        donors=lfw.where("split=train"),
        dprime_only=True,
    )
    effect = result.counterfactual_effects.set_index("effect")["value"]
    assert 0.4 * effect["beard"] < effect["sham"] < 0
    (checked,) = (note.fields for note in result.notes if note.kind == "pastes_checked")
    assert checked["beard"] >= 0.8
    assert checked["sham"] < 0.1
