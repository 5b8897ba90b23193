"""The files of a run, and the record that ties a folder to one config and one dataset."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import safetensors.numpy
from flax import traverse_util

from hairjax import files
from hairjax.config import Config
from hairjax.errors import HairjaxError
from hairjax.runs import identity

FORMAT_VERSION = 3

RECORD = "run.json"
SUBJECTS = "subjects.parquet"
WEIGHTS = "model.safetensors"
CHECKPOINTS = "checkpoints"
METRICS = "metrics.csv"
TENSORBOARD = "tensorboard"
PREVIEW = "augmentation.png"
EVALUATION = "evaluation"
SEEN_NAMES = "seen_names.npy"
SEEN_PICTURES = "seen_pictures.npy"
NOT_DONORS = "not_donors.json"
AUDITED = "audited.json"
REPORT = "report.html"

WRITE_AGAIN = "run the training command again, which writes it anew"


@dataclasses.dataclass(frozen=True)
class Record:
    """What `run.json` holds.

    Attributes:
        recipe: the config values that decide the weights.
        inputs: the fingerprint of each thing read: training set, donors, starting weights.
        config: the whole config as first given.
        architecture: empty for a user's own backbone.
    """

    recipe: dict[str, Any]
    inputs: dict[str, str | None]
    config: dict[str, Any]
    architecture: dict[str, Any]
    steps: int
    images: int
    is_synthetic: bool
    versions: dict[str, str]
    format_version: int = FORMAT_VERSION


def is_run(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def find_run(model: str | Path) -> Path | None:
    """The run that a model's path names, by its folder or by its weights."""
    folder = Path(model).parent if Path(model).name == WEIGHTS else Path(model)
    return folder.resolve() if is_run(folder) else None


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).is_file()


def read_record(folder: Path) -> Record:
    fields = files.read_record(folder / RECORD, FORMAT_VERSION)
    try:
        if (
            fields["format_version"] == 1
        ):  # Its recipe has the fields that other fields switch off, too.
            fields["recipe"] = identity.recipe(Config().override(fields["recipe"]))
        return Record(**fields)
    except (TypeError, KeyError):
        raise files.damaged(folder / RECORD, "restore it") from None


def read_inputs(folder: Path) -> dict[str, Any]:
    """The fingerprints of what the run in `folder` reads, if there is one."""
    return read_record(folder).inputs if is_run(folder) else {}


def refuse_other_run(folder: Path, record: Record) -> None:
    """Pass only if `folder` holds this very run, or nothing that the run would replace."""
    written: tuple[str, ...] = WEIGHTS, CHECKPOINTS, METRICS, TENSORBOARD, PREVIEW, EVALUATION
    written += SUBJECTS, SEEN_NAMES, SEEN_PICTURES, NOT_DONORS, AUDITED, REPORT
    files.refuse_foreign(folder, written, "--workdir", marks=[RECORD])
    if is_run(folder):
        stored = read_record(folder)
        if changes := identity.changes(stored.recipe, record.recipe):
            raise HairjaxError(
                f"{folder} holds a different config ({'; '.join(changes)}): choose another "
                "--workdir, or delete this one",
                "other_recipe",
                folder=folder,
            )
        refuse_other_inputs(folder, stored.inputs, record.inputs)


def refuse_other_inputs(folder: Path, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for name, fingerprint in given.items():
        if stored.get(name) != fingerprint:
            advice = "restore it, or choose another --workdir"
            message = f"{folder} was trained on a different {name}: {advice}"
            raise HairjaxError(message, "other_inputs", folder=folder, input=name)


def create(folder: Path, record: Record) -> None:
    """Start a run. This comes before all its other files, which it marks as the run's."""
    files.write_record(folder / RECORD, FORMAT_VERSION, dataclasses.asdict(record))


def write_subjects(folder: Path, subjects: Sequence[str]) -> None:
    """`subjects` are in the order of their class numbers."""
    with files.atomic(folder / SUBJECTS) as scratch:
        pyarrow.parquet.write_table(pyarrow.table({"subject": subjects}), scratch)


def read_subjects(folder: Path) -> list[str]:
    try:
        return pyarrow.parquet.read_table(folder / SUBJECTS)["subject"].to_pylist()
    except (pyarrow.ArrowException, OSError, KeyError):
        raise files.damaged(folder / SUBJECTS, WRITE_AGAIN) from None


def backbone_variables(state: dict[str, Any]) -> dict[str, Any]:
    """The part of a training state that embeds faces."""
    statistics = {"batch_stats": state["batch_stats"]} if state["batch_stats"] else {}
    return {"params": state["params"]["backbone"], **statistics}


def write_weights(folder: Path, variables: dict[str, Any]) -> None:
    """Mark the run finished, by storing its backbone."""
    tensors = traverse_util.flatten_dict(variables, sep="/")
    with files.atomic(folder / WEIGHTS) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors))


def read_weights(folder: Path) -> dict[str, Any]:
    try:
        return traverse_util.unflatten_dict(safetensors.numpy.load_file(folder / WEIGHTS), "/")
    except safetensors.SafetensorError:
        advice = "delete it, and run the training command again to write it from the checkpoint"
        raise files.damaged(folder / WEIGHTS, advice) from None
