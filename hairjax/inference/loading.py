"""From a run folder or a published file to a `Matcher`."""

import hashlib
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from hairjax import devices
from hairjax.errors import HairjaxError
from hairjax.inference.matcher import Matcher
from hairjax.inference.network import backbone_forward
from hairjax.inference.published.onnx_file import onnx_embedder
from hairjax.inference.published.state_dict import Color
from hairjax.inference.published.weights import Weights, read_weights
from hairjax.models.backbone import Architecture, Backbone, variable_shapes
from hairjax.notes import Note, warning
from hairjax.runs import folder as runs

_ANONYMOUS_STEMS = ("model", "backbone")


def load_model(
    path: str | Path, color: Color | None = None, backbone: nn.Module | None = None
) -> Matcher:
    """Open a matcher.

    Args:
        path: a run folder, a published checkpoint, an ONNX file or a Hugging Face id.
        color: the channel order that a published model expects, where its file does not tell.
        backbone: the module of a run that was trained with `Custom(backbone=...)`.
    """
    devices.setup()
    if _is_onnx(path):
        forward, description = onnx_embedder(path, color)
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(description.encode())
        return Matcher(_name(path), description, digest.hexdigest(), forward)

    weights = load_weights(path, color, backbone)
    forward = backbone_forward(backbone or Backbone(weights.architecture), weights.variables)  # type: ignore[arg-type]
    folder = _run_folder(path)
    return Matcher(
        _name(folder or path),
        weights.description,
        fingerprint(weights.variables),
        forward,
        frozenset(runs.read_subjects(folder)) if folder else None,
        _run_notes(folder) if folder else (),
    )


def load_weights(
    path: str | Path, color: Color | None = None, backbone: nn.Module | None = None
) -> Weights:
    """The backbone of a run or a published checkpoint, as variables for RGB input."""
    if _is_onnx(path):
        raise HairjaxError(f"{path} can be evaluated but not trained: start from its checkpoint")
    folder = _run_folder(path)
    weights = read_weights(path, color) if folder is None else _run_weights(folder)
    if backbone is None and weights.architecture is None:
        raise HairjaxError(
            f"{path} has a backbone of your own, and a run folder holds no code: in Python, pass "
            "the module to load_model as `backbone`, or audit it with `hairjax train --eval.path`",
            "needs_backbone",
        )
    if backbone and jax.tree.map(np.shape, weights.variables) != variable_shapes(backbone):
        raise HairjaxError(f"{path} was trained with another backbone: give the one that it had")
    return weights


def _run_weights(folder: Path) -> Weights:
    record = runs.read_record(folder)
    fields: Any = {
        k: tuple(v) if isinstance(v, list) else v for k, v in record.architecture.items()
    }
    architecture = Architecture(**fields) if fields else None
    if runs.is_finished(folder):
        step, variables = record.steps, runs.read_weights(folder)
    else:
        step, variables = _latest_checkpoint(folder)
    name = architecture.name if architecture else "A custom backbone"
    steps = f"{step:,}" if step == record.steps else f"{step:,} of {record.steps:,}"
    description = f"{name}, trained for {steps} steps on {record.images:,} images"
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


def _run_notes(folder: Path) -> tuple[Note, ...]:
    unfinished = "{model} is unfinished: this is its latest checkpoint."
    notes = [warning("unfinished_run", unfinished)] * (not runs.is_finished(folder))
    if runs.read_record(folder).is_synthetic:
        notes.append(warning("synthetic_training", "{model} was trained on synthetic faces."))
    return tuple(note.about(_name(folder)) for note in notes)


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
