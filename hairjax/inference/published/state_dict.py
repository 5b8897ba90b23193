"""Between PyTorch's tensor names and layouts and the variables of `Backbone`."""

import functools
import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hairjax.errors import HairjaxError
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture
from hairjax.pixels import Color

StateDict = Mapping[str, Any]
"""Tensor names to anything that has a `shape` and converts to a NumPy array."""

_BLOCK_TENSOR = re.compile(r"(.*?)(?:body\.\d+\.res_layer|layer[1-4]\.\d+)\.")

# Our name, then AdaFace's and insightface's.
_LAYER_NAMES = {
    "stem_conv": ("input_layer.0", "conv1"),
    "stem_norm": ("input_layer.1", "bn1"),
    "stem_prelu": ("input_layer.2", "prelu"),
    "norm_in": ("res_layer.0", "bn1"),
    "conv1": ("res_layer.1", "conv1"),
    "norm1": ("res_layer.2", "bn2"),
    "prelu": ("res_layer.3", "prelu"),
    "conv2": ("res_layer.4", "conv2"),
    "norm2": ("res_layer.5", "bn3"),
    "shortcut_conv": ("shortcut_layer.0", "downsample.0"),
    "shortcut_norm": ("shortcut_layer.1", "downsample.1"),
    "output_norm": ("output_layer.0", "bn2"),
    "dense": ("output_layer.3", "fc"),
    "embedding_norm": ("output_layer.4", "features"),
}


class Slot(NamedTuple):
    """One tensor that a backbone needs: its PyTorch name and shape, and its place in Flax."""

    name: str
    shape: tuple[int, ...]
    path: tuple[str, ...]


def split_prefix(state_dict: StateDict) -> tuple[str, StateDict]:
    """The prefix of the backbone's names, such as `model.`, and its tensors without it."""
    prefixes = {match[1] for name in state_dict if (match := _BLOCK_TENSOR.match(name))}
    if not prefixes:
        raise HairjaxError(
            "it holds no IR backbone with AdaFace's or insightface's tensor names: "
            "export the model to ONNX to evaluate it"
        )
    if len(prefixes) > 1:
        raise HairjaxError(f"it holds backbones under {_some(prefixes)}: save one of them alone")
    (prefix,) = prefixes
    return prefix, {
        name.removeprefix(prefix): tensor
        for name, tensor in state_dict.items()
        if name.startswith(prefix)
        and not name.removeprefix(prefix).startswith("head.")
        and not name.endswith(".num_batches_tracked")
    }


def architecture_from_state_dict(state_dict: StateDict) -> Architecture:
    """Read family, depth and widths from the names and shapes, and check every tensor."""
    _, tensors = split_prefix(state_dict)
    is_insightface = not any(name.startswith("body.") for name in tensors)
    family: Any = "insightface" if is_insightface else "adaface"
    embedding_size = _rows(tensors, f"{_LAYER_NAMES['dense'][is_insightface]}.weight")

    def with_blocks(blocks: tuple[int, ...]) -> Architecture:
        firsts = [_block_name(blocks, stage, 0, is_insightface) for stage in range(len(blocks))]
        convs = [_LAYER_NAMES[name][is_insightface] for name in ("conv1", "conv2")]
        widths = [max(_rows(tensors, f"{at}{conv}.weight") for conv in convs) for at in firsts]
        return Architecture(blocks, tuple(widths), embedding_size, family)

    # Only known depths are tried: a file that lost a block must not pass for a shallower network.
    architecture = min(
        map(with_blocks, BLOCKS_BY_DEPTH.values()),
        key=lambda each: len({slot.name for slot in slots(each)} ^ tensors.keys()),
    )
    _check(tensors, architecture)
    return architecture


def variables_from_state_dict(state_dict: StateDict, color: Color) -> dict[str, Any]:
    """The float32 variables of a `Backbone` that takes RGB.

    Args:
        state_dict: AdaFace's or insightface's tensors, under any prefix.
        color: the channel order that the PyTorch network was fed.
    """
    architecture = architecture_from_state_dict(state_dict)
    _, tensors = split_prefix(state_dict)
    variables: dict[str, Any] = {}
    for name, _, path in slots(architecture):
        value = np.asarray(tensors[name]).astype(np.float32, copy=False)
        if not np.isfinite(value).all() or (path[-1] == "var" and value.min() < 0):
            raise HairjaxError(f"its tensor {name} has impossible values: use another checkpoint")
        if path[-2:] == ("dense", "kernel"):
            height, width, channels = architecture.feature_shape
            value = value.reshape(-1, channels, height, width).transpose(2, 3, 1, 0)
            value = value.reshape(-1, architecture.embedding_size)
        elif path[-1] == "kernel":
            value = value.transpose(2, 3, 1, 0)
        if path[-2] == "stem_conv" and color == "bgr":
            value = value[:, :, ::-1]
        branch = variables
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = np.ascontiguousarray(value)
    return variables


def state_dict_from_variables(
    architecture: Architecture, variables: dict[str, Any], color: Color
) -> dict[str, np.ndarray]:
    """The inverse of `variables_from_state_dict`, with the counters that PyTorch expects."""
    tensors = {}
    for name, shape, path in slots(architecture):
        value = np.asarray(functools.reduce(operator.getitem, path, variables), np.float32)
        if path[-2] == "stem_conv" and color == "bgr":
            value = value[:, :, ::-1]
        if path[-2:] == ("dense", "kernel"):
            value = value.reshape(*architecture.feature_shape, -1)
        if path[-1] == "kernel":
            value = value.transpose(3, 2, 0, 1).reshape(shape)
        tensors[name] = np.ascontiguousarray(value)
        if path[-1] == "var":
            tensors[name.replace("running_var", "num_batches_tracked")] = np.zeros((), np.int64)
    return tensors


def slots(architecture: Architecture) -> Iterator[Slot]:
    """Every tensor of the PyTorch network, except BatchNorm's step counters."""
    is_insightface = architecture.family == "insightface"

    def layer(
        ours: str, *shape: int, theirs: str = "", block: tuple[str, ...] = ()
    ) -> Iterator[Slot]:
        name = theirs + _LAYER_NAMES[ours][is_insightface]
        params, stats = ("params", *block, ours), ("batch_stats", *block, ours)
        if "norm" in ours:
            yield Slot(f"{name}.running_mean", shape, (*stats, "mean"))
            yield Slot(f"{name}.running_var", shape, (*stats, "var"))
            if ours != "embedding_norm" or is_insightface:
                yield Slot(f"{name}.weight", shape, (*params, "scale"))
                yield Slot(f"{name}.bias", shape, (*params, "bias"))
        else:
            yield Slot(f"{name}.weight", shape, (*params, "slope" if "prelu" in ours else "kernel"))
        if ours == "dense":
            yield Slot(f"{name}.bias", shape[:1], (*params, "bias"))

    before = architecture.widths[0]
    yield from layer("stem_conv", before, 3, 3, 3)
    yield from layer("stem_norm", before)
    yield from layer("stem_prelu", before)
    places = [(s, i) for s, count in enumerate(architecture.blocks) for i in range(count)]
    for number, (stage, index) in enumerate(places):
        width = architecture.widths[stage]
        shapes: dict[str, tuple[int, ...]] = {
            "norm_in": (before,),
            "conv1": (width, before, 3, 3),
            "norm1": (width,),
            "prelu": (width,),
            "conv2": (width, width, 3, 3),
            "norm2": (width,),
        }
        if before != width or (index == 0 and is_insightface):
            shapes |= {"shortcut_conv": (width, before, 1, 1), "shortcut_norm": (width,)}
        theirs = _block_name(architecture.blocks, stage, index, is_insightface)
        for ours, shape in shapes.items():
            yield from layer(ours, *shape, theirs=theirs, block=(f"block_{number}",))
        before = width
    yield from layer("output_norm", before)
    yield from layer("dense", architecture.embedding_size, int(np.prod(architecture.feature_shape)))
    yield from layer("embedding_norm", architecture.embedding_size)


def _block_name(blocks: tuple[int, ...], stage: int, index: int, is_insightface: bool) -> str:
    if is_insightface:
        return f"layer{stage + 1}.{index}."
    return f"body.{sum(blocks[:stage]) + index}."


def _rows(tensors: StateDict, name: str) -> int:
    """The tensor's first dimension, or 0, which `_check` then reports."""
    return next(iter(tensors[name].shape), 0) if name in tensors else 0


def _check(tensors: StateDict, architecture: Architecture) -> None:
    expected = {slot.name: slot.shape for slot in slots(architecture)}
    if missing := expected.keys() - tensors.keys():
        raise HairjaxError(
            f"it lacks {_some(missing)}, which an {architecture.name} needs: "
            "use a whole checkpoint, or export another kind of network to ONNX"
        )
    if unexpected := tensors.keys() - expected.keys():
        raise HairjaxError(
            f"it has {_some(unexpected)}, which an {architecture.name} has not: "
            "export another kind of network to ONNX to evaluate it"
        )
    for name, shape in expected.items():
        if tuple(tensors[name].shape) != shape or 0 in shape:
            raise HairjaxError(
                f"its tensor {name} has shape {tuple(tensors[name].shape)}, and an "
                f"{architecture.name} for 112×112 faces needs {shape}: use another checkpoint"
            )


def _some(names: set[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:3]))
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"
