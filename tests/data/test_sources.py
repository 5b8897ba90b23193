import io
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from hairjax.data import open_dataset
from tests.data.helpers import png, put, reds, refused

PEOPLE = ("ann", "bob", "cyd", "dee", "eli", "fay")


def test_a_folder_per_identity_among_clutter(tmp_path):
    top = tmp_path / "WebFace260M"
    for red, name in enumerate(["007/a.JPG", "007/b#1.png", "7/a.jpeg", "José/é.png"]):
        put(top / name, png(red))
    for name in ["007/.DS_Store", "007/._a.JPG", "7/Thumbs.db", "7/a.pts", "__MACOSX/7/a.jpg"]:
        put(top / name, "")
    put(top / "7/notes.doc", "")
    put(top / "loose.png", "")
    dataset = open_dataset(tmp_path)
    assert dataset.manifest["subject"].tolist() == ["007", "007", "7", "José"]
    assert reds(dataset) == [0, 1, 2, 3]
    assert dataset.left_out == ("WebFace260M/loose.png", "WebFace260M/7/notes.doc")


def test_a_folder_of_one_person(tmp_path):
    put(tmp_path / "ann/1.png", png(1))
    assert open_dataset(tmp_path).manifest.values.tolist() == [["ann/1.png", "ann"]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/ann/1.png", "test/bob/1.png"], "unclear which level"),
        (["1.png", "2.png"], "no folders of images"),
        (["manifest.csv", "manifest.parquet"], "give the one to use"),
        (["dataset.json", "images/ann/1.png"], "has no manifest"),
        ([], "does not exist"),
        (
            ["download/images/1.png", "download/images/2.png"],
            "'images'.*no person's name.*manifest",
        ),
        (["neutral_front/001_03.png", "smiling_front/001_08.png"], "no person's name"),
        (["part1/1.png", "part2/2.png", "part3/3.png"], "no person's name"),
        (["20-29/1.png", "30-39/2.png", "70+/3.png"], "no person's name"),
        (["2021-03-04/1.png", "2021-03-05/2.png"], "no person's name"),
        ([f"week1/{number}.png" for number in range(50)], "50 images would then show only 1"),
        ([f"s{n}/{who}.png" for n in "12" for who in PEOPLE], "files' names"),
        ([f"week1/{who.title()}_Lee_0001.png" for who in PEOPLE], "files' names"),
        (["1.png", "2.png", "3.png", "ann/1.png"], "no person's folder"),
        (["list_attr_celeba.csv", "img_align_celeba/1.jpg"], "no identity_CelebA.txt"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, names, message):
    for name in names:
        put(tmp_path / "faces" / name, "")
    with refused(message):
        open_dataset(tmp_path / "faces")


@pytest.mark.parametrize(
    "names",
    [
        [f"{who}/{mood}.png" for who in ("ann", "bob") for mood in ("neutral", "sad", "happy")],
        [f"{who}/IMG_{number}.png" for who in ("White", "Jones") for number in range(20)],
        [f"{who}/{number}.png" for who in ("male_01", "female_01", "112") for number in range(60)],
    ],
)
def test_a_few_folders_of_people_pass(tmp_path, names):
    for name in names:
        put(tmp_path / name, "")
    assert sorted(open_dataset(tmp_path).manifest["path"]) == sorted(names)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("1.jfif", "JPEG"),
        ("1.jpe", "JPEG"),
        ("1.gif", "GIF"),
        ("1.avif", "AVIF"),
        ("1.jpg", "AVIF"),
        ("1.jp2", "JPEG2000"),
        ("1.HEIC", "HEIF"),
    ],
)
def test_images_as_browsers_and_phones_save_them(tmp_path, monkeypatch, name, kind):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    Image.new("RGB", (112, 112), (200, 100, 30)).save(put(tmp_path / "ann" / name, ""), kind)
    dataset = open_dataset(tmp_path)
    np.testing.assert_allclose(dataset.images([0])[0, 50, 50], (200, 100, 30), atol=4)
    if kind == "HEIF":
        monkeypatch.setitem(sys.modules, "pillow_heif", None)
        with refused("pip install pillow-heif"):
            dataset.images([0])


def test_an_old_opencv_is_named_with_its_remedy(tmp_path, monkeypatch):
    put(tmp_path / "ann/1.png", png(1))
    monkeypatch.setattr(cv2, "__version__", "4.10.0")
    monkeypatch.delattr(cv2, "IMREAD_COLOR_RGB")
    with refused("OpenCV 4.10.0.*pip uninstall"):
        open_dataset(tmp_path).images([0])


def test_morph(tmp_path, caplog):
    names = ["001234_01M25", "001234_2M26", "001234_103F27", "200001_01M30", "300000_01F40"]
    for red, name in enumerate([*names, "400000_01M20"]):
        put(tmp_path / f"Album2/{name}.JPG", png(red))
    assert "group" not in open_dataset(tmp_path).manifest
    races = "id_num,race\n1234,B\n1234,W\n1234,B\n200001,W\n300000,H\n400000,B\n400000,W\n"
    table = put(tmp_path / "morph_2008_nonCommercial.csv", races)
    for source in (tmp_path, tmp_path / "Album2", table):
        manifest = open_dataset(source).manifest
        assert manifest["subject"].tolist() == ["001234"] * 3 + ["200001", "300000", "400000"]
        assert manifest["group"].tolist() == ["AAM", "AAM", "AAM", "CM", "HF", ""]
        assert manifest["sex"].tolist() == [*"MMMMFM"]
        assert reds(open_dataset(source)) == [0, 2, 1, 3, 4, 5]
    assert "the race differs between the rows of 2 subject(s)" in caplog.text
    with refused("unknown race 'X'"):
        open_dataset(put(table, races.replace("H", "X")))
    put(tmp_path / "aligned/001234_01M25.png", png(0))
    with refused("'001234_01M25' twice"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("as_csv", [False, True])
def test_celeba(tmp_path, as_csv):
    header = "5_o_Clock_Shadow Male Mustache No_Beard Young"
    lines = ["2.jpg -1  1  1 -1 1", "1.jpg -1  1 -1  1 1", "3.jpg -1 -1 -1  1 -1"]
    lines += ["4.jpg -1 -1 -1  1 1"]
    if as_csv:
        table = "\r\n".join(",".join(line.split()) for line in ["image_id " + header, *lines])
        put(tmp_path / "list_attr_celeba.csv", table)
    else:
        put(tmp_path / "Anno/list_attr_celeba.txt", "\n".join(["4", header + " ", *lines]))
    put(tmp_path / "Anno/identity_CelebA.txt", "1.jpg 5\n2.jpg 5\n3.jpg 5\n4.jpg 6\n5.jpg 7\n")
    put(tmp_path / "Eval/list_eval_partition.txt", "1.jpg 0\n2.jpg 0\n3.jpg 0\n4.jpg 2\n")
    put(tmp_path / "Img/img_align_celeba/1.jpg", png(9))
    dataset = open_dataset(tmp_path)
    assert dataset.manifest[["subject", "sex", "hair", "split", "young"]].values.tolist() == [
        ["5", "M", "CS", "train", "1"],
        ["5", "M", "FH", "train", "1"],
        ["5", "M", "CS", "train", "-1"],
        ["6", "F", "", "test", "1"],
        ["7", "", "", "", ""],
    ]
    assert reds(dataset.select([0])) == [9]


def test_celebas_own_lists(shared):
    manifest = open_dataset(shared / "data/formats/celeba").manifest
    assert len(manifest) == 200
    first = manifest.loc[0, ["subject", "sex", "arched_eyebrows", "bald"]]
    assert first.tolist() == ["2880", "F", "1", "-1"]


def feature_list(path, names, width=4):
    for number, name in enumerate(names):
        np.save(content := io.BytesIO(), np.full(width, number, np.float32))
        put(path.parent / f"{name}.npy", content.getvalue())
    return put(path, "".join(f"{name}.npy\r\n" for name in names))


@pytest.mark.parametrize(
    ("names", "rule", "subjects"),
    [
        (["x/01_01M20", "y/01_02M21", "y/02_01M30"], "", ["01", "01", "02"]),
        (["Al_B/Al_B_0001", "Al_C/Al_C_0001"], "", ["Al_B", "Al_C"]),
        (["all/a_1", "all/a_2", "all/b_1"], "", ["a", "a", "b"]),
        (["n1/01_1", "n1/02_1", "n2/01_1"], "#folder", ["n1", "n1", "n2"]),
        (["n1/01_1", "n1/02_1", "n2/01_1"], "#prefix", ["01", "02", "01"]),
    ],
)
def test_a_feature_list(tmp_path, names, rule, subjects):
    path = feature_list(tmp_path / "list.txt", names)
    dataset = open_dataset(f"{path}{rule}")
    assert dataset.manifest["subject"].tolist() == subjects
    assert dataset.has_embeddings
    assert dataset.embeddings().tolist() == [[number] * 4 for number in range(len(names))]
    if rule:
        with refused("#folder or .*#prefix"):
            open_dataset(path)


def test_a_folder_of_feature_lists_names_groups_and_hair(tmp_path):
    feature_list(tmp_path / "AAM_clean_shaven.txt", ["f/01_01M20"])
    feature_list(tmp_path / "AAM_FH.txt", ["f/01_02M20"])
    feature_list(tmp_path / "CF.txt", ["f/02_01F20"], width=5)
    dataset = open_dataset(tmp_path)
    labels = dataset.manifest[["group", "hair", "sex"]].values.tolist()
    assert labels == [["AAM", "FH", "M"], ["AAM", "CS", "M"], ["CF", "", "F"]]
    with refused("02_01F20.npy holds 5 numbers"):
        dataset.embeddings()
    put(tmp_path / "f/01_02M20.npy", "junk")
    with refused("01_02M20.npy is not one vector"):
        dataset.embeddings()
