"""From a run folder or a published file to a `Model`."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hairjax import devices
from hairjax.errors import HairjaxError
from hairjax.inference.model import Model, backbone_forward
from hairjax.inference.published import Weights, onnx_embedder, read_weights
from hairjax.inference.published.state_dict import Color
from hairjax.models.backbone import Architecture
from hairjax.runs import folder as runs

_ANONYMOUS_STEMS = ("model", "backbone")


def load_model(path: str | Path, color: Color | None = None) -> Model:
    """Open a matcher.

    Args:
        path: a run folder, a published checkpoint, an ONNX file or a Hugging Face id.
        color: the channel order that a published model expects, where its file does not tell.
    """
    devices.setup()
    if _is_onnx(path):
        forward, description = onnx_embedder(path, color)
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(description.encode())
        return Model(_name(path), description, digest.hexdigest(), forward)

    weights = load_weights(path, color)
    forward = backbone_forward(weights.architecture, weights.variables)
    folder = _run_folder(path)
    return Model(
        _name(folder or path),
        weights.description,
        fingerprint(weights.variables),
        forward,
        frozenset(runs.read_subjects(folder)) if folder else None,
        _run_notes(folder) if folder else (),
    )


def load_weights(path: str | Path, color: Color | None = None) -> Weights:
    """The backbone of a run or a published checkpoint, as variables for RGB input."""
    if _is_onnx(path):
        raise HairjaxError(f"{path} can be evaluated but not trained: start from its checkpoint")
    folder = _run_folder(path)
    if folder is None:
        return read_weights(path, color)
    record = runs.read_record(folder)
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in record.architecture.items()}
    architecture = Architecture(**fields)  # type: ignore[arg-type]
    if runs.is_finished(folder):
        step, variables = record.steps, runs.read_weights(folder)
    else:
        step, variables = _latest_checkpoint(folder)
    steps = f"{step:,}" if step == record.steps else f"{step:,} of {record.steps:,}"
    description = f"{architecture.name}, trained for {steps} steps on {record.images:,} images"
    return Weights(architecture, variables, description)


def fingerprint(variables: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(variables):
        digest.update(f"{jax.tree_util.keystr(path)}{leaf.shape}".encode())
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()


def _latest_checkpoint(folder: Path) -> tuple[int, dict[str, Any]]:
    from hairjax.runs.checkpoints import Checkpoints  # Orbax is slow to import.

    if (folder / runs.CHECKPOINTS).is_dir():
        with Checkpoints(folder, read_only=True) as checkpoints:
            if checkpoints.step:
                return checkpoints.step, runs.backbone_variables(checkpoints.restore())
    raise HairjaxError(f"{folder} has no checkpoint yet: run its training command again")


def _run_notes(folder: Path) -> tuple[str, ...]:
    notes = {
        "Its training is unfinished: this is its latest checkpoint.": not runs.is_finished(folder),
        "It was trained on synthetic faces.": runs.read_record(folder).is_synthetic,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _run_folder(path: str | Path) -> Path | None:
    folder = Path(path).parent if Path(path).name == runs.WEIGHTS else Path(path)
    return folder if runs.is_run(folder) else None


def _is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def _name(path: str | Path) -> str:
    full = Path(path).resolve()
    if not full.is_file():
        return full.name
    return full.parent.name if full.stem in _ANONYMOUS_STEMS else full.stem
