import dataclasses
import lzma
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import hairjax
from hair_training.labels import read_labels
from hairjax.annotate.hair import load_hair_model
from hairjax.annotate.hair.model import BUILT_IN, save_hair_model
from hairjax.data.hair_rule import hair_labels, shows_hair
from hairjax.errors import HairjaxError

TEST_LABELS = BUILT_IN.parents[3] / "hair_training/lfw_labels/test.csv"


@pytest.fixture(scope="module")
def model():
    return load_hair_model()


@pytest.fixture(scope="module")
def cartoons(tmp_path_factory):
    folder = hairjax.data.write_synthetic(tmp_path_factory.mktemp("faces"), 6, 4)
    return hairjax.open_dataset(folder).images(range(19))


def test_the_weights_fit_in_the_package():
    assert BUILT_IN.stat().st_size < 5_000_000


def test_a_face_gets_the_same_answer_in_any_batch(model, cartoons):
    together, reverse = model.predict(cartoons), model.predict(cartoons[::-1])
    alone = model.predict(cartoons[17:18])
    assert np.ptp(together.no_beard) > 0.1
    for field, reversed_field, single in zip(together, reverse, alone, strict=True):
        np.testing.assert_allclose(field, reversed_field[::-1], atol=1e-5)
        np.testing.assert_allclose(field[17:18], single, atol=1e-5)


@pytest.mark.parametrize("count", [0, 2])
def test_blank_images_and_none_at_all_give_well_formed_results(model, count):
    *probabilities, mask = model.predict(np.zeros((count, 112, 112, 3), np.uint8))
    assert mask.shape == (count, 112, 112) and mask.dtype == bool and not mask.any()
    for values in probabilities:
        assert values.shape == (count,) and values.dtype == np.float32
        assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 112, 112, 3), "float32"), ((112, 112, 3), "uint8"), ((1, 3, 112, 112), "uint8")],
)
def test_other_images_are_refused(model, shape, dtype):
    with pytest.raises(HairjaxError, match="aligned RGB faces as uint8"):
        model.predict(np.zeros(shape, dtype))


def test_saving_a_loaded_model_gives_the_same_file(model, tmp_path):
    save_hair_model(tmp_path / "copy.safetensors", model.variables)
    assert load_hair_model(tmp_path / "copy.safetensors").fingerprint == model.fingerprint


def test_format_1_gives_the_answers_of_the_release_that_wrote_it(tmp_path):
    # Its kernels repeat a short pattern, so that it packs small.
    packed = Path(__file__).with_name("format-1") / "weights.safetensors.xz"
    (tmp_path / "old.safetensors").write_bytes(lzma.decompress(packed.read_bytes()))
    squares = np.random.RandomState(0).randint(0, 256, (2, 14, 14, 3)).astype(np.uint8)
    found = load_hair_model(tmp_path / "old.safetensors").predict(squares.repeat(8, 1).repeat(8, 2))
    expected = [[0.26175, 0.25946], [0.38176, 0.38039], [0.54976, 0.54713], [0.60355, 0.60559]]
    np.testing.assert_allclose(found[:4], expected, atol=2e-5)
    np.testing.assert_allclose(found.mask.sum(axis=(1, 2)), [4287, 4059], atol=3)


def answering(model, logits):
    """The model with its attributes fixed, and every pixel's logit far below zero."""
    parameters = model.variables["params"]
    fixed = {
        "attributes": {
            "kernel": 0 * parameters["attributes"]["kernel"],
            "bias": np.float32(logits),
        },
        "mask": parameters["mask"] | {"bias": parameters["mask"]["bias"] - 40},
    }
    return dataclasses.replace(model, variables=model.variables | {"params": parameters | fixed})


@pytest.mark.parametrize("hair", [(5, 5, -5), (-5, -5, -5)])
def test_a_hidden_chin_is_neither_at_any_threshold_and_keeps_its_sex(model, cartoons, hair):
    found = answering(model, [*hair, 2, 1]).predict(cartoons[:2])
    assert found.cannot_tell.all() and not found.mask.any()
    np.testing.assert_allclose(found.male, 0.8808, atol=1e-4)
    for threshold in (0, 0.5, 0.7, 1):
        assert hair_labels(*found[:3], threshold).tolist() == ["", ""]
    assert hair_labels(*answering(model, [*hair, 2, -1]).predict(cartoons[:2])[:3]).all()


def test_a_face_that_may_be_labelled_fh_has_a_mask(model, cartoons):
    bearded, clean = answering(model, [-5, -5, -5, 0, -5]), answering(model, [2, 2, -5, 0, -5])
    assert bearded.predict(cartoons).mask.any(axis=(1, 2)).all()
    assert not clean.predict(cartoons).mask.any()
    found = clean.predict(cartoons, every_mask=True)
    assert set(hair_labels(*found[:3], 0.9)) == {"FH"} and found.mask.any(axis=(1, 2)).all()


def test_hair_shows_where_either_part_is_under_the_threshold():
    no_beard, no_mustache = [0.7, 0.69, 0.9, np.nan, 0.8], [0.7, 0.9, 0.1, 0.1, 0.95]
    assert shows_hair(no_beard, no_mustache).tolist() == [False, True, True, False, False]
    assert shows_hair(no_beard, no_mustache, 0.9).tolist() == [True, True, True, False, True]


def rewritten(changes, version="2"):
    tensors = safetensors.numpy.load_file(BUILT_IN) | changes
    return safetensors.numpy.save(tensors, version and {"hairjax_hair_format": version})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "damaged"),
        (lambda: BUILT_IN.read_bytes()[:-10], "damaged"),
        (lambda: rewritten({}, version=None), "not a facial-hair model"),
        (lambda: rewritten({"params/attributes/bias": np.zeros(6, "f4")}), "damaged"),
        (lambda: rewritten({"params/attributes/bias": np.full(5, np.nan, "f4")}), "damaged"),
        (lambda: rewritten({}, version="3"), "upgrade hairjax"),
        (None, "not a file"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    path = tmp_path / "mine.safetensors"
    if content:
        path.write_bytes(content())
    with pytest.raises(HairjaxError, match=rf"mine\.safetensors.*{message}"):
        load_hair_model(path)


@pytest.fixture(scope="module")
def men(shared):
    """The clear cases among LFW's test men, with the class that each style belongs to."""
    dataset = hairjax.open_dataset(shared / "data/lfw").where(["split=test"])
    classes = {"clean": "CS", "mustache": "", "goatee": "FH", "full": "FH"}
    styles = read_labels(TEST_LABELS, dataset.manifest)["style"]
    rows = np.flatnonzero(styles.isin(classes))
    return dataset.images(rows), dataset.landmarks(rows), styles[rows].map(classes).to_numpy()


@pytest.fixture(scope="module")
def found(model, men):
    return model.predict(men[0])


def sharp_and_grey(images):
    grey = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
    sharp = [cv2.addWeighted(g, 2, cv2.GaussianBlur(g, (0, 0), 1), -1, 0) for g in grey]
    return np.repeat(np.stack(sharp)[..., None], 3, axis=-1)


@pytest.mark.parametrize("change", [None, sharp_and_grey])
def test_precision_and_recall_on_people_it_never_saw(model, men, found, change):
    images, _, truth = men
    prediction = model.predict(change(images)) if change else found
    counts = pd.crosstab(truth, hair_labels(*prediction[:3]))
    for name, precision, recall in [("CS", 0.97, 0.8), ("FH", 0.9, 0.7)]:
        assert counts.loc[name, name] / counts[name].sum() >= precision
        assert counts.loc[name, name] / counts.loc[name].sum() >= recall


def test_masks_cover_facial_hair_and_spare_the_rest(men, found):
    _, landmarks, truth = men
    labels = hair_labels(*found[:3])
    assert not found.mask[labels == "CS"].any()
    assert not found.mask[:, :44].any()

    is_bearded = (truth == "FH") & (labels == "FH")
    masks, points = found.mask[is_bearded], landmarks[is_bearded]

    def covered(*corners):
        x, y = points[:, corners].mean(axis=1).round().clip(0, 111).astype(int).T
        return masks[np.arange(len(masks)), y, x].mean()

    assert masks.any(axis=(1, 2)).all()
    assert covered(32, 50) > 0.8  # Between nose and lip.
    assert covered(66, 57) < 0.1  # The lower lip.
    assert covered(30) < 0.02  # The tip of the nose.
