"""Finding a published checkpoint, its colour order, and the backbone in it."""

import logging
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy
import yaml

from hairjax.errors import HairjaxError
from hairjax.inference.published.state_dict import (
    Color,
    StateDict,
    architecture_from_state_dict,
    split_prefix,
    variables_from_state_dict,
)
from hairjax.inference.published.torch_file import read_state_dict
from hairjax.models.backbone import Architecture

logger = logging.getLogger(__name__)

_FAMILY_NAMES = {"adaface": "AdaFace", "insightface": "insightface"}
_FILE_SUFFIXES = (".ckpt", ".pt", ".pth", ".safetensors", ".onnx", ".bin", ".npy")
_NAMES_IN_FOLDER = ("model.safetensors", "model.pt", "backbone.pth")
_CVLFACE_CONFIGS = ("model.yaml", "pretrained_model/model.yaml", "config.json")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, EOFError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, OverflowError),
)


class Weights(NamedTuple):
    """A backbone that takes RGB, and one line on what it was read from.

    A run with a user's own backbone has no `architecture`.
    """

    architecture: Architecture | None
    variables: dict[str, Any]
    description: str


def read_weights(source: str | Path, color: Color | None = None) -> Weights:
    """Read an AdaFace, CVLface or insightface checkpoint.

    Args:
        source: a PyTorch or safetensors file, a folder that holds one, or a Hugging Face id.
        color: the channel order that the network was trained on, where the file cannot tell.
    """
    if color not in ("rgb", "bgr", None):
        raise HairjaxError(f"color is {color!r}: give 'rgb' or 'bgr'")
    path = _locate(str(source))
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
        file.seek(0)
        try:
            tensors = safetensors.numpy.load_file(path) if is_safetensors else None
            state_dict: StateDict = read_state_dict(file) if tensors is None else tensors
            architecture = architecture_from_state_dict(state_dict)
            color, evidence = _choose_color(color, path, architecture, split_prefix(state_dict)[0])
            variables = variables_from_state_dict(state_dict, color)
        except HairjaxError as error:
            raise HairjaxError(f"{source}: {error}", error.kind, path=source) from None
        except _DAMAGE as error:
            raise HairjaxError(
                f"{source} is damaged or is no checkpoint ({type(error).__name__}): "
                "download it again"
            ) from error
    family = _FAMILY_NAMES[architecture.family]
    description = f"{architecture.name}, {family} family, {color.upper()} input ({evidence})"
    return Weights(architecture, variables, description)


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

    wanted = ["model.safetensors", *_CVLFACE_CONFIGS]
    try:
        return Path(huggingface_hub.snapshot_download(hub_id, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise HairjaxError(
            f"{hub_id} is no file here, and Hugging Face did not give it "
            f"({type(error).__name__}): check the name and the connection"
        ) from error


def _choose_color(
    given: Color | None, path: Path, architecture: Architecture, prefix: str
) -> tuple[Color, str]:
    """The channel order, and how it is known."""
    prefix = re.sub(r"\b(module|_orig_mod)\.", "", prefix)
    found: tuple[Color, str] | None = None
    if prefix.endswith("net."):
        found = _cvlface_color(path.parent)
    if not found and architecture.family == "insightface":
        found = "rgb", "by insightface's tensor names"
    if not found and prefix == "model.":
        found = "bgr", "by AdaFace's tensor names"

    if given and found and given != found[0]:
        logger.warning(
            "%s takes %s %s, but is fed %s as you asked",
            *(path, found[0].upper(), found[1], given.upper()),
        )
        return given, f"as given, although {found[0].upper()} {found[1]}"
    if found:
        return found
    if given:
        return given, "as given"
    raise HairjaxError(
        "it does not say whether it takes RGB or BGR: keep CVLface's model.yaml beside it, or set "
        "--color (in training, --model.init_color) to rgb (usual for CVLface) or bgr (AdaFace)"
    )


def _cvlface_color(folder: Path) -> tuple[Color, str] | None:
    for name in _CVLFACE_CONFIGS:
        if not (folder / name).is_file():
            continue
        try:
            config = yaml.safe_load((folder / name).read_bytes())  # JSON is YAML too.
            color = config.get("conf", config).get("color_space", "").lower()
        except (yaml.YAMLError, AttributeError):
            raise HairjaxError(f"{folder / name} beside it is damaged: restore it") from None
        if color in ("rgb", "bgr"):
            return color, f"by {name}"
    return None
