import io
import lzma
import os
import pickle
import subprocess
import sys
from collections import OrderedDict

import cv2
import numpy as np
import pandas as pd
import pytest

from hairjax.data import open_dataset
from hairjax.data.pickles import NUMPY_NAMES, load_pickle
from tests.data.helpers import MAGIC, png, put, reds, refused, write_records

IMAGES = [(1, 0, png(1)), (2, [0, 1], png(2)), (3, 1, png(3))]
WITH_HEADER = [*IMAGES, (0, [4, 6], b""), (4, [1, 3], b""), (5, [3, 4], b"")]


def test_the_documented_bytes_of_a_record(tmp_path):
    record = "0a23d7ce 1b000000 00000000 0000e040 0100000000000000 0000000000000000 616263 00"
    put(tmp_path / "a.idx", "1\t0\n")
    dataset = open_dataset(put(tmp_path / "a.rec", bytes.fromhex(record)))
    assert dataset.manifest.values.tolist() == [["a.rec#1", "7"]]
    assert dataset.encoded(0) == b"abc"


def test_insightface_layout_opens_from_its_folder_and_from_a_subset(tmp_path):
    write_records(tmp_path / "casia/faces/train.rec", WITH_HEADER)
    put(tmp_path / "casia/faces/lfw.bin", b"")
    dataset = open_dataset(tmp_path / "casia")
    assert dataset.manifest["subject"].tolist() == ["0", "0", "1"]
    assert reds(pickle.loads(pickle.dumps(dataset))) == [1, 2, 3]
    dataset.select([2, 0]).save_manifest(tmp_path / "subset.csv")
    assert reds(open_dataset(tmp_path / "subset.csv")) == [3, 1]
    with refused("has no record '9'"):
        reds(open_dataset(put(tmp_path / "a.csv", "path,subject\ncasia/faces/train.rec#9,a")))


def test_vector_labels_and_split_records_without_a_header(tmp_path):
    bodies = [MAGIC, b"abcd" + MAGIC + MAGIC + b"e", b"x" + MAGIC]
    in_header = int.from_bytes(MAGIC, "little")
    records = [(in_header, [9, 1], b"z"), *((key, [5 + key, 1], b) for key, b in enumerate(bodies))]
    dataset = open_dataset(write_records(tmp_path / "a.rec", records))
    assert dataset.manifest["subject"].tolist() == ["5", "6", "7", "9"]
    assert [dataset.encoded(i) for i in range(4)] == [*bodies, b"z"]


def test_a_truncated_record_or_index_is_named(tmp_path):
    path = write_records(tmp_path / "a.rec", WITH_HEADER)
    lines = (tmp_path / "a.idx").read_text().splitlines(keepends=True)
    for index, message in [
        (lines[:2], "a.idx stops at record 2"),
        (lines[1:], "promises 3 images"),
        (lines + lines[:1], "twice"),
        (["1\tx"], "a key and an offset"),
    ]:
        put(tmp_path / "a.idx", "".join(index))
        with refused(message):
            open_dataset(path)
    put(tmp_path / "a.idx", "".join(lines))
    os.truncate(path, int(lines[1].split()[1]) + 50)
    with refused("a.rec: record 2 is cut short"):
        open_dataset(path)
    (tmp_path / "a.idx").unlink()
    with refused("a.idx is missing"):
        open_dataset(path)


def test_bad_labels_and_oversized_records_are_refused(tmp_path, monkeypatch):
    with refused("record 1 has the label 0.5"):
        open_dataset(write_records(tmp_path / "a.rec", [(1, 0.5, b"x")]))
    monkeypatch.setattr("hairjax.data.sources.recordio.MAX_IMAGE_BYTES", 100)
    with refused("record 1 is over the limit"):
        open_dataset(write_records(tmp_path / "a.rec", IMAGES))


@pytest.mark.parametrize("layout", ["recordio_insightface", "recordio_im2rec"])
def test_records_that_mxnet_wrote(shared, layout):
    folder = shared / "data/formats" / layout
    expected, dataset = pd.read_csv(folder / "expected.csv", dtype=str), open_dataset(folder)
    assert dataset.manifest["path"].tolist() == ("train.rec#" + expected["key"]).tolist()
    assert dataset.manifest["subject"].tolist() == expected["label"].tolist()
    originals = [cv2.imread(shared / "data/lfw" / path)[..., ::-1] for path in expected["lfw_path"]]
    np.testing.assert_array_equal(dataset.images(range(24)), originals)


@pytest.mark.parametrize("protocol", [2, 3, 5])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_verification_sets(tmp_path, protocol, as_arrays):
    images, same = [png(red) for red in (1, 2, 2, 3, 1, 4)], [True, 1, False]
    if as_arrays:
        images, same = [np.frombuffer(i, np.uint8)[:, None] for i in images], np.array(same, bool)
    content = pickle.dumps((images, same), protocol)
    for path in (put(tmp_path / "a.bin", content), put(tmp_path / "a.xz", lzma.compress(content))):
        dataset = open_dataset(path)
        assert reds(pickle.loads(pickle.dumps(dataset))) == [1, 2, 3, 4]
        assert dataset.manifest["subject"].tolist() == ["a-0", "a-0", "a-0", "a-1"]
        pairs = np.c_[dataset.pairs.first, dataset.pairs.second, dataset.pairs.same]
        assert pairs.tolist() == [[0, 1, 1], [1, 2, 1], [0, 3, 0]]
        kept = dataset.select([3, 0, 1]).pairs
        assert np.c_[kept.first, kept.second, kept.same].tolist() == [[1, 2, 1], [1, 0, 0]]


def test_a_verification_set_from_python_2(tmp_path):
    content = b"\x80\x02](U\x02\xff\xd8U\x02\xff\xd9e]\x88a\x86."
    assert open_dataset(put(tmp_path / "a.bin", content)).encoded(1) == b"\xff\xd9"


def test_insightfaces_own_verification_set(shared):
    dataset = open_dataset(shared / "data/formats/small_lfw.bin")
    assert len(dataset.pairs) == 10
    assert dataset.images(dataset.pairs.second).shape == (10, 112, 112, 3)


def test_bad_verification_sets_are_refused(tmp_path):
    with refused("not a verification set"):
        open_dataset(put(tmp_path / "a.bin", pickle.dumps(([b"a"], [True]))))
    with refused("cut short"):
        open_dataset(put(tmp_path / "a.xz", lzma.compress(png(1))[:-30]))
    with refused("expands past the limit"):
        open_dataset(put(tmp_path / "a.xz", lzma.compress(bytes(1 << 20), preset=0) * 65))


def load(content, allowed=NUMPY_NAMES, **options):
    return load_pickle(io.BytesIO(content), "a.pkl", allowed, **options)


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays_and_containers_are_read(protocol):
    arrays = [np.arange(6.0).reshape(2, 3).T, np.arange(3, dtype=">i4"), np.float32(2.5), b""]
    content = pickle.dumps(OrderedDict(a=arrays, b=(1, (2, "é"))), protocol)
    loaded = load(content, {**NUMPY_NAMES, "collections.OrderedDict": OrderedDict})
    np.testing.assert_equal(loaded, pickle.loads(content))


def test_pickles_in_a_row_and_persistent_ids():
    file = io.BytesIO(pickle.dumps("first") + b"\x80\x02K\x07Q." + b"rest")
    assert load_pickle(file, "a", {}) == "first"
    assert load_pickle(file, "a", {}, persistent_load=lambda key: key + 1) == 8
    assert file.read() == b"rest"


def test_a_pickle_that_names_anything_else_is_refused_unrun(tmp_path):
    with refused("a.pkl refers to 'os.mkdir'"):
        load(f"cos\nmkdir\n(V{tmp_path / 'made'}\ntR.".encode())
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(np.array([None])),
        b"c_codecs\nencode\n}Vx\nK\x01sb.",
        b"cnumpy\nndarray\nK\x01\x85R.",
        b"\x96" + (1 << 50).to_bytes(8, "little"),
        b"\x8e" + (1 << 50).to_bytes(8, "little"),
        b"}N" + b"\x85" * 50_000 + b"Ns.",
        b"}N" + b"2\x86" * 99 + b"Ns.",
        b"\x82\x01.",
    ],
    ids=["objects", "alters", "ndarray", "bytearray", "bytes", "deep", "doubling", "extension"],
)
def test_a_pickle_cannot_exhaust_or_alter_the_reader(content):
    with refused("a.pkl is damaged"):
        load(content)


def test_a_pickles_length_and_expansion_are_limited(monkeypatch):
    encode_again = b"c_codecs\nencode\nq\x00V" + b"x" * 100_000 + b"\nVlatin1\n\x86q\x01"
    with refused("expands over 100 times"):
        load(encode_again + b"h\x00h\x01R" * 1000 + b".")
    monkeypatch.setattr("hairjax.data.pickles.MAX_OPCODES", 50)
    with refused("over the limit"):
        load(pickle.dumps(list(range(60))))


_TFDS = """
import pickle, sys
import numpy as np
import tensorflow_datasets as tfds
from hairjax import HairjaxError, open_dataset
from tests.data.helpers import png, reds

tfds.core.utils.gcs_utils._is_gcs_disabled = True

class Toons(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = tfds.core.Path(sys.argv[1])

    def _info(self):
        flags = dict.fromkeys(["Male", "No_Beard", "Mustache", "5_o_Clock_Shadow"], np.bool_)
        people = tfds.features.ClassLabel(names=["al", "bo"])
        features = {"photo": tfds.features.Image(), "label": people, "attributes": flags}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {"train": self._generate_examples([0, 1]), "test": self._generate_examples([2])}

    def _generate_examples(self, numbers):
        for i in numbers:
            flags = {"Male": i < 2, "No_Beard": i != 1, "Mustache": i == 1}
            flags["5_o_Clock_Shadow"] = False
            yield i, {"photo": png(i), "label": i // 2, "attributes": flags}

Toons(file_format="array_record").download_and_prepare(
    download_config=tfds.download.DownloadConfig(try_download_gcs=False)
)
for source in (sys.argv[1] + "/toons", "tfds:toons"):
    dataset = pickle.loads(pickle.dumps(open_dataset(source)))
    labels = dataset.manifest[["subject", "split", "sex", "hair"]].agg("/".join, axis=1)
    print(sorted(zip(reds(dataset), labels)))
try:
    open_dataset("tfds:absent")
except HairjaxError as error:
    is_helpful = "no prepared 'absent'" in str(error) and "needs TensorFlow" in str(error)
    print(is_helpful, "tensorflow" in sys.modules)
"""


def test_tensorflow_datasets_without_tensorflow(tmp_path, pytestconfig):
    finished = subprocess.run(
        [sys.executable, put(tmp_path / "toons.py", _TFDS), tmp_path],
        env=os.environ | {"TFDS_DATA_DIR": str(tmp_path), "PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        text=True,
    )
    rows = str([(0, "al/train/M/CS"), (1, "al/train/M/FH"), (2, "bo/test/F/")])
    assert finished.stdout.splitlines()[-3:] == [rows, rows, "True False"], finished.stderr
