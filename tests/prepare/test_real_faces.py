"""Detection, alignment and landmarks, against LFW's crops and points, which dlib made."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hairjax.annotate.cached_landmarks import ensure_landmarks
from hairjax.annotate.faces import FaceFinder
from hairjax.data import open_dataset
from hairjax.workflows.prepare import Options, prepare

pytestmark = pytest.mark.usefixtures("helpers", "model")


@pytest.fixture(scope="module")
def lfw(shared):
    return open_dataset(shared / "data/lfw")


def shows_the_same_face(crops, references):
    """Whether each pair was cut from the same pixels, with noses under 25 pixels apart."""
    sift, matcher = cv2.SIFT_create(contrastThreshold=0.01), cv2.BFMatcher(crossCheck=True)

    def is_same(crop, reference):
        (ours, a), (theirs, b) = (sift.detectAndCompute(x, None) for x in (crop, reference))
        pairs = [(ours[m.queryIdx].pt, theirs[m.trainIdx].pt) for m in matcher.match(a, b)]
        transform, fits = cv2.estimateAffinePartial2D(*np.float32(pairs).swapaxes(0, 1).copy())
        return fits.sum() >= 20 and np.linalg.norm(transform @ (56, 72, 1) - (56, 72)) < 25

    return np.array([is_same(*pair) for pair in zip(crops, references, strict=True)])


def test_the_right_face_is_taken_from_lfw_photos(shared, lfw, tmp_path):
    dataset = prepare(shared / "data/lfw/raw", tmp_path / "out").dataset
    rows = pd.Index(lfw.manifest["path"]).get_indexer("images/" + dataset.manifest["source_path"])
    crops, references = dataset.images(range(len(dataset))), lfw.images(rows)
    assert shows_the_same_face(crops, references).sum() >= 0.99 * 400
    assert not shows_the_same_face(crops[:50], references[-50:]).any()
    assert (dataset.manifest["faces"].astype(int) > 1).sum() > 50


def test_every_kind_of_photo_gives_its_face(shared, lfw, tmp_path):
    name = "Adrien_Brody/" + min((shared / "data/lfw/raw/Adrien_Brody").iterdir()).name
    photo, folder = Image.open(shared / "data/lfw/raw" / name), tmp_path / "photos/someone"
    crop = lfw.images(lfw.manifest["path"] == f"images/{name}")
    folder.mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.convert("L").save(folder / "grey.pgm")
    photo.convert("RGBA").save(folder / "alpha.png")
    photo.rotate(90).save(folder / "exif.JPG", exif=exif)
    photo.rotate(180).save(folder / "upside_down.jpg")
    photo.resize((80, 80)).save(folder / "tiny.png")
    photo.resize((4500, 4500)).save(folder / "huge.jpg")
    photo.crop((-900, -200, 1100, 1000)).save(folder / "far.jpg")
    Image.fromarray(crop[0, 15:, 10:102]).save(folder / "tight.png")
    Image.new("RGB", (300, 1), "grey").save(folder / "blank.png")
    dataset, _, skipped = prepare(folder.parent, tmp_path / "out")
    assert list(skipped["reason"]) == ["no face was found in someone/blank.png"]
    assert shows_the_same_face(dataset.images(range(8)), crop.repeat(8, 0)).all()


def test_landmarks_lie_near_dlibs(lfw, tmp_path):
    some = lfw.where("split=test").select(range(0, 3600, 36))
    dataset = prepare(some, tmp_path / "out", Options(True, relabel=["landmarks"])).dataset
    errors = np.linalg.norm(dataset.landmarks(range(100)) - some.landmarks(range(100)), axis=-1)
    typical = np.median(errors, axis=0)
    assert 0 < typical[:17].max() < 6
    assert typical[17:].max() < 3.5


def test_an_aligned_image_with_no_face_gets_no_labels(tmp_path):
    (tmp_path / "faces/bob").mkdir(parents=True)
    Image.new("RGB", (112, 112), "white").save(tmp_path / "faces/bob/0.png")
    prepared = prepare(tmp_path / "faces", tmp_path / "out", Options(aligned=True))
    assert list(prepared.dataset.manifest.loc[0, ["sex", "hair"]]) == ["", ""]
    assert np.isnan(prepared.dataset.hair_area).all()
    assert "1 image(s) show no clear face" in prepared.summary()


def test_a_packed_set_is_prepared_in_place(shared, tmp_path):
    source = open_dataset(shared / "data/formats/recordio_insightface")
    dataset = prepare(source, tmp_path / "out", Options(aligned=True)).dataset
    np.testing.assert_array_equal(dataset.images(range(24)), source.images(range(24)))
    assert dataset.has_landmarks.all()


def test_missing_landmarks_are_computed_once_for_each_list_of_images(shared, lfw, monkeypatch):
    source = open_dataset(shared / "data/formats/recordio_insightface")
    points = ensure_landmarks(source).landmarks(range(24))
    assert np.abs(points[:, 30] - (56, 72)).mean() < 4
    backwards = ensure_landmarks(source.select(range(23, -1, -1)))
    np.testing.assert_array_equal(backwards.landmarks(range(24)), points[::-1])

    monkeypatch.delattr(FaceFinder, "__call__")
    relabelled = source.with_columns(sex=["M"] * 24)
    np.testing.assert_array_equal(ensure_landmarks(relabelled).landmarks(range(24)), points)
    assert ensure_landmarks(lfw) is lfw
