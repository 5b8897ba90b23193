"""Images and pairs that must not count, and what a report may say of them."""

import hashlib
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hairjax import HairjaxError, audit, evaluate, open_dataset
from hairjax.notes import warning
from hairjax.runs.seen import seen_in
from tests.evaluate.helpers import assert_audits, manifest_of

pytestmark = pytest.mark.usefixtures("no_figures")


def without(*rows):
    return ~np.isin(np.arange(128), rows)


def counted(result):
    return {note.kind: note.fields["images"] for note in result.notes if "images" in note.fields}


def rewritten(folder, table):
    """The same images under another manifest, which leaves the first to say what is right."""
    table.to_csv(folder / "other.csv", index=False)
    return folder / "other.csv"


def test_copies_go_however_saved_and_a_missing_file_is_named(editable, monkeypatch):
    logged = []
    monkeypatch.setattr("hairjax.audit.selection.logger.warning", logged.append)
    paths = [editable / path for path in manifest_of(editable)["path"]]
    paths[1].write_bytes(paths[0].read_bytes() + b"a comment")
    Image.open(paths[4]).save(paths[6], quality=70)
    shutil.copy(paths[8], paths[20])
    paths[30].unlink()
    flags = {"embeddings": editable / "E.npy", "dprime_only": True}
    result = evaluate(editable, **flags)
    assert_audits(result, editable, without(1, 6, 8, 20))
    assert counted(result) == {"copies": 2, "disputed_copies": 2}
    assert paths[30].name in logged[0]
    assert list(result.left_out["reason"]) == ["copies"] * 2 + ["disputed_copies"] * 2

    kept = evaluate(editable, insist="copies", **flags)
    assert_audits(kept, editable)
    assert "Kept on request: 2 image(s) that copy another" in kept.summary()


def test_without_images_identical_embeddings_are_copies(editable):
    shutil.rmtree(editable / "images")
    values = np.load(editable / "E.npy")
    values[1] = values[0]
    assert_audits(evaluate(editable, embeddings=values, dprime_only=True), editable, without(1))

    codes = np.sign(values - values.mean(0))[:, :16]
    assert len(np.unique(codes, axis=0)) < 127
    assert evaluate(editable, embeddings=codes, dprime_only=True).left_out.empty


def test_one_vector_for_several_peoples_pictures_is_refused(drawn):
    values = np.load(drawn / "E.npy")
    values[[5, 40, 90]] = -1
    with pytest.raises(HairjaxError, match=r"2 different pictures.*stands for a failure"):
        evaluate(drawn, embeddings=values)
    assert evaluate(drawn, embeddings=values, insist="copies", dprime_only=True).left_out.empty


def test_people_seen_in_training_are_left_out_for_every_matcher(drawn, pixels, tmp_path):
    seen = seen_in(open_dataset(drawn).select([0, 13]))
    model = pixels(trained_on=seen, notes=(warning("test", "{model}: Unfinished."),)).model
    flags = {"models": [model], "embeddings": [drawn / "E.npy"], "dprime_only": True}
    result = evaluate(drawn, tmp_path, **flags)
    assert list(result.left_out["subject"].unique()) == ["toon0-0000", "toon0-0003"]
    assert result.dprime.query("pair == 'all'").groupby("model")["n_subjects"].sum().eq(30).all()
    assert "Left out: 8 image(s) of 2 subject(s) seen in training" in result.summary()
    assert "pixels: Unfinished." in result.summary()
    assert evaluate(drawn, insist="trained", **flags).left_out.empty
    again = evaluate(drawn, embeddings=list(tmp_path.glob("embeddings/*")), dprime_only=True)
    assert again.left_out.equals(result.left_out)


def test_a_number_is_a_trained_person_only_if_a_picture_shows_it(editable, pixels, tmp_path):
    table = manifest_of(editable).assign(subject=np.arange(128) // 4)
    table["split"] = np.where(np.arange(128) == 127, "train", "test")
    other = open_dataset(rewritten(shutil.copytree(editable, tmp_path / "other"), table))
    # People 0 and 31 under each other's numbers, and a stranger to this test set numbered 5.
    training = other.select([0, 127, 4]).with_columns(subject=["31", "0", "5"])
    model = pixels(trained_on=seen_in(training)).model
    test_set = rewritten(editable, table[table["subject"] != 1])
    result = evaluate(test_set, models=model, where="split=test", dprime_only=True)
    assert set(result.left_out["subject"]) == {"0", "31"}


def test_a_test_set_that_was_all_trained_on_is_refused_before_training(drawn):
    dataset = open_dataset(drawn)
    with pytest.raises(HairjaxError, match=r"32 subject.* seen in training.*--insist trained"):
        audit.opening.check_test_set(dataset, audit.AuditOptions(also_seen=seen_in(dataset)))


def test_crops_off_the_template_are_refused_for_a_model_alone(editable, pixels):
    for path in editable.glob("images/*/*.jpg"):
        Image.open(path).resize((56, 56)).crop((-28, -20, 84, 92)).save(path)
    with pytest.raises(HairjaxError, match="--insist alignment") as refusal:
        evaluate(editable, models=pixels().model)
    assert refusal.value.kind == "not_aligned"
    result = evaluate(editable, models=pixels().model, insist="alignment", dprime_only=True)
    assert "alignment of the faces was not checked" in result.summary()
    assert_audits(evaluate(editable, embeddings=editable / "E.npy", dprime_only=True), editable)


def test_people_of_unknown_sex_are_not_taken_for_men(editable):
    table = manifest_of(editable)
    is_woman = table["sex"] == "F"
    shaven = table.assign(hair=table["hair"].mask(is_woman, "CS"))
    flags = {"embeddings": editable / "E.npy", "dprime_only": True}
    for unsaid in (shaven.drop(columns="sex"), shaven.replace({"sex": {"M": ""}})):
        with pytest.raises(HairjaxError, match=r"`sex` column.*--all-men"):
            evaluate(rewritten(editable, unsaid), **flags)
    assert_audits(evaluate(editable / "other.csv", all_men=True, **flags), editable)
    only_men_marked = shaven.replace({"sex": {"F": ""}})
    assert_audits(evaluate(rewritten(editable, only_men_marked), **flags), editable)


def test_a_filter_does_not_make_a_man_of_someone_with_both_sexes(editable):
    table = manifest_of(editable)
    flags = {"embeddings": editable / "E.npy", "where": "sex=M", "dprime_only": True}
    clean = evaluate(editable, **flags).dprime.query("pair != 'all'")
    table.loc[table.index[table["sex"] == "F"][:2], ["sex", "hair"]] = "M", "CS"
    for all_men in (False, True):
        result = evaluate(rewritten(editable, table), all_men=all_men, **flags)
        columns = ["n_genuine", "n_impostor", "genuine_mean"]
        pd.testing.assert_frame_equal(result.dprime.loc[clean.index, columns], clean[columns])


def test_per_subject_caps_each_category_whatever_the_order(editable):
    table, values = manifest_of(editable).drop(columns="row"), np.load(editable / "E.npy")
    result = evaluate(editable, embeddings=values, per_subject=2, dprime_only=True)
    keep = ~table["path"].isin(result.left_out["path"])
    assert_audits(result, editable, keep)
    before, after = (rows.groupby(["subject", "hair"]).size() for rows in (table, table[keep]))
    assert before.max() > 2 and after.equals(before.clip(upper=2))
    reverse = rewritten(editable, table[::-1])
    again = evaluate(reverse, embeddings=values[::-1], per_subject=2, dprime_only=True)
    assert set(again.left_out["path"]) == set(result.left_out["path"])


def test_a_bin_file_scores_only_its_listed_pairs(drawn, pixels, tmp_path):
    # Each person's two genuine pairs share no image, so the file shows them as two people.
    first = np.arange(0, 128, 2)
    pairs = np.concatenate([np.stack([first, first + 1], 1), np.stack([first, first - 7], 1) % 128])
    dataset, same = open_dataset(drawn), np.arange(128) < 64
    images = [dataset.encoded(image) for image in pairs.ravel()]
    (tmp_path / "toons.bin").write_bytes(pickle.dumps((images, same.tolist())))
    result = evaluate(tmp_path / "toons.bin", models=pixels().model, threshold=0.9)

    values = np.load(drawn / "E.npy")
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    is_match = np.vecdot(*values[pairs.T]) >= 0.9
    assert result.data.description == "a list of 128 pairs, with 128 images"
    (rates,) = result.rates.query("pair == 'all'").to_dict("records")
    assert (rates["n_genuine"], rates["n_impostor"]) == (64, 64)
    assert rates["false_matches"] == is_match[~same].sum()
    assert rates["false_non_matches"] == (~is_match[same]).sum() > 0


def test_the_report_names_no_path_and_no_person(editable, pixels, tmp_path):
    table = manifest_of(editable)
    shutil.copy(editable / table["path"][8], editable / table["path"][9])
    shutil.copy(editable / table["path"][12], editable / table["path"][20])
    model = pixels(trained_on=seen_in(open_dataset(editable).select([0]))).model
    where = [f"subject={name}" for name in table["subject"].unique()[:-1]] + ["group=A", "group=B"]
    flags = {"models": model, "embeddings": editable / "E.npy", "where": where}
    evaluate(editable, tmp_path / "out", **flags)

    page = (tmp_path / "out/report.html").read_text()
    assert page.count("Left out:") == 3
    assert "group=A, group=B" in page
    for private in ("toon0", ".jpg", str(tmp_path)):
        assert private not in page
    assert len(pd.read_csv(tmp_path / "out/left_out.csv")) == 4 + 1 + 2
    assert f"SHA-256 {hashlib.sha256((editable / 'E.npy').read_bytes()).hexdigest()}" in page
    assert page.count("SHA-256") == 1
