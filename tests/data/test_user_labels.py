import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hairjax.data import open_dataset
from hairjax.data.hair_rule import hair_labels
from hairjax.data.pairs import read_pairs
from hairjax.data.user_labels import find_files, read_hair_predictions, read_mask, read_pts
from tests.data.helpers import put, refused

MANIFEST = pd.DataFrame({"path": ["images/ann/1.jpg", "images/bob/1.jpg", "images/bob/2.jpg"]})


@pytest.mark.parametrize("layout", ["{}\t[{}]\n", "{}\t{}\r\n"])
def test_the_classifiers_output_in_logits(tmp_path, layout):
    logits = np.random.default_rng(0).normal(0, 3, (2, 22)).round(3)
    names = ["/data/my set/bob/1.png", "C:\\set\\ann\\1.png"]
    lines = (layout.format(n, ", ".join(map(str, s))) for n, s in zip(names, logits, strict=True))
    path = put(tmp_path / "scores.txt", "".join(lines))
    scores = read_hair_predictions(path, MANIFEST, "logits")
    assert list(scores) == ["no_beard", "no_mustache", "shadow"]
    np.testing.assert_allclose(scores[:2], expit(logits[::-1, [0, 9, 4]]), rtol=1e-6)
    assert scores.loc[2].isna().all()
    with refused("no probability: declare logits"):
        read_hair_predictions(path, MANIFEST, "probabilities")


def test_a_table_of_probabilities(tmp_path):
    rows = "".join(f"bob/{number}.jpg;0,25;0,5;1\n" for number in range(2, 14))
    path = put(tmp_path / "a.csv", "image_id;5_o_clock_shadow;Clean_shaven;Mustache-None\n" + rows)
    assert read_hair_predictions(path, MANIFEST, "probabilities").loc[2].tolist() == [0.5, 1, 0.25]
    with refused("declare probabilities"):
        read_hair_predictions(path, MANIFEST, "logits")


def test_fh37ks_own_labels(shared):
    path = shared / "data/formats/fh37k_annotations.csv"
    table = pd.read_csv(path)[::-1]
    scores = read_hair_predictions(path, pd.DataFrame({"path": table["image_id"]}), "probabilities")
    is_shaven = (table["Clean_shaven"] == 1) & (table["Mustache-None"] == 1)
    assert (hair_labels(*scores.values.T) == "CS").tolist() == is_shaven.tolist()


def test_files_are_matched_with_their_folders(tmp_path):
    bobs = put(tmp_path / "masks/bob/1.jpg.PNG", "")
    put(tmp_path / "masks/cy/2.png", "")
    assert find_files(tmp_path / "masks", MANIFEST, [".png"]) == [None, bobs, None]
    put(tmp_path / "flat/1.png", "")
    with refused("'1' fits several"):
        find_files(tmp_path / "flat", MANIFEST, [".png"])
    with refused("has nothing named after"):
        find_files(tmp_path / "flat", MANIFEST, [".pts"])


@pytest.mark.parametrize("hair", [(1,), (255,), (0, 0, 128), (0, 0, 0, 255)])
def test_masks(tmp_path, hair):
    mask = np.arange(48).reshape(6, 8) > 30
    cv2.imwrite(tmp_path / "a.png", mask[..., None] * np.uint8(hair))
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), mask)


def test_a_map_of_classes_is_not_taken_for_a_mask(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.arange(18, dtype=np.uint8)[None])
    with refused("peaks at 17"):
        read_mask(tmp_path / "a.png")


def test_pts_count_from_one(tmp_path):
    points = np.arange(136).reshape(68, 2) + 0.25
    lines = ["version: 1", "n_points:  68", "{", *(f"{x} {y}" for x, y in points), "}"]
    assert (read_pts(put(tmp_path / "a.pts", "\r\n".join(lines))) == points - 1).all()
    with refused("a.pts is not 68 lines"):
        read_pts(put(tmp_path / "a.pts", "\n".join(lines[:9] + lines[10:])))
    with refused("over the limit"):
        read_pts(put(tmp_path / "a.pts", " " * 70_000))


@pytest.mark.parametrize(("folds", "block"), [(10, 3), (5, 4)])
def test_a_pair_list_without_its_first_line(tmp_path, folds, block):
    manifest = pd.DataFrame({"path": ["m.0a_0001.jpg", "m.0a_0002.jpg", "m.0b_0001.jpg"]})
    text = ("m.0a\t1\t2\n" * block + "m.0a\t1\tm.0b\t1\n" * block) * folds
    pairs = read_pairs(put(tmp_path / "pairs.txt", text), manifest)
    assert pairs.folds == folds
    assert pairs.same.tolist() == ([True] * block + [False] * block) * folds


def test_predictions_with_a_missing_score_are_refused(tmp_path):
    manifest = pd.DataFrame({"path": ["a.jpg", "b.jpg"]})
    for rows, message in [
        ("a.jpg,1,1,\nb.jpg,0,0,\n", "shadow is empty for 2 image"),
        ("a.jpg,1,1,0\nb.jpg,NA,0,0\n", "no_beard is empty for 1 image.*'b.jpg'"),
        ("a.jpg,,,\n", "holds no scores"),
    ]:
        path = put(tmp_path / "a.csv", f"path,no_beard,no_mustache,shadow\n{rows}")
        with refused(message):
            read_hair_predictions(path, manifest, "probabilities")


def test_pair_lists(tmp_path):
    manifest = pd.DataFrame({"path": ["x/Bo_0001.png", "x/Al_B_0002.JPG", "Al_B_0001.jpg"]})
    text = "1\nAl_B\t1\t2\n\nAl_B 2 Bo 1\n"
    pairs = read_pairs(put(tmp_path / "pairs.txt", text), manifest)
    assert np.c_[pairs.first, pairs.second, pairs.same].tolist() == [[2, 1, 1], [1, 0, 0]]
    for wrong, message in [
        (text.replace("Bo 1", "Bo 3"), "lacks, such as 'Bo_0003'"),
        (text.replace("Bo 1", "Bo x"), "line 4"),
        (text[:12], "lists 1 pairs where its first line promises 2"),
        ("x" + text, "does not begin"),
    ]:
        with refused(message):
            read_pairs(put(tmp_path / "pairs.txt", wrong), manifest)


def test_lfws_pair_list(shared):
    manifest = open_dataset(shared / "data/lfw").manifest
    pairs = read_pairs(shared / "data/lfw/pairs.txt", manifest)
    subjects = manifest["subject"].to_numpy()
    assert (len(pairs), pairs.folds, len({*pairs.first, *pairs.second})) == (6000, 10, 7701)
    assert ((subjects[pairs.first] == subjects[pairs.second]) == pairs.same).all()
