"""Running any ONNX matcher, for evaluation."""

import functools
import hashlib
import operator
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hairjax.crops import CROP, map_batches
from hairjax.errors import HairjaxError
from hairjax.inference.matcher import Forward
from hairjax.inference.published.state_dict import Color

_BATCH_SIZE = 32
_INPUT_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_INPUT_RANGES = ((-1, 1), (0, 1), (0, 255))
_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
}


def onnx_embedder(path: str | Path, color: Color | None) -> tuple[Forward, str]:
    """A function from RGB faces to the graph's first output, and one line that describes it."""
    if not Path(path).is_file():
        raise HairjaxError(f"{path} does not exist: check the path")
    if color not in ("rgb", "bgr"):
        raise HairjaxError(
            f"{path}: an ONNX file does not say whether it takes RGB or BGR: "
            "pass --color rgb (insightface) or --color bgr (the original AdaFace)"
        )
    session, graph, has_outside_weights = _open(path)
    entry, *others = session.get_inputs()
    shape = [size if isinstance(size, int) and size > 0 else None for size in entry.shape]
    dtype = _INPUT_TYPES.get(entry.type.removeprefix("tensor(").removesuffix(")"))
    channels_first = shape[1:2] == [3]
    sides = set(shape[2:] if channels_first else shape[1:3])
    if others or not dtype or len(shape) != 4 or 3 not in shape[1::2] or len(sides) != 1:
        raise HairjaxError(
            f"{path} takes {', '.join(f'{x.type} {x.shape}' for x in session.get_inputs())}: "
            "export a matcher whose only input is a batch of square three-channel images"
        )
    side, batch_size = sides.pop() or CROP, shape[0] or _BATCH_SIZE
    low, high = (0, 255) if dtype == np.uint8 else _input_range(graph, entry.name)

    def embed_batch(images: np.ndarray) -> np.ndarray:
        if side != CROP:
            images = np.stack([cv2.resize(image, (side, side)) for image in images])
        images = images[..., ::-1] if color == "bgr" else images
        images = images.transpose(0, 3, 1, 2) if channels_first else images
        batch = (images * np.float32((high - low) / 255) + low).astype(dtype, order="C")
        try:
            outputs = session.run(None, {entry.name: batch})
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise HairjaxError(f"{path} failed to run ({error}): export it again") from error
        return _raw_embeddings([np.reshape(x, (len(batch), -1)) for x in outputs[:2]])

    embed = functools.partial(map_batches, embed_batch, size=batch_size, pad=bool(shape[0]))
    embed(np.zeros((1, CROP, CROP, 3), np.uint8))  # A graph that cannot run is refused at once.

    description = f"ONNX matcher, {side}×{side} {color.upper()} input in [{low}, {high}]"
    if has_outside_weights:  # Two models can then have one `.onnx`, and only this tells them apart.
        digest = hashlib.sha256()
        for tensor in graph.initializer:
            digest.update(tensor.raw_data)
        description += f", external weights {digest.hexdigest()[:16]}"
    return embed, description


def _open(path: str | Path) -> tuple[Any, Any, bool]:
    # Unless this is set before the import, ONNX Runtime reports its use to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise HairjaxError(f"{path} needs ONNX Runtime: pip install 'hairjax[onnx]'") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Named outright, since the available providers include one that calls a remote service.
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    providers = [name for name in providers if name in onnxruntime.get_available_providers()]
    try:
        session = onnxruntime.InferenceSession(path, options, providers)
        model = onnx.load(path, load_external_data=False)
        has_outside_weights = any(tensor.external_data for tensor in model.graph.initializer)
        onnx.load_external_data_for_model(model, str(Path(path).parent))
        return session, model.graph, has_outside_weights
    except Exception as error:
        raise HairjaxError(
            f"{path} is damaged or is no ONNX model ({type(error).__name__}): download it again"
        ) from error


def _input_range(graph: Any, name: str) -> tuple[int, int]:
    """The pixel range that the graph's leading arithmetic brings nearest to [-1, 1].

    Graphs converted from MXNet begin with (x - 127.5) / 128, and those from PyTorch seldom do.
    """
    from onnx.numpy_helper import to_array

    constants = {tensor.name: tensor for tensor in graph.initializer}
    ranges = np.array(_INPUT_RANGES, float)
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif name in node.input and node.op_type != "Shape":
            if node.op_type in _ARITHMETIC and set(node.input) - {name} <= constants.keys():
                operands = (
                    ranges if x == name else to_array(constants[x]).mean() for x in node.input
                )
                ranges = _ARITHMETIC[node.op_type](*operands)
            elif node.op_type not in ("Identity", "Cast", "Transpose", "Gather"):
                break
            name = node.output[0]
    return _INPUT_RANGES[np.abs(np.log(np.ptp(ranges, axis=1) / 2)).argmin()]


def _raw_embeddings(outputs: list[np.ndarray]) -> np.ndarray:
    """AdaFace's network returns a unit vector and its norm, and flip fusion needs their product."""
    embeddings, *rest = outputs
    is_unit = np.allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-2)
    return embeddings * rest[0] if rest and rest[0].shape[1] == 1 and is_unit else embeddings
