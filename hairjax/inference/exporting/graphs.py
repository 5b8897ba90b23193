"""Building the ONNX graph of a matcher, from ±1 RGB in PyTorch's layout to one embedding."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from hairjax.inference.correction import Correction
from hairjax.inference.published import onnx_graph
from hairjax.inference.published.onnx_file import OnnxNetwork
from hairjax.inference.published.state_dict import slots, state_dict_from_variables
from hairjax.models.backbone import Architecture
from hairjax.models.layers import NORM_EPSILON
from hairjax.pixels import Color, Pixels, black_and_white

INPUT, OUTPUT = "images", "embeddings"

_OPSET, _IR_VERSION = 13, 7
"""Old enough for every runtime in use."""


@dataclasses.dataclass
class Builder:
    """Appends nodes to a model's graph. Each call returns the name of its result."""

    model: Any
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    def __call__(self, operation: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        result = f"{operation.lower()}_{next(self.numbers)}"
        helper = onnx_graph.import_onnx()[0].helper
        self.model.graph.node.append(helper.make_node(operation, names, [result], **attributes))
        return result

    def constant(self, values: np.ndarray) -> str:
        name = f"constant_{next(self.numbers)}"
        from_array = onnx_graph.import_onnx()[0].numpy_helper.from_array
        self.model.graph.initializer.append(from_array(values, name))
        return name


def from_backbone(architecture: Architecture, variables: dict[str, Any]) -> tuple[Builder, str]:
    """`Backbone`, layer for layer, and the name of its embeddings."""
    helper = onnx_graph.import_onnx()[0].helper
    opsets, empty = [helper.make_opsetid("", _OPSET)], helper.make_graph([], "matcher", [], [])
    add = Builder(helper.make_model(empty, opset_imports=opsets, ir_version=_IR_VERSION))
    in_torch_layout = state_dict_from_variables(architecture, variables, "rgb")
    layers: dict[str, dict[str, np.ndarray]] = {}
    for name, _, (_, *layer, leaf) in slots(architecture):
        layers.setdefault("/".join(layer), {})[leaf] = in_torch_layout[name]

    def conv(x: str, name: str, stride: int = 1) -> str:
        size = (kernel := layers[name]["kernel"]).shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return add("Conv", x, kernel, **window)

    def norm(x: str, name: str) -> str:
        mean, var = layers[name]["mean"], layers[name]["var"]
        scale = layers[name].get("scale", np.ones_like(mean))
        bias = layers[name].get("bias", np.zeros_like(mean))
        return add("BatchNormalization", x, scale, bias, mean, var, epsilon=NORM_EPSILON)

    def prelu(x: str, name: str) -> str:
        return add("PRelu", x, layers[name]["slope"][:, None, None])

    x = _fed(add, "rgb", architecture.pixels)
    x = prelu(norm(conv(x, "stem_conv"), "stem_norm"), "stem_prelu")
    strides = [1 if index else 2 for count in architecture.blocks for index in range(count)]
    for number, stride in enumerate(strides):
        at = f"block_{number}/"
        y = norm(conv(norm(x, at + "norm_in"), at + "conv1"), at + "norm1")
        y = norm(conv(prelu(y, at + "prelu"), at + "conv2", stride), at + "norm2")
        if at + "shortcut_conv" in layers:
            x = norm(conv(x, at + "shortcut_conv", stride), at + "shortcut_norm")
        elif stride > 1:
            x = add("MaxPool", x, kernel_shape=[1, 1], strides=[stride] * 2)
        x = add("Add", y, x)
    x = add("Flatten", norm(x, "output_norm"))
    x = add("Gemm", x, layers["dense"]["kernel"], layers["dense"]["bias"], transB=1)
    return add, norm(x, "embedding_norm")


def from_onnx(network: OnnxNetwork, frees_batch: bool) -> tuple[Builder, str]:
    """Another's graph behind the steps that feed it, and the name of its embeddings."""
    onnx, entry, prefix = onnx_graph.import_onnx()[0], network.entry, "matcher/"
    model = onnx.compose.add_prefix(onnx_graph.read_graph(network.file)[0], prefix)
    model.ir_version = max(model.ir_version, _IR_VERSION)  # Weights then need not be inputs.
    add, theirs = Builder(model), list(model.graph.node)
    for part in ("node", "input", "output", "value_info"):
        model.graph.ClearField(part)

    x = _fed(add, network.feed.color, network.feed.pixels)
    if not entry.channels_first:
        x = add("Transpose", x, perm=[0, 2, 3, 1])
    if entry.dtype != np.float32:
        x = add("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(entry.dtype)))
    model.graph.node.append(onnx.helper.make_node("Identity", [x], [prefix + entry.name]))
    model.graph.node.extend(theirs)
    if entry.batch and frees_batch:
        _free_batch(add, entry.batch)
    embeddings, *norm = (
        add("Flatten", add("Cast", prefix + name, to=onnx.TensorProto.FLOAT))
        for name in network.outputs
    )
    return add, add("Mul", embeddings, *norm) if norm else embeddings


def corrected(add: Builder, embeddings: str, correction: Correction) -> str:
    unit = add("LpNormalization", embeddings, axis=1, p=2)
    return add("Gemm", unit, correction.matrix, correction.offset)


def finish(
    add: Builder, result: str, batch: int | None, side: int, width: int, metadata: dict[str, str]
) -> Any:
    """The model, with `result` as its one output."""
    onnx, model = onnx_graph.import_onnx()[0], add.model
    rows, declare = batch or "batch", onnx.helper.make_tensor_value_info
    model.graph.node.append(onnx.helper.make_node("Identity", [result], [OUTPUT]))
    model.graph.input.append(declare(INPUT, onnx.TensorProto.FLOAT, [rows, 3, side, side]))
    model.graph.output.append(declare(OUTPUT, onnx.TensorProto.FLOAT, [rows, width]))
    model.producer_name, model.doc_string = "hairjax", metadata["input"]
    # The source's own entries stay, since they may hold its licence.
    onnx.helper.set_model_props(model, onnx_graph.metadata_of(model) | metadata)
    return model


def _fed(add: Builder, color: Color, pixels: Pixels) -> str:
    """The input in another order and range, by one convolution, which every runtime has."""
    if (color, pixels) == ("rgb", "signed"):
        return INPUT
    black, white = black_and_white(pixels)
    order = slice(None, None, -1 if color == "bgr" else 1)
    kernel, bias = np.diag((white - black) / 2)[order, :, None, None], (white + black)[order] / 2
    if pixels == "byte":  # Whole numbers, or a cast or a quantised layer might round them wrongly.
        return add("Floor", add("Conv", INPUT, kernel, bias + 0.5, kernel_shape=[1, 1]))
    return add("Conv", INPUT, kernel, bias, kernel_shape=[1, 1])


def _free_batch(add: Builder, batch: int) -> None:
    """Make each Reshape of the images' values keep their first axis, where it names its size."""
    to_array, graph = onnx_graph.import_onnx()[0].numpy_helper.to_array, add.model.graph
    constants, per_image, replaced = onnx_graph.constants_of(graph), {INPUT}, set()
    for node in graph.node:
        if node.op_type == "Shape" or per_image.isdisjoint(node.input):
            continue
        per_image.update(node.output)
        if node.op_type == "Reshape" and node.input[1] in constants:
            shape = to_array(constants[node.input[1]]).tolist()
            if shape[:1] == [batch]:
                replaced.add(node.input[1])
                node.input[1] = add.constant(np.array([0, *shape[1:]], np.int64))
                node.ClearField("attribute")  # With `allowzero`, 0 would be a size.
    unused = replaced - {name for node in graph.node for name in node.input}
    for node in [node for node in graph.node if node.output[0] in unused]:
        graph.node.remove(node)
    for tensor in [tensor for tensor in graph.initializer if tensor.name in unused]:
        graph.initializer.remove(tensor)
