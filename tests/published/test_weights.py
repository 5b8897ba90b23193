import contextlib
import functools
import json
import pickle
import runpy
import shutil
import zipfile
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from hairjax.errors import HairjaxError
from hairjax.inference import load_weights
from hairjax.inference.published import torch_file
from hairjax.models.backbone import Backbone

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = dict(np.load(SAMPLES / "expected.npz"))


@functools.cache
def forward(architecture):
    return jax.jit(Backbone(architecture).apply)


def assert_matches(weights, expected, images=EXPECTED["images"]):
    embeddings = forward(weights.architecture)(weights.variables, images)
    errors = np.linalg.norm(embeddings - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 1e-4


def hub_tensors():
    return safetensors.numpy.load_file(SAMPLES / "cvlface.safetensors")


@pytest.mark.parametrize(
    ("name", "color", "expected", "words"),
    [
        ("adaface.ckpt", None, "adaface_bgr", "AdaFace family, BGR"),
        ("adaface.ckpt", "rgb", "adaface_rgb", "although BGR"),
        ("cvlface.pt", "rgb", "adaface_rgb", "RGB input in [-1, 1] (order as given"),
        ("cvlface.safetensors", "bgr", "adaface_bgr", "BGR input in [-1, 1] (order as given"),
        ("insightface_legacy.pth", None, "insightface", "insightface family, RGB"),
        ("insightface_views.pt", None, "insightface", "IR-10"),
    ],
)
def test_files_that_pytorch_wrote_give_its_embeddings(name, color, expected, words):
    weights = load_weights(SAMPLES / name, color)
    assert_matches(weights, EXPECTED[expected])
    assert words in weights.description


@pytest.mark.parametrize(
    ("network", "prefix", "container"),
    [
        ("adaface_ir18", "model.", "ckpt"),
        ("adaface_ir50", "model.", "safetensors"),
        ("adaface_ir101", "model.", "ckpt"),
        ("insightface_r50", "", "pth"),
    ],
)
def test_reference_networks_match_from_checkpoint_files(
    shared, tmp_path, network, prefix, container
):
    seeded = runpy.run_path(shared / "reference/seeded_weights.py")["seeded_state_dict"]
    tensors = {prefix + name: value for name, value in seeded(network).items()}
    path = tmp_path / f"model.{container}"
    try:
        import torch
    except ImportError:
        container = "safetensors"
    if container == "safetensors":
        safetensors.numpy.save_file(tensors, path)
    else:
        tensors = {name: torch.from_numpy(value) for name, value in tensors.items()}
        content = {"state_dict": tensors} if container == "ckpt" else tensors
        torch.save(content, path, _use_new_zipfile_serialization=container == "ckpt")
    weights = load_weights(path)
    path.unlink()
    reference = np.load(shared / "reference/embeddings.npz")
    assert_matches(weights, reference[network][:2], reference["images"][:2])
    assert weights.description.startswith("IR-" + network.split("r")[-1] + ",")


@pytest.mark.parametrize("color", ["RGB", "BGR"])
def test_cvlface_color_comes_from_its_yaml(tmp_path, color):
    shutil.copy(SAMPLES / "cvlface.pt", tmp_path / "model.pt")
    with pytest.raises(HairjaxError, match=r"model\.pt.*--color"):
        load_weights(tmp_path / "model.pt")
    (tmp_path / "model.yaml").write_text(f"name: ir18\ncolor_space: '{color}'\n")
    assert_matches(load_weights(tmp_path), EXPECTED[f"adaface_{color.lower()}"])


def test_cvlface_is_read_as_its_own_wrapper_reads_it(tmp_path):
    shutil.copy(SAMPLES / "cvlface.safetensors", tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"conf": {"color_space": "BGR"}}))
    with pytest.raises(HairjaxError, match=r"--color.*model\.yaml"):
        load_weights(tmp_path)
    (tmp_path / "model.yaml").write_text("color_space: BGR")
    (tmp_path / "pretrained_model").mkdir()
    (tmp_path / "pretrained_model/model.yaml").write_text("color_space: RGB")
    assert_matches(load_weights(tmp_path), EXPECTED["adaface_rgb"])


def renamed(sample, old, new, folder):
    with (SAMPLES / sample).open("rb") as file:
        tensors = torch_file.read_state_dict(file).items()
        tensors = {new + k.removeprefix(old): np.array(v) for k, v in tensors if k.startswith(old)}
    safetensors.numpy.save_file(tensors, folder / "renamed.safetensors")
    return folder / "renamed.safetensors"


def test_magface_takes_bgr_from_0_to_1_and_its_own_epsilon(tmp_path):
    expected = np.load(SAMPLES / "magface.npy")
    assert_matches(load_weights(SAMPLES / "magface.pth"), expected)
    path = renamed("magface.pth", "features.module.", "module.features.", tmp_path)
    assert_matches(weights := load_weights(path), expected)
    assert "BGR input in [0, 1] (by MagFace's" in weights.description
    path = renamed("magface.pth", "features.module.", "features.", tmp_path)
    assert_matches(load_weights(path, "bgr", pixels="unit"), expected)


@pytest.mark.parametrize("prefix", ["backbone.", "model.", "features.", "resnet.", "module.net2."])
def test_an_unknown_prefix_implies_nothing(tmp_path, prefix):
    path = renamed("insightface_legacy.pth", "", prefix, tmp_path)
    for given, unknown in (
        ({}, ["color", "pixels"]),
        ({"color": "rgb"}, ["pixels"]),
        ({"pixels": "signed"}, ["color"]),
    ):
        with pytest.raises(HairjaxError, match=f"--{unknown[0]}") as error:
            load_weights(path, **given)
        assert error.value.fields["unknown"] == unknown
    assert_matches(load_weights(path, "rgb", pixels="signed"), EXPECTED["insightface"])


def test_insightface_names_in_a_cvlface_file_do_not_tell_the_order(tmp_path):
    with pytest.raises(HairjaxError, match="--color"):
        load_weights(renamed("insightface_legacy.pth", "", "net.", tmp_path))


def test_hub_id_fetches_weights_and_no_code(tmp_path, monkeypatch):
    asked = []

    def snapshot_download(name, allow_patterns):
        asked.append(name)
        if name != "someone/matcher":
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        assert all(each.endswith((".safetensors", ".yaml")) for each in allow_patterns)
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "cvlface.safetensors", "model.safetensors")
    Path("pretrained_model").mkdir()
    Path("pretrained_model/model.yaml").write_text("color_space: RGB")
    Path("runs").mkdir()
    assert_matches(load_weights("someone/matcher"), EXPECTED["adaface_rgb"])
    with pytest.raises(HairjaxError, match=r"someone/other.*Hugging Face"):
        load_weights("someone/other")
    for mistyped in ("runs/dmeo", "weights/model.ckpt", "/absent/run", "absent"):
        with pytest.raises(HairjaxError, match="does not exist"):
            load_weights(mistyped)
    assert asked == ["someone/matcher", "someone/other"]


def test_any_missing_tensor_is_an_error(tmp_path):
    tensors = hub_tensors()
    for lost in (name for name in tensors if "num_batches" not in name):
        kept = {name: value for name, value in tensors.items() if name != lost}
        safetensors.numpy.save_file(kept, tmp_path / "m.safetensors")
        with pytest.raises(HairjaxError, match=lost.removeprefix("model.net.")):
            load_weights(tmp_path / "m.safetensors", "rgb")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("model.net.body.1.res_layer.6.fc1.weight", np.ones(3), "fc1"),
        ("model.net.body.4.res_layer.1.weight", np.ones((5, 5, 3, 3)), "body.4"),
        ("model.net.input_layer.0.weight", np.ones((2, 1, 3, 3)), "has shape"),
        ("model.net.input_layer.2.weight", np.full(2, np.nan), "impossible"),
        ("ema.body.0.res_layer.0.weight", np.ones(2), "one of them"),
    ],
)
def test_a_wrong_tensor_is_an_error(tmp_path, name, value, words):
    safetensors.numpy.save_file({**hub_tensors(), name: value}, tmp_path / "m.safetensors")
    with pytest.raises(HairjaxError, match=rf"m\.safetensors.*{words}"):
        load_weights(tmp_path / "m.safetensors", "rgb")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pickle_that_names_code_is_refused_unrun(tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    path, content = tmp_path / "model.pt", pickle.dumps({"state_dict": Trap()}, 2)
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", content)
    else:
        path.write_bytes(content)
    with pytest.raises(HairjaxError, match=r"model\.pt.*shutil\.copy"):
        load_weights(path)
    assert not (tmp_path / "ran").exists()


def test_a_storage_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(torch_file, "MAX_TENSOR_BYTES", 1000)
    with pytest.raises(HairjaxError, match="exceeds"):
        load_weights(SAMPLES / "adaface.ckpt")


@pytest.mark.parametrize("name", ["adaface.ckpt", "insightface_legacy.pth", "cvlface.safetensors"])
def test_damaged_files_give_our_error_and_no_other(tmp_path, name):
    whole, path = np.fromfile(SAMPLES / name, np.uint8), tmp_path / name
    rng = np.random.default_rng(0)
    for size in [0, 1, 9, len(whole) - 1, *rng.integers(len(whole), size=20)]:
        whole[:size].tofile(path)
        with pytest.raises(HairjaxError, match=name):
            load_weights(path, "rgb")
    for _ in range(150):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        damaged.tofile(path)
        with contextlib.suppress(HairjaxError):
            load_weights(path, "rgb")
