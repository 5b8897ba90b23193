"""From a run folder or a published file to a `Matcher`."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from hairjax import devices
from hairjax.crops import CROP
from hairjax.errors import HairjaxError
from hairjax.inference import provenance
from hairjax.inference.matcher import Matcher, as_matcher
from hairjax.inference.network import backbone_forward
from hairjax.inference.published.feeding import Given, PerModel, given_for_each
from hairjax.inference.published.onnx_file import open_onnx
from hairjax.inference.published.weights import Weights, read_weights
from hairjax.models.backbone import Architecture, Backbone, variable_shapes
from hairjax.notes import Note, warning
from hairjax.pixels import Color, Pixels
from hairjax.runs import folder as runs
from hairjax.runs.seen import read_seen

logger = logging.getLogger(__name__)

_ANONYMOUS_STEMS = ("model", "backbone")
_RESIZED = (
    "{model} takes {side}×{side} images, and was given the 112×112 crop resized. If it was trained "
    "on another framing, audit its own embeddings with --embeddings."
)


def load_model(
    path: str | Path,
    color: Color | None = None,
    pixels: Pixels | None = None,
    backbone: nn.Module | None = None,
) -> Matcher:
    """Open a matcher.

    Args:
        path: a run folder, a published checkpoint, an ONNX file or a Hugging Face id.
        color: the channel order that a published model expects, where its file does not tell.
        pixels: likewise, its range: 0–255, 0–1, ±1, or ImageNet's mean and deviation.
        backbone: the module of a run that was trained with `Custom(backbone=...)`.
    """
    return _load(path, Given(color, pixels), backbone)


def load_models(
    models: Sequence[Any] | Mapping[str, Any], color: PerModel = None, pixels: PerModel = None
) -> list[Matcher]:
    """Open paths, matchers and functions, with one `color` and `pixels` for all or one for each."""
    names = list(models) if isinstance(models, Mapping) else [""] * len(models)
    sources = models.values() if isinstance(models, Mapping) else models
    loaded = []
    for name, model, given in zip(
        names, sources, given_for_each(names, color, pixels), strict=True
    ):
        matcher = _load(model, given) if isinstance(model, str | Path) else as_matcher(model)
        loaded.append(dataclasses.replace(matcher, name=name or matcher.name))
        logger.info(f"{loaded[-1].name}: {matcher.description}")
    return loaded


def load_weights(
    path: str | Path,
    color: Color | None = None,
    backbone: nn.Module | None = None,
    pixels: Pixels | None = None,
) -> Weights:
    """The backbone of a run or a published checkpoint, as variables for RGB input."""
    if _is_onnx(path):
        raise HairjaxError(f"{path} can be evaluated but not trained: start from its checkpoint")
    return _load_weights(path, Given(color, pixels), backbone)


def file_sha256(path: str | Path) -> str:
    return _digest(Path(path)).hexdigest()


def _load(path: str | Path, given: Given, backbone: nn.Module | None = None) -> Matcher:
    devices.setup()
    matcher = _load_onnx(Path(path), given) if _is_onnx(path) else _load_flax(path, given, backbone)
    return dataclasses.replace(matcher, notes=tuple(n.about(matcher.name) for n in matcher.notes))


def _load_onnx(path: Path, given: Given) -> Matcher:
    network, digest = open_onnx(path, given), _digest(path)
    _log(network.feed.notes, path)
    origin, notes = provenance.read(network.metadata, path)
    if network.entry.side != CROP:
        notes += (warning("resized_input", _RESIZED, side=network.entry.side),)
    sha256 = digest.hexdigest()
    digest.update(str(network).encode())  # Saved embeddings are known by these words.
    return Matcher(
        _name(path),
        f"{network} ({network.feed.how}){origin}",
        digest.hexdigest(),
        network,
        notes=network.feed.notes + notes,
        sha256=sha256,
        network=network,
        stride=network.batch_size * network.lanes,
    )


def _load_flax(path: str | Path, given: Given, backbone: nn.Module | None) -> Matcher:
    weights, folder = _load_weights(path, given, backbone), runs.find_run(path)
    module: Any = backbone or Backbone(weights.architecture)  # type: ignore[arg-type]
    origin, notes = provenance.read(weights.metadata or {}, Path(path))
    identity = fingerprint(weights.variables)
    if weights.architecture and weights.architecture.pixels != "signed":
        identity = hashlib.sha256(f"{identity} {weights.architecture.pixels}".encode()).hexdigest()
    return Matcher(
        _name(folder or path),
        weights.description + origin,
        identity,
        backbone_forward(module, weights.variables),
        trained_on=read_seen(folder) if folder else None,
        notes=weights.notes + notes,
        sha256=file_sha256(weights.file) if weights.file else None,
        network=weights,
    )


def _load_weights(path: str | Path, given: Given, backbone: nn.Module | None) -> Weights:
    if folder := runs.find_run(path):  # What hairjax trained is fed as it was, whatever is given.
        weights = _run_weights(folder)
    else:
        weights = read_weights(path, given)
        _log(weights.notes, path)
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
    file = folder / runs.WEIGHTS if runs.is_finished(folder) else None
    if file:
        step, variables = record.steps, runs.read_weights(folder)
    else:
        step, variables = _latest_checkpoint(folder)
    name = architecture.name if architecture else "A custom backbone"
    steps = f"{step:,}" if step == record.steps else f"{step:,} of {record.steps:,}"
    description = f"{name}, trained for {steps} steps on {record.images:,} images"
    kinds = ["unfinished_run"] * (not file) + ["synthetic_training"] * record.is_synthetic
    return Weights(architecture, variables, description, file, provenance.notes(kinds))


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
                return checkpoints.step, checkpoints.backbone()
    raise HairjaxError(f"{folder} has no checkpoint yet: run its training command again")


def _digest(path: Path) -> Any:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256")


def _log(notes: tuple[Note, ...], path: str | Path) -> None:
    for note in notes:
        logger.warning(note.about(str(path)))


def _is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def _name(path: str | Path) -> str:
    full = Path(path).resolve()
    if not full.is_file():
        return full.name
    return full.parent.name if full.stem in _ANONYMOUS_STEMS else full.stem
