"""Labels that a person has set, and folders that outlive a move or an upgrade."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hairjax import cli
from hairjax.annotate import cached_landmarks
from hairjax.data import open_dataset
from hairjax.data.copies import find_copies
from hairjax.workflows.prepare import prepare
from tests.data.helpers import put, refused
from tests.prepare.fakes import (
    CS_MAN,
    FH_MAN,
    MUSTACHE_MAN,
    WOMAN,
    face_points,
    write_faces,
    write_pts,
)

pytestmark = pytest.mark.usefixtures("model")
FAINT_BEARD = (204, 204, 250)  # Both probabilities are 0.8.
CORRECTED = ["", "FH", "CS", "", "CS"]


@pytest.fixture
def source(tmp_path):
    people = {"ann": [WOMAN], "bob": [CS_MAN, FH_MAN, MUSTACHE_MAN, FAINT_BEARD]}
    return write_faces(tmp_path / "project/faces", people)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "project/out"


@pytest.fixture
def corrections(tmp_path):
    rows = "bob/0.png,FH\nbob/1.png,clean-shaven\nbob/2.png,neither\n"
    return put(tmp_path / "corrections.csv", f"path,hair\n{rows}")


def edit(folder, change):
    table = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False)
    change(table).to_csv(folder / "manifest.csv", index=False)


def assert_corrected(dataset, note):
    assert list(dataset.manifest["hair"]) == CORRECTED
    assert list(dataset.hair_area) == [0, 0.25, 0, 0.25, 0]
    assert [text for text in dataset.notes if "review" in text] == [note]


@pytest.mark.parametrize("aligned", [True, False])
def test_corrections_change_labels_masks_and_counts_and_outlive_relabelling(
    source, out, corrections, aligned, capsys
):
    note = "2 hair labels were corrected on review of the dataset, and 1 confirmed."
    prepare(source, out, aligned=aligned)
    cli.main(["prepare", str(out), "--corrections", str(corrections)])
    assert_corrected(open_dataset(out), note)
    again = prepare(source, out, aligned=aligned, corrections=corrections)
    assert_corrected(again.dataset, note)
    assert again.counts[["cs", "fh", "neither"]].values.tolist() == [["2", "1", "1"]]

    for number, labels in enumerate([["hair"], ["hair", "masks", "sex"], []]):
        relabelled = prepare(out, out.with_name(f"{number}"), aligned=True, relabel=labels)
        assert_corrected(relabelled.dataset, note)
    assert_corrected(prepare(source, out.with_name("new"), corrections=corrections).dataset, note)


@pytest.mark.parametrize("is_first_release", [False, True])
def test_labels_edited_in_the_manifest_outlive_relabelling(source, out, is_first_release):
    prepare(source, out, aligned=True)
    dropped = ["hair_prepared", "hair_reviewed"] * is_first_release
    edit(out, lambda table: table.drop(columns=dropped).assign(hair=CORRECTED))
    dataset = prepare(out, out.with_name("again"), aligned=True, relabel=["hair"]).dataset
    assert_corrected(dataset, "2 hair labels were corrected on review of the dataset.")


def test_a_first_release_folder_shows_no_corrections_where_there_were_none(tmp_path, out):
    source = write_faces(tmp_path / "many", {"ann": [WOMAN], "bob": [CS_MAN, *[FAINT_BEARD] * 6]})
    prepare(source, out, aligned=True, hair_threshold=0.9)
    edit(out, lambda table: table.drop(columns=["hair_prepared", "hair_reviewed"]).assign(sex="M"))
    dataset = prepare(out, out.with_name("again"), aligned=True, relabel=["hair"]).dataset
    assert list(dataset.manifest["hair"]) == ["CS"] * 8
    assert not dataset.hair_area.any()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("bob/0.png,bob,FH\ncy/9.png,cy,FH", "1 image.* lacks.*'cy/9.png'"),
        ("bob/0.png,cy,FH", "another subject"),
        ("bob/0.png,bob,FH\nbob/0.png,bob,CS", "two labels"),
        ("bob/0.png,bob,goatee", "unknown hair label"),
        ("", "no corrections"),
    ],
)
def test_corrections_that_do_not_fit_change_nothing(source, out, tmp_path, rows, message):
    prepare(source, out)
    before = [(out / name).read_bytes() for name in ("manifest.csv", "masks.npy")]
    with refused(message):
        prepare(out, out, corrections=put(tmp_path / "a.csv", f"path,subject,hair\n{rows}\n"))
    assert [(out / name).read_bytes() for name in ("manifest.csv", "masks.npy")] == before


@pytest.mark.parametrize(("threshold", "last"), [(0.5, "CS"), (0.9, "FH")])
def test_masks_follow_the_label_at_any_threshold(source, out, threshold, last):
    prepare(source, first := out.with_name("first"), aligned=True)
    for origin, name in ((source, "direct"), (first, "relabelled")):
        flags = {"aligned": True, "relabel": ["hair"], "hair_threshold": threshold}
        dataset = prepare(origin, out.with_name(name), **flags).dataset
        assert list(dataset.manifest["hair"]) == ["", "CS", "FH", "", last]
        assert list(dataset.hair_area > 0) == [False, False, True, True, last == "FH"]


def test_an_aligned_dataset_moves_with_its_images(source, out, tmp_path):
    before = prepare(source, out, aligned=True).dataset.fingerprint()
    (tmp_path / "disk").mkdir()
    moved = out.parent.rename(tmp_path / "disk/renamed") / "out"
    assert pickle.loads(pickle.dumps(open_dataset(moved))).fingerprint() == before


def test_a_folder_that_the_first_release_finished_is_prepared_already(tmp_path, model):
    stored = Path(__file__).parent / "format-1"
    folder = shutil.copytree(stored, tmp_path / "copy")
    dataset = prepare(folder / "photos", folder / "prepared").dataset
    assert model.seen == 0
    assert list(dataset.manifest["group"]) == ["A", "A", "", ""]
    assert (folder / "prepared/review.html").exists()
    for path in stored.rglob("*.*"):
        assert (folder / path.relative_to(stored)).read_bytes() == path.read_bytes()


def test_skipped_files_keep_their_names_and_groups(source, out):
    put(source / "bob/a|b|c.jpg", "junk")
    shutil.copy(source / "bob/0.png", source / "bob/copy.png")
    for name in ("a|b|c", "copy"):
        shutil.copy(source / "bob/0.pts", source / f"bob/{name}.pts")
    table = open_dataset(source).manifest
    table.assign(group=table["subject"].str.upper()).to_csv(source / "manifest.csv", index=False)
    dataset, _, skipped = prepare(source, out, aligned=True)
    assert list(skipped["path"]) == ["bob/a|b|c.jpg", "bob/copy.png"]
    assert dataset.skipped()[["path", "group"]].values.tolist() == [["bob/a|b|c.jpg", "BOB"]]
    assert dataset.where("group=ANN").skipped().empty
    assert dataset.where("hair=CS").skipped() is None


def test_crops_of_a_photo_saved_twice_are_copies_though_aligned_differently(source, out):
    Image.open(source / "bob/0.png").save(source / "bob/again.jpg", quality=95)
    write_pts(source / "bob/again.pts", face_points() + 2)
    dataset = prepare(source, out).dataset
    assert find_copies(dataset).original.tolist() == [0, 1, 2, 3, 4, 1]
    assert not find_copies(dataset.with_columns(same_photo=[""] * 6)).is_repeat.any()


def test_a_verification_set_keeps_its_pairs(source, out, tmp_path, monkeypatch):
    files = [path.read_bytes() for path in sorted(source.glob("*/*.png"))]
    listed = [files[n] for n in (0, 1, 1, 2, 3, 4)] + [files[0], b"junk"]
    packed = put(tmp_path / "set.bin", pickle.dumps((listed, [False, True, True, False])))
    monkeypatch.setattr("hairjax.annotate.given.Given.has_all_landmarks", True)
    monkeypatch.setattr("hairjax.annotate.given.Given.landmarks", lambda *_: face_points())
    assert "1 listed pair(s) are left out" in prepare(packed, out, aligned=True).dataset.notes[-1]
    edit(out, lambda table: table[:0:-1])
    pairs = open_dataset(out).pairs
    assert np.c_[pairs.first, pairs.second, pairs.same].tolist() == [[3, 2, 1], [1, 0, 1]]


def test_cached_landmarks_follow_an_image_replaced_by_one_of_its_size(tmp_path, monkeypatch):
    def compute(dataset, path):
        reds = [dataset.encoded(position)[-1] for position in range(len(dataset))]
        np.save(path, np.float32(reds)[:, None, None] * np.ones((68, 2), np.float32))

    monkeypatch.setattr(cached_landmarks, "_compute", compute)
    Image.new("RGB", (4, 4)).save(image := put(tmp_path / "0.bmp", ""))
    for number in range(1, 4200):
        (tmp_path / f"{number}.bmp").hardlink_to(image)
    rows = "".join(f"{number}.bmp,{number}\n" for number in range(4200))
    put(tmp_path / "manifest.csv", f"path,subject\n{rows}")
    cached_landmarks.ensure_landmarks(open_dataset(tmp_path))
    (tmp_path / "40.bmp").unlink()  # An even sample of 4,096 passes over it.
    Image.new("RGB", (4, 4), (9, 9, 9)).save(tmp_path / "40.bmp")
    assert cached_landmarks.ensure_landmarks(open_dataset(tmp_path)).landmarks([40]).max() == 9
