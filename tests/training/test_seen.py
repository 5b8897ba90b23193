"""Whom a run was trained on, who may be a donor, and what a run leaves as it finds it."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.data import write_synthetic
from hairjax.runs.folder import read_record
from hairjax.runs.seen import Seen, read_seen, seen_in


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("others") / "faces", 24, 3, seed=1)


def renamed(folder, names, path=None):
    """The dataset with its subjects, in order, named by `names(place)`."""
    dataset = hairjax.open_dataset(folder)
    places = pd.factorize(dataset.manifest["subject"])[0]
    dataset = dataset.with_columns(subject=[names(place) for place in places])
    if path:
        dataset.save_manifest(path)
    return path or dataset


@pytest.mark.parametrize("style", ["{}", "{:04d}", "id{}", "person_{}"])
def test_a_bare_number_is_one_person_only_among_the_same_files(faces, others, style):
    own, other = (renamed(folder, style.format) for folder in (faces, others))
    seen = seen_in(own.select(np.arange(0, 30, 3)))  # One image each of ten people.
    assert not len(seen.subjects_in(other)) and not len(seen.same_numbers(other))
    assert set(seen.subjects_in(own, own.select(np.arange(1, 72, 3)))) == {
        style.format(place) for place in range(10)
    }


def test_a_real_name_is_known_however_it_is_spelt(faces, others):
    seen = seen_in(renamed(faces, "Ada_Byron_{}".format).select(np.arange(6)))
    found = seen.subjects_in(renamed(others, "ada byron {}".format))
    assert list(found) == ["ada byron 0", "ada byron 1"]


def test_one_picture_saved_again_gives_its_person_away(unbroken, faces, others, tmp_path):
    copy = hairjax.open_dataset(shutil.copytree(others, tmp_path / "copy"))
    picture = hairjax.open_dataset(faces).where("split=train").images([0])[0, ..., ::-1]
    cv2.imwrite(copy.root / copy.manifest["path"][5], picture, [cv2.IMWRITE_JPEG_QUALITY, 60])
    assert list(read_seen(unbroken).subjects_in(copy)) == [copy.manifest["subject"][5]]


def test_a_fine_tuned_run_is_audited_without_the_people_of_its_start(
    train, unbroken, faces, others, tmp_path
):
    start = shutil.copytree(unbroken, tmp_path / "start")
    run = train(tmp_path / "run", "--data.path", others, "--model.init", start)
    shutil.rmtree(start)
    audit = hairjax.evaluate(faces, models=[run], dprime_only=True)
    unseen = hairjax.open_dataset(faces).where("split=test").manifest["subject"]
    assert set(audit.inputs.scored.manifest["subject"]) == set(unseen)


def test_a_test_set_of_training_people_is_refused_before_training(refusal, faces, tmp_path):
    flags = "--eval.path", faces, "--eval.split", "train", "--augment.probability", 0
    assert "--eval.insist trained" in refusal(tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_numbers_shared_with_a_test_set_cost_no_donor(train, faces, others, tmp_path):
    data, test = (renamed(f, str, tmp_path / f"{n}.csv") for n, f in enumerate((faces, others)))
    flags = "--data.path", data, "--run.stop_after", 1
    alone = train(tmp_path / "alone", *flags)
    tested = train(tmp_path / "tested", *flags, "--eval.path", test, "--eval.split", "None")
    assert read_record(alone).inputs == read_record(tested).inputs


def test_test_subjects_are_no_donors_and_a_pool_outlives_its_test_set(
    train, faces, others, tmp_path
):
    donors = hairjax.open_dataset(others).with_columns(split=[""] * 72)
    donors.save_manifest(tmp_path / "donors.csv")
    flags = "--augment.donor_path", tmp_path / "donors.csv", "--augment.donor_count", 12
    flags += ("--run.stop_after",)
    tested = "--eval.path", others, "--eval.insist", "alignment"
    first, later = (
        train(tmp_path / "first", *flags, 1, *tested),
        train(tmp_path / "later", *flags, 1),
    )
    test_set = hairjax.open_dataset(others).where("split=test")
    assert not len(read_seen(first).subjects_in(test_set))
    assert len(read_seen(later).subjects_in(test_set))
    for run, more in ((first, ()), (later, tested)):
        assert len(pd.read_csv(train(run, *flags, 2, *more) / "metrics.csv")) == 2


def test_a_run_resumes_after_a_column_is_added_but_not_after_its_labels_change(
    train, refusal, unbroken, faces, tmp_path
):
    moved = shutil.copytree(faces, tmp_path / "moved")
    table = pd.read_csv(moved / "manifest.csv").assign(age=30, hair="CS")
    table.to_csv(moved / "manifest.csv", index=False)
    train(unbroken, "--data.path", moved)
    table.assign(sex="M").to_csv(moved / "manifest.csv", index=False)
    assert "a different dataset" in refusal(unbroken, "--data.path", moved)


@pytest.mark.parametrize("name", ["subjects.parquet", "seen_names.npy", "seen_pictures.npy"])
def test_a_cut_file_is_named_and_training_writes_it_again(train, unbroken, tmp_path, name):
    path = shutil.copytree(unbroken, tmp_path / "run") / name
    path.write_bytes((whole := path.read_bytes())[:150])
    with pytest.raises(hairjax.HairjaxError, match=f"{name} is damaged: run the training"):
        hairjax.load_model(path.parent)
    train(path.parent)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("name", ["subjects.parquet", "report.html", "seen_names.npy"])
def test_a_users_file_in_the_workdir_is_kept(refusal, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"{name} is not from this command" in refusal(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_another_audit_in_the_runs_folder_is_kept(train, refusal, unbroken, faces, tmp_path):
    run, flags = shutil.copytree(unbroken, tmp_path / "run"), ["--eval.path", faces]
    flags += ["--eval.where", "sex=M", "--eval.dprime_only", True]
    where, out = ["split=test", "sex=M"], run / "evaluation"

    def audit_by_hand():
        hairjax.evaluate(faces, out, models={"mine": run}, where=where, dprime_only=True)
        return (out / "dprime.csv").read_bytes()

    mine = audit_by_hand()
    train(run, *flags)
    assert [path.read_bytes() for path in run.glob("evaluation-*/dprime.csv")] == [mine]
    assert (
        "where split=test, sex=M"
        in json.loads((out / "audit.json").read_text())["data"]["description"]
    )
    assert audit_by_hand() == mine
    assert "results of another command" in refusal(run, *flags)
    assert (out / "dprime.csv").read_bytes() == mine


def test_crops_that_are_not_aligned_are_refused(train, refusal, faces, tmp_path):
    moved = shutil.copytree(faces, tmp_path / "moved")
    for path in moved.glob("images/*/*"):
        cv2.imwrite(path, np.roll(cv2.imread(path), (14, 14), (0, 1)))
    for flag in ("--data.path", "--augment.donor_path"):
        assert "--run.assume_aligned True" in refusal(
            tmp_path / "run", flag, moved, "--run.assume_aligned", False
        )
    assert not (tmp_path / "run").exists()
    train(tmp_path / "run", flag, moved, "--run.assume_aligned", True, "--run.stop_after", 1)


def test_a_stored_run_still_knows_its_people_by_name_and_by_picture():
    tests = Path(__file__).parents[1]
    seen, faces = read_seen(tests / "training/stored/format-3"), tests / "released/0.1.0/faces"
    by_name = Seen(seen.names).subjects_in(dataset := hairjax.open_dataset(faces))
    assert set(by_name) == set(dataset.where("split=train").manifest["subject"])
    assert len(seen.subjects_in(renamed(faces, "someone {}".format))) == len(by_name)
