from types import SimpleNamespace

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from hair_training import dinov2
from hair_training.__main__ import main
from hair_training.covers import make_covers
from hair_training.distortions import distort
from hair_training.faces import read_faces
from hair_training.labels import HIDDEN, NO_BEARD, NO_MUSTACHE, STYLES, TARGETS, read_labels
from hair_training.masks import refine
from hair_training.measure import measure, measure_masks, scores
from hair_training.pastes import make_pastes
from hair_training.seeds import seeds
from hairjax.annotate.hair import HairPrediction, load_hair_model
from hairjax.data import open_dataset, write_synthetic
from hairjax.data.hair_rule import hair_labels
from hairjax.errors import HairjaxError

MANIFEST = pd.DataFrame({"path": ["a/1.jpg", "a/2.jpg", "b/3.jpg", "c/4.jpg"], "sex": [*"MMFM"]})
FH37K = (
    "image_id,Clean_shaven,Side_to_side,Beard_area-Info_not_vis,5_o_clock_shadow,"
    "Bread_length-Info_not_vis,Mustache-None,Mustache-Info_not_vis\r\n"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Cartoon faces, with `labels.csv` for those that are CS or FH."""
    folder = write_synthetic(tmp_path_factory.mktemp("faces"), 8, 3)
    manifest = open_dataset(folder).manifest
    styles = manifest["hair"].map({"CS": "clean", "FH": "full"})
    labels = pd.DataFrame({"image_id": manifest["path"], "style": styles}).dropna()
    labels.to_csv(folder / "labels.csv", index=False)
    return folder


def test_styles_land_where_the_rule_puts_them():
    classes = pd.Series(hair_labels(*STYLES.to_numpy().T[:3]), STYLES.index)
    assert classes[classes != ""].to_dict() == {"clean": "CS", "goatee": "FH", "full": "FH"}


def test_fh37k_labels_leave_hidden_parts_and_unlisted_men_unknown(tmp_path):
    (tmp_path / "labels.csv").write_text(FH37K + "2.jpg,0,0,1,0,1,1,0\r\n1.jpg,0,1,0,1,0,0,0\r\n")
    targets = read_labels(tmp_path / "labels.csv", MANIFEST)[list(TARGETS)]
    nan = np.nan
    expected = [
        [0, 0, 1, 1, 0, 1],
        [nan, 1, nan, 1, 1, nan],
        [1, 1, 0, 0, 0, 0],
        [nan, nan, nan, 1, nan, nan],
    ]
    np.testing.assert_array_equal(targets, expected)


def test_the_published_fh37k_file_is_read(shared):
    path = shared / "data/formats/fh37k_annotations.csv"
    table = pd.read_csv(path)
    labels = read_labels(path, pd.DataFrame({"path": table["image_id"]}))
    assert (labels["no_beard"] == 1).tolist() == (table["Clean_shaven"] == 1).tolist()
    assert (labels["no_mustache"] == 1).tolist() == (table["Mustache-None"] == 1).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "image_id,style\n1.jpg,bushy\n",
        "image_id,style\n9.jpg,full\n",
        "image_id,style\n1.jpg,full\n1.jpg,clean\n",
        "image_id,beard\n1.jpg,1\n",
        FH37K + "1.jpg,-1,1,0,1,0,0,0\r\n",
    ],
)
def test_bad_labels_are_refused(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(HairjaxError, match=r"labels\.csv"):
        read_labels(tmp_path / "labels.csv", MANIFEST)


def test_a_mask_folder_is_matched_by_name_and_checked(folder, tmp_path):
    dataset = open_dataset(folder)
    path = (tmp_path / dataset.manifest["path"][4]).with_suffix(".png")
    path.parent.mkdir(parents=True)
    cv2.imwrite(path, np.tri(112, dtype=np.uint8) * 255)
    faces = read_faces(dataset, folder / "labels.csv", tmp_path)
    assert np.flatnonzero(faces.has_mask).tolist() == [4]
    np.testing.assert_array_equal(faces.masks[4], np.tri(112))
    cv2.imwrite(path, np.tri(512, dtype=np.uint8) * 255)
    with pytest.raises(HairjaxError, match="masks of the aligned crops"):
        read_faces(dataset, folder / "labels.csv", tmp_path)


def test_dinov2_matches_transformers(tiny_dinov2):
    # From transformers 4.57's Dinov2Model, with the same checkpoint and image.
    expected = [
        [0.7816, 0.5566, 0.216, 0.2691],
        [0.1802, 0.3813, 0.0392, -0.2957],
        [0.3567, 0.4687, 0.7334, -0.2029],
    ]
    image = np.random.RandomState(1).randint(0, 256, (1, 42, 42, 3))
    tokens = jax.jit(dinov2.encode)(dinov2.read_dinov2(tiny_dinov2, grid=3), image)
    np.testing.assert_allclose(np.asarray(tokens)[0, [0, 2, 9], :4], expected, atol=3e-3)


def test_seeds_agree_with_the_drawn_beards(folder):
    bearded = open_dataset(folder).where(["hair=FH"])
    rows = range(len(bearded))
    found = [seeds(points, True, True, True) for points in bearded.landmarks(rows)]
    (sure, possible), drawn = np.stack(found, axis=1), bearded.masks(rows)
    assert drawn[sure].mean() > 0.85
    assert possible[drawn].mean() > 0.85


def test_refining_moves_an_edge_onto_the_change_of_colour():
    hair = np.zeros((112, 112), bool)
    hair[82:, :] = True
    logits = np.linspace(-8, 2, 28)[:, None].repeat(28, axis=1)  # Crosses zero at row 88.
    colours = np.where(hair[..., None], [20.0, 0, 0], [70.0, 15, 15])
    everywhere = np.ones_like(hair)
    mask = np.asarray(jax.jit(refine)(logits, colours, everywhere, everywhere))
    assert mask[83:].all() and not mask[:81].any()


def test_distortions_move_the_mask_with_the_image():
    mask = np.zeros((112, 112), np.float32)
    mask[72:96, 24:52] = 1
    image = np.dstack([60 + 120 * mask] * 3).astype(np.uint8)
    random = np.random.default_rng(0)
    images, masks = map(
        np.stack, zip(*(distort(random, image, mask) for _ in range(16)), strict=True)
    )
    assert 0 < (masks[:, 84, 38] > 0.5).sum() < 16  # Some are mirrored.
    for pixels, moved in zip(images.mean(axis=-1), masks, strict=True):
        rim = (cv2.dilate(np.uint8(moved > 0), np.ones((5, 5))) > 0) & (moved == 0)
        assert pixels[moved > 0.9].mean() > 1.3 * pixels[rim].mean()


def test_pastes_are_labelled_by_what_they_show(folder, monkeypatch):
    monkeypatch.setattr("hair_training.pastes._DYES", np.array([[0, 0, 200]]))
    dataset = open_dataset(folder)
    faces = read_faces(dataset, folder / "labels.csv")
    images = faces.images.copy()
    masks = dataset.masks(range(len(dataset)))
    images[masks] = [0, 0, 200]
    pastes = make_pastes(faces._replace(images=images, masks=masks), 40, batch_size=8)
    red, _, blue = np.moveaxis(pastes.images.astype(int), -1, 0)
    is_dyed = blue > 3 * red + 20
    assert is_dyed[pastes.masks].mean() > 0.9
    assert set(map(tuple, pastes.targets[:, :2])) == {(0, 0), (0, 1), (1, 0), (1, 1)}
    for target, points, dyed in zip(pastes.targets, pastes.landmarks, is_dyed, strict=True):
        for column, style in [
            (NO_BEARD, (True, False, False)),
            (NO_MUSTACHE, (False, True, False)),
        ]:
            assert (dyed[seeds(points, *style)[0]].mean() < 0.3) == target[column]


def test_covers_are_labelled_by_how_much_of_the_mouth_they_change(folder):
    dataset = open_dataset(folder)
    row = np.flatnonzero(dataset.manifest["hair"] == "FH")[:1]
    face = read_faces(dataset, folder / "labels.csv").select(row)._replace(masks=dataset.masks(row))
    covers = make_covers(face, 80)
    x, y = face.landmarks[0, 57].round().astype(int)
    changes = abs(covers.images.astype(int) - face.images)[:, y - 8 : y + 8, x - 12 : x + 12]
    changes, hidden = changes.mean(axis=(1, 2, 3)), covers.targets[:, HIDDEN]
    assert (hidden == 0).sum() >= 4 and changes[hidden == 0].max() < changes[hidden == 1].min()
    assert np.isnan(covers.targets[hidden == 1, NO_BEARD]).all()
    assert (covers.targets[hidden == 0, NO_BEARD] == 0).all()
    assert covers.masks[hidden == 1].mean() < 0.6 * covers.masks[hidden == 0].mean()


def test_the_report_counts_cannot_tell_as_a_miss(folder):
    dataset = open_dataset(folder)
    bearded = (dataset.manifest["hair"] == "FH").sum()

    def predict(images):
        return HairPrediction(*np.full((3, len(images)), np.nan), np.ones(len(images)), None)

    report = measure(SimpleNamespace(predict=predict), dataset, folder / "labels.csv")
    assert f"0.000 (0/{bearded};" in report and "cannot tell" in report and "neither" not in report


def test_masks_are_scored_on_large_beards_by_their_overlap(folder):
    bearded = open_dataset(folder).where(["hair=FH"])
    areas = bearded.masks(range(len(bearded))).mean(axis=(1, 2))

    def predict(images):
        return HairPrediction(*np.ones((4, len(images))), np.ones(images.shape[:3], bool))

    report = measure_masks(SimpleNamespace(predict=predict), bearded)
    assert f"Found CS: 1.000 ({(areas > 0.03).sum()}/" in report
    assert float(report.split()[-1]) == pytest.approx(areas[areas > 0.03].mean(), abs=0.01)


def test_scores_count_a_face_that_is_neither_against_precision():
    result = scores(pd.Series(["CS", "CS", "", "FH"]), pd.Series(["CS", "", "CS", "FH"]))
    assert result["CS precision"] == result["CS recall"] == "0.500 (1/2; 0.09 to 0.91)"
    assert result["FH recall"] == "1.000 (1/1; 0.21 to 1.00)"


def test_training_writes_a_model_that_loads_and_measures(
    folder, tiny_dinov2, random_resnet, tmp_path, capsys
):
    data = [f"--data={folder}", f"--labels={folder / 'labels.csv'}"]
    starts = [f"--dinov2={tiny_dinov2}", f"--resnet={random_resnet}"]
    main(["train", *data, *data, *starts, "--steps=2", "--batch-size=2", f"--out={tmp_path}"])
    trained = load_hair_model(tmp_path / "weights.safetensors").variables["params"]
    start = safetensors.numpy.load_file(random_resnet)

    def change(stage):
        before = start[f"resnet.encoder.stages.{stage}.layers.0.layer.0.convolution.weight"]
        after = np.einsum("hwio->oihw", trained[f"stage{stage}_first"]["kernel"])
        return abs(after - before.astype(np.float16)).max()

    assert change(0) == 0 and 0 < change(1) < 0.01
    assert np.all(trained["attributes"]["bias"] != 0) and np.all(trained["mask"]["bias"] != -3)

    main(["measure", *data, f"--model={tmp_path / 'weights.safetensors'}"])
    bearded = (open_dataset(folder).manifest["hair"] == "FH").sum()
    assert f"/{bearded};" in capsys.readouterr().out


@pytest.mark.parametrize(("flag", "name"), [("--dinov2", "DINOv2"), ("--resnet", "ResNet-18")])
def test_a_wrong_checkpoint_is_one_line(folder, random_resnet, tmp_path, capsys, flag, name):
    labels = folder / "labels.csv"
    data = [f"--data={folder}", f"--labels={labels}", f"--out={tmp_path}"]
    with pytest.raises(SystemExit, match="2"):
        main(["train", *data, "--dinov2=none", f"--resnet={random_resnet}", f"{flag}={labels}"])
    assert f"labels.csv is not a {name} checkpoint" in capsys.readouterr().err


def test_each_dataset_needs_its_labels(folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["measure", f"--data={folder}", f"--data={folder}", "--labels=labels.csv"])
    assert "once for each --data" in capsys.readouterr().err
