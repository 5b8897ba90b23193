import numpy as np
import pytest

from hairjax.data import open_dataset, write_synthetic
from hairjax.data.synthetic import writing
from hairjax.data.synthetic.drawing import draw_portrait
from hairjax.data.synthetic.people import invent_person
from tests.data.helpers import put, refused

TEMPLATE = [(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)]


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return open_dataset(write_synthetic(tmp_path_factory.mktemp("faces"), 24, 7))


def test_every_split_and_group_has_men_of_each_style_and_women(faces):
    manifest = faces.manifest
    assert faces.is_synthetic
    assert (manifest.groupby("subject")["split"].nunique() == 1).all()
    assert (manifest["split"] == "test").mean() == 1 / 3
    for _, cell in manifest.groupby(["split", "group"]):
        assert set(cell["sex"] + cell["hair"]) == {"MCS", "MFH", "M", "F"}
    assert len(set(faces.content_hashes)) == len(faces)


def test_landmarks_lie_on_the_template(faces):
    points = faces.landmarks(range(len(faces))).mean(axis=0)
    five = [points[36:42].mean(0), points[42:48].mean(0), *points[[30, 48, 54]]]
    np.testing.assert_allclose(five, TEMPLATE, atol=0.6)


def test_masks_agree_with_labels_and_spare_the_lips(faces):
    assert not faces.where("hair=CS").hair_area.any()
    assert not faces.where("sex=F").hair_area.any()
    bearded = faces.where("hair=FH")
    assert (bearded.hair_area > 0.15).mean() > 0.7
    everyone = np.arange(len(bearded))
    x, y = bearded.landmarks(everyone)[:, [62, 66]].mean(axis=1).round().astype(int).T
    assert not bearded.masks(everyone)[everyone, y, x].any()


def test_the_mask_is_where_a_beard_changes_the_picture(monkeypatch):
    monkeypatch.setattr("hairjax.data.synthetic.drawing._photographed", lambda _, image: image)
    person = invent_person(np.random.default_rng(1), "A", True)
    shaven, bearded = (
        draw_portrait(np.random.default_rng(0), person, style) for style in ("shaven", "beard")
    )
    lower = np.s_[60:]  # The gaze, drawn after the beard, differs too.
    changed = np.abs(shaven.image.astype(int) - bearded.image).sum(axis=-1)[lower] > 40
    assert (changed & bearded.mask[lower]).sum() / (changed | bearded.mask[lower]).sum() > 0.88


def test_the_seed_decides_the_faces(tmp_path):
    first, again, other = (
        open_dataset(write_synthetic(tmp_path / name, 2, 1, seed))
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first.fingerprint() == again.fingerprint()
    assert not set(first.content_hashes) & set(other.content_hashes)


def test_another_dataset_is_never_overwritten(tmp_path):
    put(tmp_path / "manifest.csv", "mine")
    with refused("holds other files"):
        write_synthetic(tmp_path, 1, 1)
    assert (tmp_path / "manifest.csv").read_text() == "mine"


def test_the_default_set_is_drawn_once(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setenv("HAIRJAX_CACHE", str(tmp_path))
    cast = lambda: drawn.append(True) or writing.plain_cast(2, 1, 0)  # noqa: E731
    monkeypatch.setitem(writing.BUILT_IN, "synthetic", ("tiny", cast))
    assert len(open_dataset("synthetic")) == len(open_dataset("synthetic")) == 2
    assert len(drawn) == 1
    assert (tmp_path / "tiny/manifest.csv").exists()
