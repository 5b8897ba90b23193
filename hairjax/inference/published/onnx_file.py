"""Running any ONNX matcher, for evaluation."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hairjax.cpus import cores
from hairjax.crops import CROP, Crops, map_batches
from hairjax.errors import HairjaxError
from hairjax.inference.published import onnx_graph
from hairjax.inference.published.feeding import Evidence, Feed, Given, settle, stated_in
from hairjax.pixels import scale_pixels

_CPU_BATCH = 2
_GPU_BATCH = 128
_MOST_AT_ONCE = 256
_INPUT_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}


class Entry(NamedTuple):
    """A graph's input. `batch` is None where it is free."""

    name: str
    dtype: Any
    batch: int | None
    side: int
    channels_first: bool


@dataclasses.dataclass(frozen=True)
class OnnxNetwork:
    """A function from RGB faces to raw embeddings.

    Attributes:
        outputs: the embedding's name, and perhaps that of a norm to multiply it by.
        details: what tells apart the networks that one file and one feed can give.
        lanes: how many batches of `batch_size` run at once.
    """

    file: Path
    session: Any
    entry: Entry
    feed: Feed
    outputs: list[str]
    details: str
    metadata: dict[str, str]
    batch_size: int
    lanes: int

    def __str__(self) -> str:
        return f"ONNX matcher, {self.entry.side}×{self.entry.side} {self.feed}{self.details}"

    def __call__(self, images: Crops) -> np.ndarray:
        size, pad = self.batch_size, bool(self.entry.batch)
        with ThreadPoolExecutor(self.lanes) as pool:
            return map_batches(self._embed_batch, images, size=size, pad=pad, mapper=pool.map)

    def _embed_batch(self, images: Crops) -> np.ndarray:
        try:
            embeddings, *norm = _run(self.session, self.entry, self.feed, images, self.outputs)
        except HairjaxError as error:
            raise HairjaxError(f"{self.file}: {error}") from error
        return embeddings * norm[0] if norm else embeddings


def open_onnx(path: Path, given: Given) -> OnnxNetwork:
    if not path.is_file():
        raise HairjaxError(f"{path} does not exist: check the path")
    try:
        return _open(path, given)
    except HairjaxError as error:
        raise HairjaxError(f"{path}: {error}", error.kind, **error.fields) from None


def probe_images(count: int) -> Crops:
    """Patterns that differ widely, to try a network on."""
    tiles = np.random.RandomState(0).randint(256, size=(count, 7, 7, 3), dtype=np.uint8)
    return tiles.repeat(CROP // 7, axis=1).repeat(CROP // 7, axis=2)


def resized(images: Crops, side: int) -> np.ndarray:
    return images if side == CROP else np.stack([cv2.resize(x, (side, side)) for x in images])


def _open(path: Path, given: Given) -> OnnxNetwork:
    onnx_graph.import_onnx()
    try:
        model, has_outside_weights = onnx_graph.read_graph(path)
    except Exception as error:  # ONNX's errors share no narrower base.
        raise _damaged(error) from error
    graph, metadata = model.graph, onnx_graph.metadata_of(model)
    entry, found = _entry(graph), stated_in(metadata)
    if entry.dtype == np.uint8:
        found["pixels"] = Evidence("byte", "by its input's type", is_certain=True)
    elif pixels := onnx_graph.pixels_by_arithmetic(graph, entry.name):
        found["pixels"] = Evidence(pixels, "by its first operations", is_certain=True)
    feed = settle(found, given)

    session, batch_size, lanes = _start(path, entry.batch)
    run = functools.partial(_run, session, entry, feed)
    names = [output.name for output in graph.output]
    copies = probe_images(1).repeat(entry.batch or 1, axis=0)
    tried = dict(zip(names, run(copies, names), strict=True))
    outputs = onnx_graph.choose_outputs(graph, tried)
    details, first = f", output {outputs[0]!r}" if outputs != names else "", tried[outputs[0]]
    if not _are_close(first[1:2] if len(first) > 1 else run(copies, outputs)[0], first[:1]):
        raise HairjaxError("it gives one image different embeddings: export it in eval mode")
    if not entry.batch and not _ignores_neighbours(lambda x: run(x, outputs)[0], first):
        entry, batch_size = entry._replace(batch=1), 1
        details += ", one image at a time"
    if has_outside_weights:  # Two models can then have one `.onnx`, and only this tells them apart.
        digest = hashlib.sha256()
        for tensor in graph.initializer:
            digest.update(tensor.raw_data)
        details += f", external weights {digest.hexdigest()[:16]}"
    return OnnxNetwork(path, session, entry, feed, outputs, details, metadata, batch_size, lanes)


def _ignores_neighbours(embed: Callable, alone: np.ndarray) -> bool:
    """Dynamic quantisation does not, nor does a graph that was traced for one image."""
    try:
        return _are_close(embed(probe_images(2))[:1], alone)
    except HairjaxError:
        return False


def _are_close(these: np.ndarray, those: np.ndarray) -> bool:
    """As close as rounding in half precision leaves them."""
    return (
        these.shape == those.shape and not np.abs(these - those).max() > 4e-3 * np.abs(those).max()
    )


def _entry(graph: Any) -> Entry:
    onnx, _ = onnx_graph.import_onnx()
    weights = {tensor.name for tensor in graph.initializer}  # Old files list them as inputs.
    inputs = [each for each in graph.input if each.name not in weights]
    if not inputs:
        raise _damaged(EOFError())
    tensor = inputs[0].type.tensor_type
    shape = [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]
    dtype = _INPUT_TYPES.get(onnx.TensorProto.DataType.Name(tensor.elem_type).lower())
    channels_first = shape[1:2] == [3]
    sides = set(shape[2:] if channels_first else shape[1:3])
    if inputs[1:] or not dtype or len(shape) != 4 or 3 not in shape[1::2] or len(sides) != 1:
        raise HairjaxError(
            f"it takes {', '.join(onnx.helper.printable_type(x.type) for x in inputs)}: "
            "export a matcher whose only input is a batch of square three-channel images"
        )
    return Entry(inputs[0].name, dtype, shape[0], sides.pop() or CROP, channels_first)


def _start(path: Path, fixed_batch: int | None) -> tuple[Any, int, int]:
    """A session, its batch size, and how many batches to give it at once."""
    has_gpu = len(onnx_graph.providers()) > 1
    batch_size = fixed_batch or (_GPU_BATCH if has_gpu else _CPU_BATCH)
    # A batch for each core is quicker than all cores on one batch, since no core waits for another.
    lanes = min(cores(), max(1, _MOST_AT_ONCE // batch_size))
    try:
        return onnx_graph.start_session(path, cores() - lanes + 1), batch_size, lanes
    except Exception as error:
        raise _damaged(error) from error


def _run(session: Any, entry: Entry, feed: Feed, images: Crops, names: list[str]) -> list[Any]:
    # Scaling goes along rows of one channel, which is several times quicker than along pixels.
    planes = resized(images, entry.side).transpose(0, 3, 1, 2).astype(np.float32, order="C")
    batch = scale_pixels(planes.transpose(0, 2, 3, 1), feed.pixels)
    batch = batch[..., ::-1] if feed.color == "bgr" else batch
    batch = batch.transpose(0, 3, 1, 2) if entry.channels_first else batch
    try:
        outputs = session.run(names, {entry.name: np.ascontiguousarray(batch, entry.dtype)})
        return [np.asarray(values, np.float32).reshape(len(batch), -1) for values in outputs]
    except Exception as error:
        raise HairjaxError(f"it failed to run ({error}): export it again") from error


def _damaged(error: Exception) -> HairjaxError:
    kind = type(error).__name__
    return HairjaxError(f"it is damaged or is no ONNX model ({kind}): download it again", "damaged")
