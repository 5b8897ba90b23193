import json
import runpy
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

import hairjax
from hairjax.cli import main
from hairjax.errors import HairjaxError
from hairjax.inference.correction import Correction
from hairjax.inference.published import onnx_graph, state_dict, torch_file
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture, Backbone, variable_shapes

onnx = pytest.importorskip("onnx")

SAMPLES = Path(__file__).with_name("samples")
RELEASED = Path(__file__).parents[1] / "released/0.1.0"
RUN = next(RELEASED.glob("study/runs/*seed0*"))
EXPECTED = {**np.load(SAMPLES / "expected.npz"), "magface": np.load(SAMPLES / "magface.npy")}
IMAGES = EXPECTED["images"]


def signed(images):
    return np.ascontiguousarray(np.float32(images / 127.5 - 1).transpose(0, 3, 1, 2))


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def assert_runs_anywhere(path, expected, images=IMAGES):
    """In ONNX Runtime at two batch sizes, in OpenCV, and in hairjax with no flags."""
    onnx.checker.check_model(path, full_check=True)
    session = onnx_graph.start_session(path)
    for count in (1, len(images)):
        (found,) = session.run(None, {"images": signed(images[:count])})
        assert_close(found, expected[:count])
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(cv2.dnn.blobFromImages(list(images), 1 / 127.5, mean=[127.5] * 3))
    assert_close(network.forward(), expected)
    assert_close(hairjax.load_model(path).embed(images, flip=False), expected)


def correction(width, **fields):
    rng = np.random.default_rng(0)
    return Correction(rng.normal(size=(width, 5)), rng.normal(size=5), **fields)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adaface.ckpt", "adaface_bgr"),
        ("insightface_legacy.pth", "insightface"),
        ("magface.pth", "magface"),
    ],
)
def test_onnx_gives_what_pytorch_gave(tmp_path, name, expected):
    path = hairjax.export(SAMPLES / name, tmp_path / "m.onnx")
    assert_runs_anywhere(path, EXPECTED[expected])
    stated = onnx_graph.metadata_of(onnx.load(path))
    assert (stated["color"], stated["pixels"]) == ("rgb", "signed")


def test_a_run_goes_out_by_the_command_and_comes_back(tmp_path):
    model = hairjax.load_model(RUN)
    expected, fitted = model.embed(IMAGES, flip=False), correction(model.embed(IMAGES).shape[1])
    fitted.save(tmp_path / "fitted")
    for name in ("plain.onnx", "plain.safetensors"):
        main(["export", "--model", str(RUN), "--out", str(tmp_path / name)])
        assert [n.kind for n in hairjax.load_model(tmp_path / name).notes] == ["synthetic_training"]
        assert RUN.name.encode() not in (tmp_path / name).read_bytes()
    assert_runs_anywhere(tmp_path / "plain.onnx", expected)
    assert hairjax.load_model(tmp_path / "plain.safetensors").fingerprint == model.fingerprint
    for source in (RUN, tmp_path / "plain.onnx"):
        flags = ["--correction", str(tmp_path / "fitted"), "--out", str(tmp_path / "fair.onnx")]
        main(["export", "--model", str(source), *flags])
        assert_runs_anywhere(tmp_path / "fair.onnx", fitted(expected))


MEAN = "y = ReduceMean<axes = [2, 3], keepdims = 0>(x)"
UNIT = MEAN.replace("y", "raw") + " norm = ReduceL2<axes = [1]>(raw) y = Div(raw, norm)"
FLATTENED = "pooled = GlobalAveragePool(x) y = Reshape(pooled, shape)"
CAST = "wide = Cast<to = 1>(x) y = ReduceMean<axes = [1, 2], keepdims = 0>(wide)"


@pytest.mark.parametrize(
    ("color", "pixels", "source"),
    [
        ("bgr", "imagenet", {"body": MEAN}),
        ("rgb", "byte", {"body": MEAN, "opset": 9}),
        ("bgr", "signed", {"body": UNIT, "outputs": "float[n, 3] y, float[n, 1] norm"}),
        ("bgr", None, {"body": CAST, "shape": "n, 112, 112, 3", "dtype": "uint8"}),
        ("rgb", "unit", {"shape": "1, 3, 112, 112", "weights": "int64[2] shape = {1, -1}"}),
        ("rgb", "unit", {"shape": "4, 3, 112, 112", "weights": "int64[2] shape = {4, 3}"}),
    ],
)
def test_any_graph_takes_signed_rgb_in_any_batch_with_its_correction(
    graph, tmp_path, color, pixels, source
):
    path, fitted = graph(**{"body": FLATTENED} | source), correction(3)
    expected = hairjax.load_model(path, color, pixels).embed(IMAGES, flip=False)
    assert_runs_anywhere(hairjax.export(path, tmp_path / "m.onnx", None, color, pixels), expected)
    hairjax.export(path, tmp_path / "m.onnx", fitted, color, pixels)
    assert_runs_anywhere(tmp_path / "m.onnx", fitted(expected))


def test_a_batch_size_that_cannot_be_freed_is_kept(graph, tmp_path):
    body = "turned = Transpose<perm = [1, 0, 2, 3]>(x) rows = Reshape(turned, shape)"
    body += " means = ReduceMean<axes = [1]>(rows) y = Transpose(means)"
    path = graph(body, "1, 3, 112, 112", "float[1, 3] y", weights="int64[2] shape = {3, -1}")
    out = hairjax.export(path, tmp_path / "m.onnx", color="rgb", pixels="byte")
    assert onnx_graph.start_session(out).get_inputs()[0].shape[0] == 1
    assert_close(hairjax.load_model(out).embed(IMAGES, flip=False), IMAGES.mean(axis=(1, 2)))


def test_the_real_mobilefacenet_gets_a_free_batch_size_and_a_correction(shared, tmp_path):
    model = hairjax.load_model(shared / "data/models/mobilefacenet.onnx", "rgb", "imagenet")
    faces = np.load(shared / "reference/embeddings.npz")["images"][:3]
    fitted = correction(128, matcher_fingerprint=model.fingerprint, recommended=False)
    path = hairjax.export(model, tmp_path / "m.onnx", fitted)
    assert_runs_anywhere(path, fitted(model.embed(faces, flip=False)), faces)
    assert [n.kind for n in hairjax.load_model(path).notes] == ["correction_not_recommended"]


def test_safetensors_hold_the_tensors_that_pytorch_saved(tmp_path):
    found = safetensors.numpy.load_file(
        hairjax.export(SAMPLES / "adaface.ckpt", tmp_path / "m.safetensors")
    )
    with (SAMPLES / "adaface.ckpt").open("rb") as file:
        saved = {name: np.array(value) for name, value in torch_file.read_state_dict(file).items()}
    assert {f"model.{name}" for name in found} == saved.keys() - {"head.kernel"}
    for name, value in found.items():
        np.testing.assert_array_equal(value, saved[f"model.{name}"], strict=True)


def test_safetensors_load_strictly_into_pytorch_and_take_bgr(tmp_path):
    torch, stored = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    network = runpy.run_path(SAMPLES.with_name("make_samples.py"))["adaface"]().eval()
    path = hairjax.export(SAMPLES / "cvlface.pt", tmp_path / "m.safetensors", color="rgb")
    network.load_state_dict(stored.load_file(path), strict=True)
    found = network(torch.tensor(signed(IMAGES[..., ::-1])))
    assert_close(found.detach().numpy(), EXPECTED["adaface_rgb"])


@pytest.mark.parametrize("depth", [18, 50, 101])
def test_names_and_shapes_are_those_of_adafaces_own_networks(shared, depth):
    architecture = Architecture(BLOCKS_BY_DEPTH[depth])
    shapes = traverse_util.flatten_dict(variable_shapes(Backbone(architecture)))
    zeros = traverse_util.unflatten_dict({k: np.zeros(v, np.float32) for k, v in shapes.items()})
    tensors = state_dict.state_dict_from_variables(architecture, zeros, "bgr")
    expected = json.loads((shared / "reference/shapes.json").read_text())[f"adaface_ir{depth}"]
    assert {name: list(value.shape) for name, value in tensors.items()} == expected


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_exports_of_format_1_open_and_are_fed_as_they_state(suffix):
    for color in (None, "rgb", "bgr"):
        model = hairjax.load_model(SAMPLES / f"export-1{suffix}", color)
        assert_close(model.embed(IMAGES, flip=False), EXPECTED["adaface_bgr"])


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_only_an_earlier_export_is_replaced(graph, tmp_path, suffix):
    source, out = SAMPLES / "adaface.ckpt", tmp_path / f"out{suffix}"
    theirs = graph(MEAN) if suffix == ".onnx" else SAMPLES / "cvlface.safetensors"
    for content in (theirs.read_bytes(), b"notes"):
        out.write_bytes(content)
        with pytest.raises(HairjaxError, match="not from this command"):
            hairjax.export(source, out)
        assert out.read_bytes() == content
    shutil.copy(SAMPLES / f"export-1{suffix}", out)
    with pytest.raises(HairjaxError, match="the model itself"):
        hairjax.export(out, out)
    hairjax.export(source, out, color="rgb")
    assert_close(hairjax.load_model(out).embed(IMAGES, flip=False), EXPECTED["adaface_rgb"])


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(graph, tmp_path):
    adaface, unfinished = (
        SAMPLES / "adaface.ckpt",
        shutil.copytree(RELEASED / "run", tmp_path / "r"),
    )
    custom = shutil.copytree(RUN, tmp_path / "custom")
    record = json.loads((custom / "run.json").read_text()) | {"architecture": {}}
    (custom / "run.json").write_text(json.dumps(record))
    onnx_model = hairjax.load_model(graph(MEAN), "rgb", "unit")
    before = set(tmp_path.rglob("*"))
    for model, out, fitted, words in [
        (adaface, "m.pt", None, r"\.onnx or \.safetensors"),
        (custom, "m.onnx", None, "of your own"),
        (lambda images: images[:, 0, 0], "m.onnx", None, "of your own"),
        (SAMPLES / "insightface_legacy.pth", "m.safetensors", None, "insightface's layers"),
        (onnx_model, "m.safetensors", None, "cannot hold an ONNX graph"),
        (adaface, "m.safetensors", correction(6), "cannot hold a correction"),
        (adaface, "m.onnx", correction(7), "width 7"),
        (adaface, "m.onnx", correction(6, matcher_fingerprint="0" * 64), "another model"),
        (unfinished, "r/model.safetensors", None, "its own weights"),
    ]:
        with pytest.raises(HairjaxError, match=words):
            hairjax.export(model, tmp_path / out, fitted)
    assert set(tmp_path.rglob("*")) == before
