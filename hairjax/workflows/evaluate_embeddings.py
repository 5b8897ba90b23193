"""Embeddings for an audit: the user's own, those that hairjax saved, or new ones from a model."""

import dataclasses
import hashlib
import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from hairjax.data import Dataset
from hairjax.data.text import brief, unreadable
from hairjax.errors import HairjaxError
from hairjax.files import atomic
from hairjax.report.audit.evaluation import Source

if TYPE_CHECKING:
    from hairjax.inference import Model

FORMAT_VERSION = 1
FOLDER = "embeddings"

Order = Literal["manifest", "row"]

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Embedded:
    """A matcher's embeddings of the chosen images. `origin` names them in a message."""

    source: Source
    values: Float[np.ndarray, "images width"]
    origin: str


@dataclasses.dataclass(frozen=True)
class _Saved:
    """The arrays of a saved `.npz`. An embedding belongs to an image's bytes, not to its path."""

    embeddings: np.ndarray
    paths: np.ndarray
    image_hashes: np.ndarray
    name: Any
    description: Any
    fingerprint: Any
    flip: Any


def own_embeddings(
    given: Any, name: str, whole: Dataset, chosen: Dataset, order: Order | None, has_images: bool
) -> Embedded:
    """An array or `.npy` file in the order of `whole`, or a saved `.npz`, cut down to `chosen`."""
    is_file = isinstance(given, str | Path)
    origin = str(given) if is_file else f"the embeddings {brief(name)}"
    values = _load(Path(given)) if is_file else np.asarray(given)
    if isinstance(values, _Saved):
        source = Source(str(values.name), str(values.description), str(values.fingerprint))
        return Embedded(source, _matched(values, chosen, origin, has_images), origin)
    if values.ndim != 2:
        raise HairjaxError(f"{origin} has shape {values.shape}: give one row for each image")
    rows = _rows(whole, len(values), order, origin)
    if chosen is not whole:
        rows = rows[pd.Index(whole.manifest["path"]).get_indexer(chosen.manifest["path"])]
    if not np.array_equal(rows, np.arange(len(values))):
        values = values[rows]
    return describe_embeddings(values, name, origin)


def describe_embeddings(values: np.ndarray, name: str, origin: str) -> Embedded:
    digest = hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()
    return Embedded(Source(name, f"embeddings of width {values.shape[1]}", digest), values, origin)


def model_embeddings(
    model: "Model",
    dataset: Dataset,
    flip: bool,
    out: Path,
    runs: Sequence[Path],
    earlier: Sequence[Path],
) -> Embedded:
    """Embed the images that no audit in `out`, in `earlier` or of `runs` has, and save them all."""
    from hairjax.inference import embed_dataset  # Flax is slow to import.
    from hairjax.runs.folder import EVALUATION

    ending = f"-{model.fingerprint[:12]}{'' if flip else '-no-flip'}.npz"
    target = out / FOLDER / (re.sub(r"[^\w-]", "_", model.name)[:40] + ending)
    audits = [out, *earlier, *(run / EVALUATION for run in runs)]
    files = [file for folder in audits for file in (folder / FOLDER).glob(f"[!.]*{ending}")]
    parts = [saved for file in files if (saved := _reusable(file, model, flip))]

    hashes, paths = dataset.content_hashes, np.char.encode(dataset.manifest["path"].to_numpy(str))
    known = np.concatenate([hashes[:0], *(part.image_hashes for part in parts)])
    is_new = ~np.isin(hashes, known)
    if not is_new.all():
        logger.info(f"{model.name}: reusing the saved embeddings of {(~is_new).sum():,} images")
    new = [embed_dataset(model, dataset.select(is_new), flip)] if is_new.any() else []
    pool = np.concatenate([*(part.embeddings for part in parts), *new])
    distinct, places = np.unique(np.concatenate([known, hashes[is_new]]), return_index=True)
    values = pool[places[np.searchsorted(distinct, hashes)]]

    description = f"{model.description}; {'with' if flip else 'without'} test-time flip"
    source = Source(model.name, description, model.fingerprint)
    # Rows of an earlier selection stay, so that going back to it costs nothing.
    rows = [(values, paths, hashes), *((p.embeddings, p.paths, p.image_hashes) for p in parts)]
    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    kept = np.sort(np.unique(columns[1], return_index=True)[1])
    saved = _Saved(*(column[kept] for column in columns), *dataclasses.astuple(source), flip)  # type: ignore[call-arg]
    with atomic(target) as scratch:
        np.savez(scratch, format_version=FORMAT_VERSION, **vars(saved))
    return Embedded(source, values, f"the output of {model.name}")


def _reusable(path: Path, model: "Model", flip: bool) -> _Saved | None:
    try:
        saved = _load(path)
    except HairjaxError:
        logger.warning(f"{path} cannot be read, so its images are embedded again")
        return None
    is_same = isinstance(saved, _Saved) and saved.fingerprint == model.fingerprint
    return saved if is_same and saved.flip == flip else None  # type: ignore[return-value, union-attr]


def _load(path: Path) -> np.ndarray | _Saved:
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            version = int(stored["format_version"])
            if version <= FORMAT_VERSION:
                return _Saved(*(stored[field.name] for field in dataclasses.fields(_Saved)))
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, KeyError, EOFError, SyntaxError, zipfile.BadZipFile):
        raise HairjaxError(
            f"{path} is not a whole array of numbers: write it with numpy.save, a row per image"
        ) from None
    raise HairjaxError(f"{path} has the newer format version {version}: upgrade hairjax")


def _matched(saved: _Saved, dataset: Dataset, origin: str, has_images: bool) -> np.ndarray:
    paths = dataset.manifest["path"]
    rows = pd.Index(np.char.decode(saved.paths)).get_indexer(paths)
    is_wrong = rows < 0
    if has_images:
        is_wrong |= saved.image_hashes[rows] != dataset.content_hashes
    if is_wrong.any():
        raise HairjaxError(
            f"{origin} was not computed from {is_wrong.sum():,} of these images, such as "
            f"{brief(paths[is_wrong].iloc[0])}: give the model, or select its images with --where"
        )
    return saved.embeddings[rows]


def _rows(dataset: Dataset, length: int, order: Order | None, origin: str) -> np.ndarray:
    """Each image's row among a user's `length` embeddings."""
    row = dataset.manifest["row"].to_numpy() if "row" in dataset.manifest else None
    if order == "row":
        if row is None or not 0 <= row.min() <= row.max() < length:
            raise HairjaxError(
                f"--embeddings-order row needs a `row` column in {dataset.source} that gives each "
                f"image one of the {length:,} rows of {origin}: fill it in, or use manifest order"
            )
        return row
    if order is None and row is not None and (np.diff(row[row >= 0]) < 0).any():
        raise HairjaxError(
            f"the `row` column shows that {dataset.source} was reordered, so the order of {origin} "
            "is ambiguous: add --embeddings-order manifest if it follows the table as it is now, "
            "or --embeddings-order row if it follows `row`"
        )
    if length != len(dataset):
        could_follow_row = row is not None and len(dataset) < length > row.max()
        raise HairjaxError(
            f"{origin} has {length:,} rows and {dataset.source} has {len(dataset):,} images: give "
            "one row for each image, in the manifest's order and before --where"
            + (", or add --embeddings-order row if it follows `row`" if could_follow_row else "")
        )
    return np.arange(length)
