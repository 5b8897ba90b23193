"""The whole workflow on made-up images, whose landmarks are given."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hairjax import cli
from hairjax.annotate import parts
from hairjax.data import copies, open_dataset
from hairjax.errors import HairjaxError
from hairjax.files import exclusive
from hairjax.workflows.prepare import Options, prepare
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
ALIGNED = Options(aligned=True)


@pytest.fixture
def source(tmp_path):
    people = {"ann": [WOMAN, CS_MAN, WOMAN], "bob": [CS_MAN, FH_MAN, MUSTACHE_MAN, WOMAN]}
    return write_faces(tmp_path / "faces", people)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def with_manifest(source, **columns):
    open_dataset(source).manifest.assign(**columns).to_csv(source / "manifest.csv", index=False)


@pytest.mark.parametrize("aligned", [True, False])
def test_labels_follow_the_rule_and_the_subjects_majority(source, out, aligned):
    before = contents(source)
    dataset, counts, skipped = prepare(source, out, Options(aligned=aligned))
    assert list(dataset.manifest["sex"]) == [*"FFFMMMM"]
    assert list(dataset.manifest["hair"]) == ["", "", "", "CS", "FH", "", "CS"]
    assert list(dataset.hair_area) == [0, 0, 0, 0, 0.25, 0.25, 0]
    np.testing.assert_array_equal(dataset.images(range(7)), open_dataset(source).images(range(7)))
    np.testing.assert_allclose(dataset.landmarks([6])[0], face_points(), atol=1e-3)
    assert list(counts.iloc[0]) == ["all", *"27432110"]
    assert skipped.empty
    assert len(dataset.notes) == 2
    sheets = {path.stem for path in (out / "sheets").iterdir()}
    assert sheets == {"CS", "FH", "neither", "women", "masks", "landmarks"}
    assert (out / "images").exists() != aligned
    assert contents(source) == before


def test_the_manifests_labels_win_unless_relabelled(source, out):
    hair = ["", "", "", "FH", "CS", "", ""]
    with_manifest(source, hair=hair, sex=["M", *[""] * 6], group=[*"AAABBBB"], age="07")
    dataset, counts, _ = prepare(source, out, ALIGNED)
    assert list(dataset.manifest["hair"]) == hair
    assert set(dataset.manifest["sex"]) == {"M"}
    assert set(dataset.manifest["age"]) == {"07"}
    assert dataset.hair_area[4] == 0
    assert list(zip(counts["group"], counts["images"], strict=True)) == [("A", "3"), ("B", "4")]

    again = prepare(source, out.with_name("again"), Options(True, relabel=["hair", "sex"]))
    assert list(again.dataset.manifest["hair"]) == ["", "", "", "CS", "FH", "", "CS"]


def test_predictions_win_for_the_images_that_they_list(source, out, tmp_path):
    def line(name, logit):
        return f"/elsewhere/{name}\t{[logit if index in (0, 9) else -9 for index in range(22)]}\n"

    # A logit of 0.8 is a probability under 0.7.
    (tmp_path / "fh.txt").write_text(line("bob/0.png", 0.8) + line("bob/1.png", 0.9))
    options = Options(True, hair_predictions=tmp_path / "fh.txt", hair_scale="logits")
    assert list(prepare(source, out, options).dataset.manifest["hair"][3:]) == [
        "FH",
        "CS",
        "",
        "CS",
    ]
    with pytest.raises(HairjaxError, match="--hair-scale"):
        Options(hair_predictions=tmp_path / "fh.txt")


def test_given_points_and_masks_move_with_the_photo(tmp_path, out):
    to_photo = cv2.getRotationMatrix2D((0, 0), 20, 3) + np.array([[0, 0, 50], [0, 0, 200]])
    beard = np.zeros((112, 112), np.uint8)
    beard[70:100, 30:60] = 255
    photo = cv2.warpAffine(beard, to_photo, (600, 560))
    for folder in ("photos", "masks", "points"):
        (tmp_path / folder / "bob").mkdir(parents=True)
    Image.fromarray(photo).save(tmp_path / "photos/bob/0.JPG")
    Image.fromarray(photo).resize((256, 256)).save(tmp_path / "masks/bob/0.png")
    write_pts(tmp_path / "points/bob/0.pts", face_points() @ to_photo[:, :2].T + to_photo[:, 2])
    options = Options(masks=tmp_path / "masks", landmarks=tmp_path / "points")
    dataset = prepare(tmp_path / "photos", out, options).dataset
    np.testing.assert_allclose(dataset.landmarks([0])[0], face_points(), atol=1e-3)
    assert (dataset.masks([0])[0] != (beard > 0)).sum() < 10
    assert ((dataset.images([0])[0, ..., 0] > 127) != (beard > 0)).sum() < 10


@pytest.mark.parametrize("aligned", [True, False])
def test_bad_files_are_listed_and_do_not_stop_it(source, out, aligned):
    (source / "ann/1.png").write_bytes((source / "ann/1.png").read_bytes()[:300])
    shutil.copy(source / "bob/0.png", source / "bob/2.png")
    (source / "bob/3.pts").write_text("{ 1 2 }")
    for name in ("notes.txt", ".DS_Store", "Thumbs.db"):
        (source / "bob" / name).touch()
    dataset, counts, skipped = prepare(source, out, Options(aligned=aligned))
    assert list(dataset.manifest["hair"]) == ["", "", "CS", "FH"]
    assert list(dataset.hair_area) == [0, 0, 0, 0.25]
    assert list(skipped["path"]) == ["ann/1.png", "bob/2.png", "bob/3.png", "bob/notes.txt"]
    for reason, words in zip(
        skipped["reason"], ["damaged", "copy of bob/0.png", "3.pts", "not an image"], strict=True
    ):
        assert words in reason
    assert list(counts["skipped"]) == ["3"]


def test_crops_stay_in_the_folder_and_apart_whatever_the_names(source, out):
    subjects = ["../..", "../..", "../..", "Zoë", "zoë", "a/b", "a:b"]
    paths = [
        "ann/0.png",
        "ann/1.png",
        "bob/0.png",
        "ann/2.png",
        "bob/2.png",
        "bob/1.png",
        "bob/3.png",
    ]
    pd.DataFrame({"path": paths, "subject": subjects}).to_csv(source / "manifest.csv", index=False)
    dataset = prepare(source, out).dataset
    assert list(dataset.manifest["subject"]) == subjects
    assert dataset.manifest["path"].str.lower().is_unique
    assert len(list(out.glob("images/*/*.png"))) == 7
    np.testing.assert_array_equal(dataset.images(range(7)), open_dataset(source).images(range(7)))


def test_nothing_of_the_users_is_overwritten(source, out, tmp_path):
    (tmp_path / "link").symlink_to(source)
    for inside in (source, source / "out", tmp_path / "link/out"):
        with pytest.raises(HairjaxError, match="in the source"):
            prepare(source, inside)
    with pytest.raises(HairjaxError, match="is not from this command"):
        prepare(source, tmp_path)
    with exclusive(out), pytest.raises(HairjaxError, match="in use"):
        prepare(source, out)

    prepare(source, out)
    edited = (out / "manifest.csv").read_text().replace(",FH,", ",CS,")
    (out / "manifest.csv").write_text(edited)
    assert "FH" not in set(prepare(source, out).dataset.manifest["hair"])
    shutil.copy(source / "ann/0.png", source / "bob/0.png")
    with pytest.raises(HairjaxError, match="other images"):
        prepare(source, out)
    assert (out / "manifest.csv").read_text() == edited


def test_the_command_says_when_photos_are_not_aligned(source, out, capsys):
    for path in source.glob("*/*.png"):
        Image.open(path).resize((150, 150)).save(path)
    with pytest.raises(SystemExit, match="2"):
        cli.main(["prepare", str(source), "--out", str(out), "--aligned"])
    assert "without --aligned" in capsys.readouterr().err
    cli.main(["prepare", str(source), "--out", str(out)])
    assert "Wrote 7 faces" in capsys.readouterr().out


@pytest.mark.parametrize("failing_write", range(1, 16))
def test_a_full_disk_at_any_point_is_reported_and_resumed(
    source, out, monkeypatch, model, failing_write
):
    monkeypatch.setattr(parts, "PART_SIZE", 3)
    prepare(source, out.with_name("whole"))
    writes, model.seen = iter(range(1, 100)), 0

    def fsync(_):
        if next(writes) == failing_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(HairjaxError, match="No space left"):
        prepare(source, out)
    prepare(source, out)
    assert contents(out) == contents(out.with_name("whole"))
    assert model.seen <= 7 + 3


STOPPED_RUN = """
import os, sys
from hairjax.annotate import parts
from hairjax import prepare
from hairjax.annotate import inputs
from tests.prepare.fakes import ColourModel

class Stopping(ColourModel):
    def predict(self, images, every_mask):
        if self.seen == 3:
            os.kill(os.getpid(), int(sys.argv[3]))
        return super().predict(images, every_mask)

parts.PART_SIZE, inputs.load_hair_model = 3, lambda _: Stopping()
prepare(*sys.argv[1:3])
"""


@pytest.mark.parametrize(("number", "left"), [(signal.SIGKILL, 4), (signal.SIGTERM, 0)])
def test_a_stopped_run_resumes_where_it_saved(source, out, model, number, left):
    command = [sys.executable, "-c", STOPPED_RUN, source, out, str(int(number))]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -number
    with pytest.raises(HairjaxError):
        open_dataset(out)
    with pytest.raises(HairjaxError, match="other images, labels or options"):
        prepare(source, out, ALIGNED)
    prepare(source, out)
    assert model.seen == left
    prepare(source, out.with_name("whole"))
    assert contents(out) == contents(out.with_name("whole"))


def test_an_audit_of_a_prepared_folder_decodes_nothing_to_find_copies(source, out, monkeypatch):
    prepare(source, out, ALIGNED)
    (out / copies.SIGNATURES).unlink()
    expected = copies.signatures(open_dataset(out))
    dataset = prepare(source, out, ALIGNED).dataset
    monkeypatch.delattr(copies, "decode_grey")
    assert np.array_equal(copies.signatures(dataset), expected)
