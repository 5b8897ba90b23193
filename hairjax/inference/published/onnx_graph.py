"""What an ONNX graph tells of its input and its output."""

import operator
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from hairjax.errors import HairjaxError
from hairjax.pixels import PIXELS, Pixels, black_and_white

_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
}
_KEEP_VALUES = ("Identity", "Cast", "Transpose", "Gather", "Reshape", "Squeeze", "Unsqueeze")
_TOLERANCE = 0.02
"""Wide enough to take 128 for 127.5."""


def import_onnx() -> tuple[Any, Any]:
    """The modules `onnx` and `onnxruntime`, which are an extra."""
    # Unless this is set before the import, ONNX Runtime reports its use to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise HairjaxError("ONNX files need an extra: pip install 'hairjax[onnx]'") from None
    return onnx, onnxruntime


def providers() -> list[str]:
    # Named outright, since the available providers include one that calls a remote service.
    available = import_onnx()[1].get_available_providers()
    return [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]


def start_session(model: Path | bytes, threads: int = 0) -> Any:
    """With `threads` to each batch, or as many as ONNX Runtime chooses."""
    _, onnxruntime = import_onnx()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    # A GPU would otherwise keep only 10 bits of each factor.
    settings = [{"use_tf32": "0"} if "CUDA" in name else {} for name in providers()]
    return onnxruntime.InferenceSession(model, options, providers(), settings)


def read_graph(path: Path) -> tuple[Any, bool]:
    """The model with all its weights, and whether some of them lie in other files."""
    onnx, _ = import_onnx()
    model = onnx.load(path, load_external_data=False)
    has_outside_weights = any(tensor.external_data for tensor in model.graph.initializer)
    onnx.load_external_data_for_model(model, str(path.parent))
    return model, has_outside_weights


def metadata_of(model: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def constants_of(graph: Any) -> dict[str, Any]:
    """The tensors that the graph holds, by the names under which its nodes take them."""
    return {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }


def pixels_by_arithmetic(graph: Any, name: str) -> Pixels | None:
    """The range of the input `name`, if the graph begins by turning it into another usual one.

    Graphs from MXNet begin with (x - 127.5) / 128. Anything less plain settles nothing.
    """
    to_array, constants = import_onnx()[0].numpy_helper.to_array, constants_of(graph)
    ends = usual = np.array([black_and_white(pixels).mean(axis=1) for pixels in PIXELS])
    while True:
        users = [node for node in graph.node if name in node.input and node.op_type != "Shape"]
        if len(users) != 1:
            break
        (node,) = users
        is_linear = node.op_type in _ARITHMETIC and (node.op_type, name) != ("Div", node.input[1])
        if is_linear and sum(each in constants for each in node.input) == 1:
            operands = (ends if x == name else to_array(constants[x]).mean() for x in node.input)
            ends = _ARITHMETIC[node.op_type](*operands)
        elif node.op_type not in _KEEP_VALUES or node.input[0] != name:
            break
        name = node.output[0]
    becomes = np.abs(ends[:, None] - usual).max(axis=2) < _TOLERANCE * np.ptp(usual, axis=1)
    np.fill_diagonal(becomes, False)
    candidates = [pixels for pixels, row in zip(PIXELS, becomes, strict=True) if row.any()]
    return candidates[0] if len(candidates) == 1 else None


def choose_outputs(graph: Any, outputs: dict[str, np.ndarray]) -> list[str]:
    """The embedding's name, then its norm's if the graph returns the two apart, as AdaFace does.

    Args:
        outputs: what the graph gave for some images, a row for each.
    """
    vectors = [name for name, values in outputs.items() if values.shape[1] > 1]
    vectors = [name for name in vectors if re.search("emb|feat", name.lower())] or vectors
    if len({outputs[name].shape[1] for name in vectors}) != 1:
        found = ", ".join(f"{name!r} of {values.shape[1]}" for name, values in outputs.items())
        raise HairjaxError(
            f"it does not tell which output is the embedding ({found}): export it with that alone"
        )
    is_unit = np.allclose(np.linalg.norm(outputs[vectors[0]], axis=1), 1, atol=1e-2)
    numbers = [name for name, values in outputs.items() if values.shape[1] == 1 and is_unit]
    return [vectors[0], *[name for name in numbers if _is_norm(graph, name)][:1]]


def _is_norm(graph: Any, name: str) -> bool:
    """A lone number may as well be a score of quality or liveness."""
    makers = {node.output[0]: node for node in graph.node}
    while name in makers and makers[name].op_type in (*_KEEP_VALUES, "Clip"):
        name = makers[name].input[0]
    return name in makers and makers[name].op_type in ("ReduceL2", "Sqrt", "Pow")
