"""Every graph here embeds a face as the mean colour of what it was fed."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from hairjax import load_model
from hairjax.errors import HairjaxError
from hairjax.inference.loading import load_models

onnx = pytest.importorskip("onnx")

ADAFACE = Path(__file__).with_name("samples") / "adaface.ckpt"
COLORS = np.random.default_rng(0).integers(256, size=(35, 3), dtype=np.uint8)
IMAGES = COLORS[:, None, None].repeat(112, 1).repeat(112, 2)
SCALED = {
    "byte": COLORS,
    "unit": COLORS / 255,
    "signed": COLORS / 127.5 - 1,
    "imagenet": (COLORS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
}


def mean(name="x", axes="2, 3", into="y"):
    return f" {into} = ReduceMean<axes = [{axes}], keepdims = 0>({name}) "


def steps(*operations):
    """Nodes such as "Sub 127.5", or with a number for each channel, from `x` to its mean."""
    text = "x0 = Identity(x)"
    for place, (operation, *numbers) in enumerate(map(str.split, operations)):
        value = f"float[1, {len(numbers)}, 1, 1] {{{', '.join(numbers)}}}"
        text += f" c{place} = Constant<value = {value}>()"
        text += f" x{place + 1} = {operation}(x{place}, c{place})"
    return text + mean(f"x{len(operations)}")


def assert_embeds(model, expected):
    np.testing.assert_allclose(model.embed(IMAGES, flip=False), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("pixels", SCALED)
@pytest.mark.parametrize(
    ("shape", "axes"),
    [("n, 3, 112, 112", "2, 3"), ("4, 3, 112, 112", "2, 3"), ("n, 160, 160, 3", "1, 2")],
)
def test_any_layout_is_fed_the_given_order_and_range(graph, shape, axes, pixels):
    path = graph(mean(axes=axes), shape)
    assert_embeds(load_model(path, "rgb", pixels), SCALED[pixels])
    assert_embeds(model := load_model(path, "bgr", pixels), SCALED[pixels][:, ::-1])
    assert [note.kind for note in model.notes] == ["resized_input"] * ("160" in shape)


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        (["Sub 127.5", "Mul 0.0078125"], (COLORS - 127.5) / 128),
        (["Sub 0.5", "Div 0.5"], SCALED["signed"]),
        (["Div 255.0"], SCALED["unit"]),
        (["Sub 0.485 0.456 0.406", "Div 0.229 0.224 0.225"], SCALED["imagenet"]),
        (["Div 255.0", "Sub 0.485 0.456 0.406", "Div 0.229 0.224 0.225"], SCALED["imagenet"]),
        (["Add 1.0", "Mul 127.5"], COLORS),
    ],
)
def test_a_graph_that_scales_its_input_settles_the_range(graph, operations, expected):
    for pixels in (None, "imagenet"):
        assert_embeds(load_model(graph(steps(*operations)), "rgb", pixels), expected)


def test_bytes_are_fed_as_they_are(graph):
    path = graph("wide = Cast<to = 1>(x)" + mean("wide"), dtype="uint8")
    assert_embeds(load_model(path, "rgb"), COLORS)
    assert_embeds(load_model(path, "rgb", "signed"), COLORS)


QUANTISED = """
    centred = Sub(x, middle) small = QuantizeLinear(centred, one, zero)
    back = DequantizeLinear(small, one, zero) scaled = Mul(back, gain)"""
WEIGHTS = """float middle = {128}, float one = {1}, int8 zero = {0}, float gain = {0.0078125},
    float[3] ones = {1, 1, 1}, float[3] zeros = {0, 0, 0}, float[3] means = {128, 128, 128}"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (mean(), COLORS),
        (steps("Sub 128.0"), COLORS - 128.0),
        (steps("Mul 1.0", "Add 0.0"), COLORS),
        (steps("Mul 1.3"), COLORS * 1.3),
        ("z = BatchNormalization(x, ones, zeros, means, ones)" + mean("z"), COLORS - 128.0),
        (QUANTISED + mean("scaled"), COLORS / 128 - 1),
        ("a = Mul(x, gain) b = Sub(a, one) c = Add(b, x)" + mean("c"), COLORS * (129 / 128) - 1),
    ],
)
def test_any_other_graph_has_its_range_asked_for(graph, body, expected):
    path = graph(body, weights=WEIGHTS)
    with pytest.raises(HairjaxError, match=r"--pixels.*SFace: byte.*MobileFaceNet: imagenet"):
        load_model(path, "rgb")
    assert_embeds(load_model(path, "rgb", "byte"), expected)


def test_the_real_mobilefacenet_is_asked_for_and_fed_imagenet_pixels(shared):
    path = shared / "data/models/mobilefacenet.onnx"
    with pytest.raises(HairjaxError, match="--pixels"):
        load_model(path, "rgb")
    cv2, faces = pytest.importorskip("cv2"), np.load(shared / "reference/embeddings.npz")["images"]
    scaled = (faces[0] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    peer = cv2.dnn.readNetFromONNX(str(path))
    peer.setInput(cv2.dnn.blobFromImage(np.float32(scaled)))
    ours = load_model(path, "rgb", "imagenet").embed(faces, flip=False)
    np.testing.assert_allclose(ours[:1], peer.forward(), atol=1e-3)


def test_one_value_fills_only_what_files_leave_open(graph):
    paths = [graph(mean()), graph(steps("Div 255.0"), name="scaling"), ADAFACE]
    plain, scaling, adaface = load_models(paths, ["rgb"], "imagenet")
    assert_embeds(plain, SCALED["imagenet"])
    assert_embeds(scaling, SCALED["unit"])
    assert adaface.fingerprint == load_model(ADAFACE).fingerprint
    assert not plain.notes + scaling.notes + adaface.notes


def test_a_value_for_each_model_is_obeyed_and_a_contradiction_reported(graph):
    paths = {"a": graph(mean()), "b": graph(mean(), name="other"), "c": ADAFACE}
    a, b, c = load_models(paths, ["rgb", "bgr", "rgb"], {"a": "unit", "b": "byte", "c": "auto"})
    assert_embeds(a, SCALED["unit"])
    assert_embeds(b, COLORS[:, ::-1])
    assert c.fingerprint != load_model(ADAFACE).fingerprint
    assert [note.kind for note in c.notes] == ["input_overridden"]
    for color, words in ((["rgb", "bgr"], "one for each"), ({"d": "rgb"}, "'d'"), ("red", "red")):
        with pytest.raises(HairjaxError, match=words):
            load_models(paths, color, "unit")


UNIT = mean(into="raw") + "norm = ReduceL2<axes = [1]>(raw) y = Div(raw, norm)"
DIRECTIONS = SCALED["signed"] / np.linalg.norm(SCALED["signed"], axis=1, keepdims=True)
EXTRAS = " quality = ReduceMin<axes = [1]>(raw) logits = Concat<axis = 1>(y, y) feat = Neg(raw)"


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ("y norm", SCALED["signed"]),
        ("norm y", SCALED["signed"]),
        ("y quality", DIRECTIONS),
        ("logits feat", -SCALED["signed"]),
    ],
)
def test_the_embedding_is_found_among_other_outputs(graph, outputs, expected):
    path = graph(UNIT + EXTRAS, outputs=", ".join(f"float[n, ?] {x}" for x in outputs.split()))
    assert_embeds(load_model(path, "rgb", "signed"), expected)


@pytest.mark.parametrize(
    "body",
    [
        "all = ReduceMean<axes = [0]>(x) sum = Add(x, all) half = Div(sum, two)" + mean("half"),
        mean(into="colour") + "y = Reshape(colour, one_row)",
    ],
)
def test_no_embedding_depends_on_the_rest_of_its_batch(graph, body):
    path = graph(body, weights="float two = {2}, int64[2] one_row = {1, 3}")
    assert_embeds(load_model(path, "rgb", "signed"), SCALED["signed"])


def test_what_cannot_be_run_is_refused(graph):
    with pytest.raises(HairjaxError, match=r"matcher\.onnx.*--color.*--pixels"):
        load_model(graph(mean()))
    with pytest.raises(HairjaxError, match="which output"):
        load_model(graph(UNIT + EXTRAS, outputs="float[n, 6] logits, float[n, 3] y"), "rgb", "unit")
    dropout, weights = "z = Dropout(x, rate, on)" + mean("z"), "float rate = {0.99}, bool on = {1}"
    for batch in ("n", 1, 3):
        with pytest.raises(HairjaxError, match="eval mode"):
            load_model(graph(dropout, f"{batch}, 3, 112, 112", weights=weights), "rgb", "unit")
    path = graph(mean(), "n, 1, 112, 112", "float[n, 1] y")
    with pytest.raises(HairjaxError, match="three-channel"):
        load_model(path, "rgb", "signed")
    for content in (b"<html>", b"", path.read_bytes()[:-9]):
        path.write_bytes(content)
        with pytest.raises(HairjaxError, match="damaged"):
            load_model(path, "rgb", "signed")


def test_weights_kept_outside_the_graph_tell_models_apart(graph):
    paths = []
    for name, weights in (("a/m", np.eye(3)), ("b/m", np.eye(3)[::-1])):
        paths.append(graph(mean(into="colour") + "y = MatMul(colour, w)", name=name))
        model = onnx.load(paths[-1])
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weights), "w"))
        onnx.save(model, paths[-1], save_as_external_data=True, location="data", size_threshold=0)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    one, other = load_models(paths, "rgb", "signed")
    assert_embeds(other, SCALED["signed"][:, ::-1])
    assert one.fingerprint != other.fingerprint


def test_the_sha256_is_the_files_and_the_fingerprint_is_that_of_release_0_1(graph):
    path = graph(mean())
    models = {pixels: load_model(path, "rgb", pixels) for pixels in SCALED}
    assert {each.sha256 for each in models.values()} == {sha256(path.read_bytes())}
    assert len({each.fingerprint for each in models.values()}) == len(SCALED)
    words = "ONNX matcher, 112×112 RGB input in [-1, 1]".encode()
    assert models["signed"].fingerprint == sha256(path.read_bytes() + words)
    assert load_model(ADAFACE).sha256 == sha256(ADAFACE.read_bytes())
    assert load_model(ADAFACE).fingerprint.startswith("57b1abe18cb4d3f4")


def sha256(content):
    return hashlib.sha256(content).hexdigest()
