"""Finding a published checkpoint, what it is fed, and the backbone in it."""

import dataclasses
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
import yaml
from flax import traverse_util

from hairjax.errors import HairjaxError
from hairjax.inference.published.feeding import Evidence, Findings, Given, settle, stated_in
from hairjax.inference.published.state_dict import (
    StateDict,
    architecture_from_state_dict,
    split_prefix,
    variables_from_state_dict,
)
from hairjax.inference.published.torch_file import read_state_dict
from hairjax.models.backbone import Architecture
from hairjax.models.layers import NORM_EPSILON
from hairjax.notes import Note
from hairjax.pixels import COLORS

_FAMILY_NAMES = {"adaface": "AdaFace", "insightface": "insightface"}
_FILE_SUFFIXES = (".ckpt", ".pt", ".pth", ".safetensors", ".onnx", ".bin", ".npy")
_NAMES_IN_FOLDER = ("model.safetensors", "model.pt", "backbone.pth")
_CVLFACE_YAMLS = {
    "net.": ("model.yaml", "pretrained_model/model.yaml"),
    "model.net.": ("pretrained_model/model.yaml", "model.yaml"),
}
"""By prefix, first the file that CVLface's own code reads. A `config.json` can contradict it."""
_MAGFACE_PREFIXES = ("features.module.", "module.features.")
_MAGFACE_EPSILON = 2e-5
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, EOFError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, OverflowError),
)


class Weights(NamedTuple):
    """A backbone that takes RGB, and one line on what it was read from.

    Attributes:
        architecture: None for a run with a user's own backbone.
        file: the file that held it. An unfinished run has none.
        metadata: that of a safetensors file.
    """

    architecture: Architecture | None
    variables: dict[str, Any]
    description: str
    file: Path | None = None
    notes: tuple[Note, ...] = ()
    metadata: dict[str, str] | None = None


def read_weights(source: str | Path, given: Given) -> Weights:
    """Read an AdaFace, CVLface, insightface or MagFace checkpoint.

    Args:
        source: a PyTorch or safetensors file, a folder that holds one, or a Hugging Face id.
    """
    path = _locate(str(source))
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
        file.seek(0)
        try:
            tensors = safetensors.numpy.load_file(path) if is_safetensors else None
            state_dict: StateDict = read_state_dict(file) if tensors is None else tensors
            return _convert(state_dict, path, read_metadata(path) if is_safetensors else {}, given)
        except HairjaxError as error:
            fields = error.fields | {"path": source}
            raise HairjaxError(f"{source}: {error}", error.kind, **fields) from None
        except _DAMAGE as error:
            raise HairjaxError(
                f"{source} is damaged or is no checkpoint ({type(error).__name__}): "
                "download it again"
            ) from error


def read_metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "np") as file:
        return file.metadata() or {}


def _convert(state_dict: StateDict, path: Path, metadata: dict[str, str], given: Given) -> Weights:
    architecture, (prefix, _) = architecture_from_state_dict(state_dict), split_prefix(state_dict)
    # PyTorch's wrappers for several devices and for compiling add to the names.
    bare = re.sub(r"\b(module|_orig_mod)\.", "", prefix)
    found = _by_names(prefix, bare, architecture) | _by_yaml(path, bare) | stated_in(metadata)
    advice = ". In training, the flags are --model.init_color and --model.init_pixels"
    if bare in _CVLFACE_YAMLS:
        advice = f", or keep CVLface's model.yaml beside it{advice}"
    feed = settle(found, given, advice)
    variables = variables_from_state_dict(state_dict, feed.color)
    if bare == "features." and feed.pixels == "unit":
        variables = _with_variance_added(variables, _MAGFACE_EPSILON - NORM_EPSILON)
    architecture = dataclasses.replace(architecture, pixels=feed.pixels)
    family = _FAMILY_NAMES[architecture.family]
    description = f"{architecture.name}, {family} family, {feed} ({feed.how})"
    return Weights(architecture, variables, description, path, feed.notes, metadata)


def _with_variance_added(variables: dict[str, Any], amount: float) -> Any:
    """BatchNorm sees only the sum of its variance and its epsilon."""
    return traverse_util.path_aware_map(
        lambda path, value: value + np.float32(amount) if path[-1] == "var" else value, variables
    )


def _locate(source: str) -> Path:
    path = Path(source)
    if path.is_file():
        return path
    if not path.exists():
        # A mistyped path must not be sent to the hub.
        is_path = path.parent.exists() or path.suffix in _FILE_SUFFIXES
        if is_path or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
            raise HairjaxError(
                f"{source} does not exist: give a run folder, a checkpoint or a Hugging Face id"
            )
        path = _download(source)
    for name in _NAMES_IN_FOLDER:
        if (path / name).is_file():
            return path / name
    raise HairjaxError(
        f"{source} holds none of {', '.join(_NAMES_IN_FOLDER)}: give the checkpoint file itself"
    )


def _download(hub_id: str) -> Path:
    """Fetch the weights and their configuration, and none of the repository's code."""
    import huggingface_hub

    wanted = ["model.safetensors", *_CVLFACE_YAMLS["model.net."]]
    try:
        return Path(huggingface_hub.snapshot_download(hub_id, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise HairjaxError(
            f"{hub_id} is no file here, and Hugging Face did not give it "
            f"({type(error).__name__}): check the name and the connection"
        ) from error


def _by_names(prefix: str, bare: str, architecture: Architecture) -> Findings:
    """Many trainers have copied insightface's network, so its names need a known prefix too."""
    known: dict[str, str] = {}
    maker = _FAMILY_NAMES[architecture.family]
    if bare in _CVLFACE_YAMLS:
        maker, known = "CVLface", {"pixels": "signed"}
    elif architecture.family == "adaface":
        known = {"pixels": "signed"} | ({"color": "bgr"} if bare == "model." else {})
    elif prefix.replace("_orig_mod.", "") in _MAGFACE_PREFIXES:
        maker, known = "MagFace", {"color": "bgr", "pixels": "unit"}
    elif not bare:
        known = {"color": "rgb", "pixels": "signed"}
    return {name: Evidence(value, f"by {maker}'s tensor names") for name, value in known.items()}


def _by_yaml(weights: Path, prefix: str) -> Findings:
    for name in _CVLFACE_YAMLS.get(prefix, ()):
        if (path := weights.parent / name).is_file():
            try:
                color = yaml.safe_load(path.read_bytes()).get("color_space", "").lower()
            except (yaml.YAMLError, AttributeError):
                raise HairjaxError(f"{path} beside it is damaged: restore it") from None
            return {"color": Evidence(color, f"by {name}")} if color in COLORS else {}
    return {}
