"""A matcher's embeddings of a test set, and the user's own among them."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hairjax.audit.order import refuse_wrong_order
from hairjax.columns import brief
from hairjax.data import Dataset
from hairjax.data.tables import read_own_table
from hairjax.errors import HairjaxError
from hairjax.inference import cache
from hairjax.inference.loading import file_sha256
from hairjax.runs.seen import Seen, seen_in

Order = Literal["manifest", "row"]


@dataclasses.dataclass(frozen=True)
class Source:
    """A matcher or a test set, as a report names it.

    Attributes:
        fingerprint: a hash of what decides the result, however that was stored.
        sha256: that of the file, where there is one.
    """

    name: str
    description: str
    fingerprint: str
    sha256: str | None = None


@dataclasses.dataclass(frozen=True)
class Embedded:
    """A row for each chosen image. `origin` names them in a message.

    Those that an audit computed are also `saved`, in the form that its folder keeps. Those
    that an earlier audit saved come with the people whom it knew as `trained_on`.
    """

    source: Source
    values: Float[np.ndarray, "images width"]
    origin: str
    saved: cache.Saved | None = None
    trained_on: Seen | None = None


def own_embeddings(
    given: Any, name: str, whole: Dataset, chosen: Dataset, order: Order | None, check_order: bool
) -> Embedded:
    """An array or `.npy` file in the order of `whole`, or a saved `.npz`, cut down to `chosen`."""
    is_file = isinstance(given, str | Path)
    origin = str(given) if is_file else f"the array {brief(name)}"
    values = cache.load(Path(given)) if is_file else np.asarray(given)
    if isinstance(values, cache.Saved):
        source = Source(str(values.name), str(values.description), str(values.fingerprint))
        rows = _matched(values, chosen, origin)
        is_seen = np.isin(np.char.decode(values.paths[rows]), _trained_paths(Path(given)))
        seen = seen_in(chosen.select(is_seen), with_pictures=False) if is_seen.any() else None
        return Embedded(source, values.embeddings[rows], origin, trained_on=seen)
    refuse_other_array(values, origin)
    values = _take(values, _rows(whole, values.shape, order, origin))
    if check_order:
        refuse_wrong_order(values, whole.manifest, origin)
    if chosen is not whole:
        values = values[pd.Index(whole.positions).get_indexer(chosen.positions)]
    return describe_embeddings(values, name, origin, file_sha256(given) if is_file else None)


def describe_embeddings(
    values: np.ndarray, name: str, origin: str, sha256: str | None = None
) -> Embedded:
    digest = sha256 or hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()
    source = Source(name, f"embeddings of width {values.shape[1]}", digest, sha256)
    return Embedded(source, values, origin)


def refuse_other_array(values: np.ndarray, origin: str) -> None:
    """Arrays that have a row for each image, and still are not embeddings."""
    if values.ndim != 2 or not np.can_cast(values.dtype, np.float64):
        raise HairjaxError(
            f"{origin} has shape {values.shape} and type {values.dtype}: give a row of real "
            "numbers for each image"
        )
    corner = values[:128, :128].astype(np.float64)
    if len(values) == values.shape[1] > 2:
        upper = np.triu_indices(len(corner), 1)
        one, other = corner[upper], corner.T[upper]
        if np.var(one - other) < 0.1 * np.var(one):
            raise HairjaxError(
                f"{origin} is square and symmetric, so it holds scores of pairs: give the "
                "embeddings, or list the pairs in a table for --scores",
                "score_matrix",
            )
    for column in (0, -1) if len(values) > 9 and values.shape[1] else ():
        if _is_no_feature(values, column):
            raise HairjaxError(
                f"the {'last' if column else 'first'} column of {origin} is unlike the others, as "
                "an index, a label or a norm would be: remove it"
            )


def _is_no_feature(values: np.ndarray, column: int) -> bool:
    edge = values[:, column].astype(np.float64)
    rest = np.delete(values[:128], column, axis=1).astype(np.float64)
    counts_up = np.isin(np.diff(edge), (0, 1)).all() and edge[-1] > edge[0] + 3
    is_label = (edge == edge.round()).all() and rest.size and (rest != rest.round()).mean() > 0.9
    is_norm = np.allclose(np.vecdot(rest, rest), 1, atol=2e-3) and (edge > 0.1).all()
    return bool(counts_up or (np.ptp(edge) > 0 and rest.shape[1] > 8 and (is_label or is_norm)))


def _take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return values if np.array_equal(rows, np.arange(len(values))) else values[rows]


def _matched(saved: cache.Saved, dataset: Dataset, origin: str) -> Int[np.ndarray, " images"]:
    """Rows by an image's bytes, wherever it is. One that is not at hand goes by its path."""
    paths, hashes = dataset.manifest["path"], dataset.readable_hashes
    by_path = _places(np.char.decode(saved.paths), paths)
    rows = np.where(hashes == b"", by_path, _places(saved.image_hashes, hashes))
    if (is_absent := rows < 0).any():
        raise HairjaxError(
            f"{origin} was not computed from {is_absent.sum():,} of these images, such as "
            f"{brief(paths[is_absent].iloc[0])}: give the model, or select its images with --where"
        )
    return rows


def _trained_paths(saved: Path) -> list[str]:
    """The images that the audit around a saved `.npz` left out, as seen in training."""
    listed = saved.absolute().parent.parent / "left_out.csv"
    if saved.absolute().parent.name != cache.FOLDER or not listed.is_file():
        return []
    table = read_own_table(listed).reindex(columns=["path", "reason"])
    return table["path"][table["reason"] == "trained_on"].tolist()


def _places(known: np.ndarray, wanted: Any) -> Int[np.ndarray, " wanted"]:
    """Where each wanted key first stands among the known, or -1."""
    distinct, first = np.unique(known, return_index=True)
    return np.append(first, -1)[pd.Index(distinct.tolist()).get_indexer(list(wanted))]


def _rows(dataset: Dataset, shape: tuple[int, ...], order: Order | None, origin: str) -> np.ndarray:
    """Each image's row in a user's array."""
    length, width = shape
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
            + ", or add --embeddings-order row if it follows `row`" * bool(could_follow_row)
            + "; it may need transposing" * (width == len(dataset))
        )
    return np.arange(length)
