import numpy as np
import pytest

from hairjax import load_model
from hairjax.errors import HairjaxError
from hairjax.inference.published.onnx_file import onnx_embedder

onnx = pytest.importorskip("onnx")

IMAGES = np.random.default_rng(0).integers(256, size=(35, 1, 1, 3), dtype=np.uint8)
IMAGES = IMAGES.repeat(112, 1).repeat(112, 2)
SCALED = IMAGES[:, 0, 0] / 127.5 - 1


def matcher(folder, shape, body, outputs="float[n, 3] y"):
    """A graph in ONNX's text syntax. Those below embed a face as its mean colour."""
    text = f'<ir_version: 8, opset_import: ["": 13]> g (float[{shape}] x) => ({outputs}) {{{body}}}'
    onnx.save(onnx.parser.parse_model(text), folder / "matcher.onnx")
    return folder / "matcher.onnx"


def mean(name, axes="2, 3", into="y"):
    return f"{into} = ReduceMean<axes = [{axes}], keepdims = 0>({name})"


def scaling(shift, scale):
    return f"""a = Constant<value = float {{{shift}}}>() b = Constant<value = float {{{scale}}}>()
        same = Identity(x) centred = Sub(same, a) scaled = Div(centred, b) {mean("scaled")}"""


@pytest.mark.parametrize(
    ("shape", "body", "words"),
    [
        ("n, 3, 112, 112", mean("x"), "112×112 RGB input in [-1, 1]"),
        ("4, 3, 112, 112", mean("x"), "[-1, 1]"),
        ("n, 160, 160, 3", mean("x", "1, 2"), "160×160"),
        ("n, 3, 112, 112", scaling(127.5, 127.5), "[0, 255]"),
        ("n, 3, 112, 112", scaling(0.5, 0.5), "[0, 1]"),
    ],
)
def test_layout_batch_and_scale_come_from_the_graph(tmp_path, shape, body, words):
    embed, description = onnx_embedder(matcher(tmp_path, shape, body), "rgb")
    np.testing.assert_allclose(embed(IMAGES), SCALED, atol=1e-3)
    assert words in description


def test_bgr_and_a_unit_vector_with_its_norm(tmp_path):
    body = mean("x", into="raw") + " norm = ReduceL2<axes = [1]>(raw) y = Div(raw, norm)"
    path = matcher(tmp_path, "n, 3, 112, 112", body, "float[n, 3] y, float[n, 1] norm")
    embed, _ = onnx_embedder(path, "bgr")
    np.testing.assert_allclose(embed(IMAGES), SCALED[:, ::-1], atol=1e-3)


def test_what_cannot_be_run_is_refused(tmp_path):
    path = matcher(tmp_path, "n, 1, 112, 112", mean("x"), "float[n, 1] y")
    with pytest.raises(HairjaxError, match="--color"):
        onnx_embedder(path, None)
    with pytest.raises(HairjaxError, match="three-channel"):
        onnx_embedder(path, "rgb")
    path.write_bytes(b"<html>")
    with pytest.raises(HairjaxError, match="damaged"):
        onnx_embedder(path, "rgb")


def test_weights_kept_outside_the_graph_tell_models_apart(tmp_path):
    paths = []
    for name, weights in (("a", np.eye(3)), ("b", np.eye(3)[::-1])):
        (tmp_path / name).mkdir()
        body = mean("x", into="colour") + " y = MatMul(colour, w)"
        paths.append(matcher(tmp_path / name, "n, 3, 112, 112", body))
        model = onnx.load(paths[-1])
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weights), "w"))
        onnx.save(model, paths[-1], save_as_external_data=True, location="data", size_threshold=0)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    one, other = (load_model(path, "rgb") for path in paths)
    np.testing.assert_allclose(other.embed(IMAGES, flip=False), SCALED[:, ::-1], atol=1e-3)
    assert one.fingerprint != other.fingerprint
