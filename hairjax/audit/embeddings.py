"""A matcher's embeddings of a test set, and the user's own among them."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from hairjax.data import Dataset
from hairjax.data.text import brief
from hairjax.errors import HairjaxError
from hairjax.inference import cache

Order = Literal["manifest", "row"]


@dataclasses.dataclass(frozen=True)
class Source:
    """A matcher or a test set, as a report names it."""

    name: str
    description: str
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Embedded:
    """A row for each chosen image. `origin` names them in a message.

    Those that an audit computed are also `saved`, in the form that its folder keeps.
    """

    source: Source
    values: Float[np.ndarray, "images width"]
    origin: str
    saved: cache.Saved | None = None


def own_embeddings(
    given: Any, name: str, whole: Dataset, chosen: Dataset, order: Order | None, has_images: bool
) -> Embedded:
    """An array or `.npy` file in the order of `whole`, or a saved `.npz`, cut down to `chosen`."""
    is_file = isinstance(given, str | Path)
    origin = str(given) if is_file else f"the embeddings {brief(name)}"
    values = cache.load(Path(given)) if is_file else np.asarray(given)
    if isinstance(values, cache.Saved):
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


def _matched(saved: cache.Saved, dataset: Dataset, origin: str, has_images: bool) -> np.ndarray:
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
