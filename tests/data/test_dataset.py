import dataclasses
import pickle
import shutil
import struct
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from hairjax.data import open_dataset
from hairjax.data.layout import write_description
from hairjax.data.side_files import NO_MASK, SideFile
from tests.data.helpers import png, put, reds, refused


@pytest.fixture
def folder(tmp_path):
    """Image i has red i, landmarks i, and a mask of i columns; image 3 has no side data."""
    folder = tmp_path / "faces"
    lines = [f"{i}.png,s{i // 2},{'AB'[i // 4]},{('CS', 'FH')[i % 2]},{i}\n" for i in range(6)]
    put(folder / "manifest.csv", "path,subject,group,hair,row\n" + "".join(lines))
    for i in range(6):
        put(folder / f"{i}.png", png(i))
    landmarks = np.arange(6, dtype=np.float16)[:, None, None] * np.ones((68, 2), np.float16)
    masks = np.packbits(np.arange(112) < np.arange(6)[:, None, None].repeat(112, 1), axis=-1)
    landmarks[3, 5], masks[3] = np.nan, NO_MASK
    np.save(folder / "landmarks.npy", landmarks)
    np.save(folder / "masks.npy", masks)
    return folder


def assert_holds(dataset, numbers):
    everyone, known = range(len(dataset)), np.where(np.equal(numbers, 3), np.nan, numbers)
    assert reds(dataset) == numbers
    np.testing.assert_array_equal(dataset.landmarks(everyone)[:, 0, 0], known)
    np.testing.assert_array_equal(dataset.has_landmarks, ~np.isnan(known))
    np.testing.assert_allclose(dataset.hair_area, known / 112, rtol=1e-6)
    np.testing.assert_array_equal(dataset.masks(everyone)[:, 0].sum(1), np.nan_to_num(known))


def rewrite(folder, change, name="manifest.csv"):
    change(pd.read_csv(folder / "manifest.csv")).to_csv(folder / name, index=False)
    return folder / name


def test_images_are_rgb_from_any_thread(folder):
    dataset = open_dataset(folder)
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(dataset.images, [[i, -1] for i in range(6)] * 4))
    assert [b[:, 9, 9].tolist() for b in batches] == [[[i, 1, 2], [5, 1, 2]] for i in range(6)] * 4
    assert dataset.images([]).shape == (0, 112, 112, 3)
    with pytest.raises(IndexError):
        dataset.images([6])


def test_side_files_follow_a_sorted_and_filtered_table(folder):
    dataset = open_dataset(rewrite(folder, lambda table: table.iloc[[5, 3, 0, 2]]))
    assert_holds(dataset, [5, 3, 0, 2])
    assert_holds(dataset.select([3, 1, 0]).select([2, 0]), [5, 2])
    assert dataset.select([3, 1, 0]).select([2, 0]).positions.tolist() == [0, 3]
    assert len(dataset.select([]).hair_area) == 0


def test_without_row_a_folders_own_manifest_is_in_the_side_files_order(folder):
    assert_holds(open_dataset(rewrite(folder, lambda t: t.drop(columns="row"))), [*range(6)])
    with refused("landmarks.npy has 6 rows where the table needs 4"):
        open_dataset(rewrite(folder, lambda table: table[:4])).landmarks([0])


@pytest.mark.parametrize("name", ["manifest.csv", "sorted.csv"])
def test_a_table_that_lost_its_row_column_gets_no_side_files(folder, name, caplog):
    if name == "manifest.csv":
        write_description(folder, 6)
    dataset = open_dataset(rewrite(folder, lambda table: table[::-1].drop(columns="row"), name))
    assert not dataset.has_landmarks.any()
    assert np.isnan(dataset.hair_area).all()
    assert "no `row` column" in caplog.text


def test_side_files_that_cannot_belong_are_refused(folder):
    with refused("gives row 1 to several images"):
        open_dataset(rewrite(folder, lambda table: table.assign(row=1), "joined.csv"))
    np.save(folder / "landmarks.npy", np.zeros((5, 68, 2)))
    with refused("has 5 rows where the table needs 6"):
        open_dataset(folder).landmarks([0])
    np.save(folder / "masks.npy", np.zeros((6, 112, 112), bool))
    with refused(r"masks.npy is bool of shape \(6, 112, 112\)"):
        open_dataset(folder).masks([0])
    put(folder / "landmarks.npy", (folder / "landmarks.npy").read_bytes()[:-9])
    with refused("cut short"):
        open_dataset(folder).landmarks([0])


def test_where(folder):
    dataset = open_dataset(folder)
    assert_holds(dataset.where(["Hair=facial hair", "group=A"]), [1, 3])
    assert_holds(dataset.where(["subject=s0", "subject=s2"]), [0, 1, 4, 5])
    for conditions, message in [
        (["group=C"], "try one of 'A', 'B'"),
        (["age=3"], "no column 'age'"),
        (["group"], "COLUMN=VALUE"),
        (["group=B", "subject=s0"], "meets all"),
    ]:
        with refused(message):
            dataset.where(conditions)


@pytest.mark.parametrize("name", ["subset.csv", "subset.parquet"])
def test_a_saved_subset_finds_its_dataset_from_anywhere(folder, tmp_path, name):
    cache = tmp_path / "cache"
    cache.mkdir()
    np.save(cache / "landmarks.npy", np.load(folder / "landmarks.npy")[::-1])
    (folder / "landmarks.npy").unlink()
    dataset = open_dataset(rewrite(folder, lambda table: table[::-1]))
    elsewhere = {
        "landmarks": SideFile("landmarks", cache / "landmarks.npy", np.arange(len(dataset)))
    }
    subset = dataclasses.replace(dataset, side_files=dataset.side_files | elsewhere).select(
        [4, 0, 2]
    )
    subset.save_manifest(tmp_path / "here" / name)
    reopened = open_dataset((tmp_path / "here" / name).rename(tmp_path / name))
    assert_holds(reopened, [1, 5, 3])
    assert reopened.fingerprint() == subset.fingerprint()
    folder.rename(tmp_path / "moved")
    with refused("is a subset of .*faces, which is gone"):
        open_dataset(tmp_path / name)


def test_a_pickled_dataset_carries_no_side_data(folder):
    dataset = open_dataset(folder)
    assert_holds(dataset, [*range(6)])
    stored = pickle.dumps(dataset)
    assert len(stored) < (folder / "masks.npy").stat().st_size / 2
    assert_holds(pickle.loads(stored), [*range(6)])


def test_the_fingerprint_follows_the_content_and_not_the_place(folder, tmp_path):
    def fingerprints(place):
        return {open_dataset(place).fingerprint(limit) for limit in (None, 2)}

    seen = fingerprints(folder)
    assert fingerprints(shutil.copytree(folder, tmp_path / "copy")) == seen
    for change in [
        lambda: put(folder / "2.png", png(2) + b"\0"),
        lambda: put(folder / "0.png", png(9)),
        lambda: np.save(folder / "landmarks.npy", np.load(folder / "landmarks.npy") + 1),
        lambda: rewrite(folder, lambda table: table.assign(hair="CS")),
    ]:
        change()
        assert not fingerprints(folder) & seen
        seen |= fingerprints(folder)
    (folder / "2.png").unlink()
    with refused("cannot read the image .*2.png"):
        open_dataset(folder).fingerprint(2)


def test_the_fingerprint_ignores_other_columns_and_the_images_folder(folder):
    before = open_dataset(folder).fingerprint()
    rewrite(folder, lambda table: table.assign(age=3, path=f"{folder}/" + table["path"]))
    assert open_dataset(folder).fingerprint() == before
    assert open_dataset(folder).fingerprint(columns=["subject", "age"]) != before


def test_a_fingerprint_that_the_first_release_stored_is_recognised(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "faces")
    plain = "fdf9aa8a8c4bcbcab47f7c2886fd8375978e8bffe55f105b70c636515e0a59fc"
    with_na = "6a5b6c607dd626e7dc709e0c6cd471ab39d32fc791c14ec526408cc37cb84b5c"
    assert open_dataset(folder).has_fingerprint(plain)
    assert open_dataset(rewrite(folder, lambda table: table.assign(age=3))).has_fingerprint(plain)
    rewrite(folder, lambda table: table.drop(columns="age").assign(group="NA"))
    assert open_dataset(folder).has_fingerprint(with_na)
    assert not open_dataset(folder).has_fingerprint(plain)


def test_copies_share_a_content_hash(folder):
    put(folder / "4.png", png(1))
    assert pd.factorize(open_dataset(folder).content_hashes)[0].tolist() == [0, 1, 2, 3, 1, 4]


def test_bad_images_are_named(folder, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", noise)[1].tobytes()
    huge = jpeg.replace(struct.pack(">BHH", 8, 112, 112), struct.pack(">BHH", 8, 30000, 30000))
    for content, message in [
        (png(0, size=250), "is 250×250 pixels"),
        (huge, "is over 150 megapixels"),
        (jpeg[: len(jpeg) // 2], "is damaged"),
        (b"", "is damaged"),
    ]:
        put(folder / "1.png", content)
        with refused(f"1.png {message}"):
            open_dataset(folder).images([0, 1])
    monkeypatch.setattr("hairjax.data.images.MAX_IMAGE_BYTES", 10)
    with refused("0.png is over the limit"):
        open_dataset(folder).encoded(0)


@pytest.mark.parametrize("size", [65_535, 65_536, 200_000])
def test_a_stored_file_is_read_whole(folder, size):
    content = np.random.default_rng(0).bytes(size)
    put(folder / "0.png", content)
    assert open_dataset(folder).encoded(0) == content


def test_grey_and_transparent_crops_become_rgb(folder):
    cv2.imwrite(folder / "0.png", np.full((112, 112), 7, np.uint8))
    cv2.imwrite(folder / "1.png", np.full((112, 112, 4), (3, 2, 1, 255), np.uint8))
    assert open_dataset(folder).images([0, 1])[:, 0, 0].tolist() == [[7, 7, 7], [1, 2, 3]]


def test_an_accent_is_found_however_the_disk_spells_it(tmp_path):
    put(tmp_path / unicodedata.normalize("NFD", "José.png"), png(8))
    assert reds(open_dataset(put(tmp_path / "a.csv", "path,subject\nJosé.png,a\n"))) == [8]


def test_a_dataset_of_format_1_opens():
    dataset = open_dataset(Path(__file__).parent / "format-1")
    assert dataset.is_synthetic
    assert dataset.manifest["hair"].tolist() == ["CS", "FH", "CS", "FH"]
    assert dataset.images(range(4)).std() > 20
    assert (dataset.hair_area > 0.1).tolist() == [False, True, False, True]
    assert np.abs(dataset.landmarks(range(4))[:, 30] - (56, 72)).max() < 4


def test_a_newer_format_is_refused(folder):
    put(folder / "dataset.json", '{"format_version": 99}')
    with refused("upgrade hairjax"):
        open_dataset(folder)


def test_lfw(shared):
    dataset = open_dataset(shared / "data/lfw").where("split=test")
    assert dataset.manifest["subject"].nunique() == 1711
    path, row = dataset.manifest.loc[100, ["path", "row"]]
    assert (dataset.images([100])[0] == cv2.imread(shared / "data/lfw" / path)[..., ::-1]).all()
    assert (dataset.landmarks([100]) == np.load(shared / "data/lfw/landmarks.npy")[row]).all()
