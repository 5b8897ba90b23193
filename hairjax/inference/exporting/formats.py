"""The bytes of an exported file, and telling such a file from any other."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hairjax.crops import CROP
from hairjax.errors import HairjaxError
from hairjax.inference import provenance
from hairjax.inference.correction import Correction
from hairjax.inference.exporting import graphs
from hairjax.inference.matcher import Matcher
from hairjax.inference.published import onnx_graph
from hairjax.inference.published.onnx_file import OnnxNetwork, probe_images, resized
from hairjax.inference.published.state_dict import state_dict_from_variables
from hairjax.inference.published.weights import Weights, read_metadata
from hairjax.models.backbone import BLOCKS_BY_DEPTH, Architecture
from hairjax.pixels import RANGES, Color, Pixels, scale_pixels

logger = logging.getLogger(__name__)

_ADAFACE_BUILDS = {Architecture(BLOCKS_BY_DEPTH[n]): f"ir_{n}" for n in (18, 34, 50, 101)}
_TOLERANCE = 1e-2
"""Half precision passes, and a graph that mixes up the images of a batch does not."""


def as_safetensors(model: Matcher, correction: Correction | None) -> bytes:
    """A state dict for AdaFace's PyTorch network, which takes BGR."""
    weights = model.network
    if correction or isinstance(weights, OnnxNetwork):
        what = "a correction" if correction else "an ONNX graph"
        raise HairjaxError(f"AdaFace's network cannot hold {what}: give --out FILE.onnx")
    architecture = _architecture(model)
    if architecture.family != "adaface":
        raise HairjaxError(
            f"{model.name} has insightface's layers, with a first shortcut that AdaFace's network "
            "lacks: give --out FILE.onnx"
        )
    if name := _ADAFACE_BUILDS.get(dataclasses.replace(architecture, pixels="signed")):
        logger.info(f"It loads into AdaFace's build_model({name!r})")
    else:
        logger.warning(
            "AdaFace's build_model cannot build this network: it makes IR-18, 34, 50 and 101 at "
            f"full width. In PyTorch, give its layers {architecture.blocks} blocks, widths "
            f"{architecture.widths} and {architecture.embedding_size} outputs, or export to ONNX"
        )
    tensors = state_dict_from_variables(architecture, weights.variables, "bgr")
    metadata = _metadata(model, None, "bgr", architecture.pixels)
    logger.info(f"It takes {metadata['input']}")
    return safetensors.numpy.save(tensors, metadata | {"format": "pt"})


def as_onnx(model: Matcher, correction: Correction | None) -> bytes:
    """A graph that has been run in ONNX Runtime, and gave what `model` and `correction` give."""
    network = model.network
    is_graph = isinstance(network, OnnxNetwork)
    architecture: Any = None if is_graph else _architecture(model)
    side, fixed = (network.entry.side, network.entry.batch) if is_graph else (CROP, None)
    metadata = _metadata(model, correction, "rgb", "signed", side)
    images = probe_images((fixed or 2) + 1)
    expected = model.embed(images, flip=False)
    expected = correction(expected) if correction else expected
    for batch in [None, fixed] if fixed else [None]:
        if is_graph:
            add, result = graphs.from_onnx(network, frees_batch=not batch)
        else:
            add, result = graphs.from_backbone(architecture, network.variables)
        if correction:
            result = graphs.corrected(add, result, correction)
        content = _serialized(graphs.finish(add, result, batch, side, expected.shape[1], metadata))
        error = _relative_error(content, resized(images[:batch], side), expected[:batch])
        if error < _TOLERANCE:
            logger.info(f"ONNX Runtime gives the model's embeddings, to a relative {error:.0e}")
            logger.info(f"It takes {metadata['input']}")
            if batch:
                logger.warning(f"Its graph works only on batches of {batch}, so that size is kept")
            return content
    raise HairjaxError(
        f"as ONNX, {model.name} does not repeat its own embeddings, so nothing was written: "
        "check that they are finite, and that it is in evaluation mode"
    )


def is_exported(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".safetensors":
            return provenance.MARK in read_metadata(path)
        return provenance.MARK in onnx_graph.metadata_of(onnx_graph.read_graph(path)[0])
    except HairjaxError:
        raise
    except Exception:  # The readers' errors share no narrower base.
        return False


def _architecture(model: Matcher) -> Architecture:
    if not isinstance(model.network, Weights) or not model.network.architecture:
        raise own_code(model.name)
    return model.network.architecture


def own_code(name: object) -> HairjaxError:
    return HairjaxError(
        f"{name} is a backbone or a function of your own, and only IR backbones and ONNX graphs "
        "can be exported: convert it from your code, with jax.export for example",
        "not_exportable",
    )


def _metadata(
    model: Matcher, correction: Correction | None, color: Color, pixels: Pixels, side: int = CROP
) -> dict[str, str]:
    # Not the description, which tells of the source's input and might be read as this file's.
    origin = "a graph" if isinstance(model.network, OnnxNetwork) else _architecture(model).name
    origin += f" of SHA-256 {model.sha256[:12]}…" if model.sha256 else ""
    kinds = [note.kind for note in model.notes]
    if correction:
        origin += f", with the correction {correction.fingerprint[:12]}"
        kinds += ["correction_not_recommended"] * (not correction.recommended)
    return provenance.as_metadata(origin, kinds) | {
        "color": color,
        "pixels": pixels,
        "input": f"float32 (N, 3, {side}, {side}), {color.upper()} {RANGES[pixels]}, "
        "aligned to ArcFace's five points",
        "output": "embeddings, not normalised: compare them by cosine",
    }


def _serialized(model: Any) -> bytes:
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) >= 2**31:
        raise HairjaxError("its weights exceed 2 GB, which is all that one ONNX file can hold")
    return model.SerializeToString()


def _relative_error(content: bytes, images: np.ndarray, expected: np.ndarray) -> float:
    """Infinite if the graph does not run."""
    batch = scale_pixels(images.astype(np.float32), "signed").transpose(0, 3, 1, 2)
    try:
        (found,) = onnx_graph.start_session(content).run(None, {graphs.INPUT: batch})
    except Exception:  # ONNX Runtime's errors share no narrower base.
        return np.inf
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
