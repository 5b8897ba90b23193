"""The files of a run, and the record that ties a folder to one config and one dataset."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import safetensors.numpy
from flax import traverse_util

from hairjax import files
from hairjax.errors import HairjaxError

FORMAT_VERSION = 1

RECORD = "run.json"
SUBJECTS = "subjects.parquet"
WEIGHTS = "model.safetensors"
CHECKPOINTS = "checkpoints"
METRICS = "metrics.csv"
TENSORBOARD = "tensorboard"
PREVIEW = "augmentation.png"
EVALUATION = "evaluation"


@dataclasses.dataclass(frozen=True)
class Record:
    """What `run.json` holds.

    Attributes:
        recipe: the config values that decide the weights.
        inputs: the fingerprint of each thing read: training set, donors, starting weights.
        config: the whole config as first given.
    """

    recipe: dict[str, Any]
    inputs: dict[str, str | None]
    config: dict[str, Any]
    architecture: dict[str, Any]
    steps: int
    images: int
    is_synthetic: bool
    versions: dict[str, str]


def is_run(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).is_file()


def read_record(folder: Path) -> Record:
    fields = files.read_record(folder / RECORD, FORMAT_VERSION)
    del fields["format_version"]
    try:
        return Record(**fields)
    except TypeError:
        raise HairjaxError(f"{folder / RECORD} is damaged: restore it") from None


def refuse_other_run(folder: Path, record: Record) -> None:
    """Pass only if `folder` holds this very run, or nothing that the run would replace."""
    advice = "choose another --workdir, or delete this one"
    if not is_run(folder):
        for name in (WEIGHTS, CHECKPOINTS, METRICS, TENSORBOARD, PREVIEW, EVALUATION):
            if (folder / name).exists():
                raise HairjaxError(f"{folder} holds {name} but no {RECORD}: {advice}")
        return
    stored = read_record(folder)
    changes = [
        f"{name} is {stored.recipe.get(name)} there and {value} here"
        for name, value in record.recipe.items()
        if stored.recipe.get(name) != value
    ]
    if changes:
        raise HairjaxError(f"{folder} holds a different config ({'; '.join(changes)}): {advice}")
    for name, fingerprint in record.inputs.items():
        if stored.inputs.get(name) != fingerprint:
            raise HairjaxError(f"{folder} holds a run on a different {name}: {advice}")


def create(folder: Path, record: Record, subjects: Sequence[str]) -> None:
    """Start a run. `subjects` are in the order of their class numbers."""
    with files.atomic(folder / SUBJECTS) as scratch:
        pyarrow.parquet.write_table(pyarrow.table({"subject": subjects}), scratch)
    files.write_record(folder / RECORD, FORMAT_VERSION, dataclasses.asdict(record))


def read_subjects(folder: Path) -> list[str]:
    return pyarrow.parquet.read_table(folder / SUBJECTS)["subject"].to_pylist()


def backbone_variables(state: dict[str, Any]) -> dict[str, Any]:
    """The part of a training state that embeds faces."""
    return {"params": state["params"]["backbone"], "batch_stats": state["batch_stats"]}


def write_weights(folder: Path, variables: dict[str, Any]) -> None:
    """Mark the run finished, by storing its backbone."""
    tensors = traverse_util.flatten_dict(variables, sep="/")
    with files.atomic(folder / WEIGHTS) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors))


def read_weights(folder: Path) -> dict[str, Any]:
    try:
        return traverse_util.unflatten_dict(safetensors.numpy.load_file(folder / WEIGHTS), "/")
    except safetensors.SafetensorError:
        raise HairjaxError(
            f"{folder / WEIGHTS} is damaged: delete it, and run the training command again to "
            "write it from the last checkpoint"
        ) from None
