"""Checked embeddings with their labels, on the host and as tiles on the device.

Scoring works with the cosine distance 1 − cos = ‖x − y‖² / 2 of unit vectors. Written so, it does
not change when both vectors are shifted, and shifting them to their mean keeps float32 accurate
when all scores are close to 1, as they are for an untrained network.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Float64, Int, Int32

from hairjax import devices
from hairjax.crops import map_batches
from hairjax.errors import HairjaxError
from hairjax.scoring.labels import Labels

MAX_WIDTH = 8192
PADDING = -1

_PAIRS_AT_ONCE = 1 << 16

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# GPUs multiply float32 at lower precision unless asked.
product = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def jit64(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`jax.jit` with 64-bit types, whatever the rest of the program uses."""
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with jax.enable_x64(True):
            return compiled(*args, **kwargs)

    return call


class Points(NamedTuple):
    """Unit vectors less a common centre. One shape for all tiles means one compilation."""

    offset: Float32[Array, "tile width"]
    half_square: Float32[Array, " tile"]
    subject: Int32[Array, " tile"]


def pair_products(left: Points, right: Points) -> Float32[Array, "tile tile"]:
    return product(left.offset, right.offset.T)


class Tile(NamedTuple):
    images: Int[np.ndarray, " at_most_tile"]
    points: Points


@dataclasses.dataclass(frozen=True)
class EmbeddedFaces:
    """Labelled images. `rows` places them in `embeddings`, so that a subset copies nothing."""

    embeddings: Float[np.ndarray, "rows width"]
    rows: Int[np.ndarray, " images"]
    norms: Float[np.ndarray, " images"]
    labels: Labels

    def select(self, keep: Bool[np.ndarray, " images"]) -> "EmbeddedFaces":
        return EmbeddedFaces(
            self.embeddings, self.rows[keep], self.norms[keep], self.labels.select(keep)
        )

    def raw(self, images: Int[np.ndarray, "..."]) -> Float64[np.ndarray, "... width"]:
        return self.embeddings[self.rows[images]].astype(np.float64, copy=False)

    def scores(self, first: np.ndarray, second: np.ndarray) -> Float64[np.ndarray, " pairs"]:
        """The cosines of listed pairs in float64, which have the last word on what matches."""
        if not devices.is_cpu() and len(first) > 256:
            on_device = functools.partial(_cosines, self._on_device)
            return map_batches(on_device, self.rows[first], self.rows[second], size=_PAIRS_AT_ONCE)
        scores = np.empty(len(first))
        for start in range(0, len(first), 256):
            part = slice(start, start + 256)
            x, y = self.raw(first[part]), self.raw(second[part])
            scores[part] = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
        return scores

    def sample(self, images: np.ndarray) -> Float64[np.ndarray, "sample width"]:
        """Unit vectors of a few evenly spread images: enough to find a centre."""
        few = images[:: -(-len(images) // 128)]
        return self.raw(few) / self.norms[few, None]

    @functools.cached_property
    def centre(self) -> Float32[np.ndarray, " width"]:
        return self.sample(np.arange(len(self.rows))).mean(0).astype(np.float32)

    @functools.cached_property
    def sets(self) -> dict[tuple[int, int], np.ndarray]:
        """The images of each group and category, shuffled so that any tile is a sample."""
        key = self.labels.group * self.labels.kinds + self.labels.category
        shuffled = np.random.default_rng(0).permutation(len(key))
        order = shuffled[np.argsort(key[shuffled].astype(np.int16), kind="stable")]
        keys, starts = np.unique(key[order], return_index=True)
        names = [divmod(int(key), self.labels.kinds) for key in keys]
        return dict(zip(names, np.split(order, starts[1:]), strict=False))

    @functools.cached_property
    def tile_size(self) -> int:
        """The largest size that suits the device and does not pad the sets by more than half."""
        counts = np.array([len(images) for images in self.sets.values()])
        sizes = (1024,) if devices.is_cpu() else (8192, 4096, 1024)
        fitting = (s for s in sizes if (-(-counts // s) * s).sum() <= 1.5 * counts.sum())
        return next(fitting, 256)

    @functools.cached_property
    def tiles(self) -> dict[tuple[int, int], list[Tile]]:
        return {name: self.to_device(images) for name, images in self.sets.items()}

    @functools.cached_property
    def slack(self) -> float:
        """A distance well above any error of the float32 products over the tiles."""
        halves = [tile.points.half_square for tiles in self.tiles.values() for tile in tiles]
        radius = np.sqrt(2 * np.max(jax.device_get(halves)))
        return 1e-5 * max(float(radius), 1e-3)

    @functools.cached_property
    def _on_device(self) -> Any:
        """An accelerator gets all rows in one transfer, and picks from them itself."""
        with jax.enable_x64(True):
            return self.embeddings if devices.is_cpu() else jax.device_put(self.embeddings)

    def to_device(self, images: np.ndarray) -> list[Tile]:
        size, tiles = self.tile_size, []
        for start in range(0, len(images), size):
            part = images[start : start + size]
            padded = np.resize(part, size)
            subject = np.where(np.arange(size) < len(part), self.labels.subject[padded], PADDING)
            raw, rows = self._on_device, self.rows[padded]
            if devices.is_cpu():  # Its programs then have one shape, whatever the number of images.
                raw, rows = raw.take(rows, axis=0), np.arange(size)
            points = _centre(raw, rows, self.norms[padded], self.centre, subject.astype(np.int32))
            tiles.append(Tile(part.astype(np.int32), points))
        return tiles


@jit64
def _cosines(raw: Any, first: Any, second: Any) -> Any:
    x, y = (raw[rows].astype(jnp.float64) for rows in (first, second))
    return (x * y).sum(1) / jnp.sqrt((x * x).sum(1) * (y * y).sum(1))


@jit64
def _centre(raw: Any, rows: Any, norms: Any, centre: Any, subject: Any) -> Points:
    offset = (raw[rows] / norms[:, None] - centre).astype(jnp.float32)
    return Points(offset, jnp.sum(offset**2, axis=1) / 2, subject)


def check_faces(
    embeddings: Any, labels: Labels, source: str = "embeddings", keep: np.ndarray | None = None
) -> EmbeddedFaces:
    """Refuse embeddings that have no cosine. `source` names them in the message.

    With `keep`, `labels` are those of the rows that it marks.
    """
    embeddings, images = np.asarray(embeddings), len(labels.subject if keep is None else keep)
    if embeddings.ndim != 2 or not np.can_cast(embeddings.dtype, np.float64):
        raise HairjaxError(
            f"{source} holds {embeddings.dtype} of shape {embeddings.shape}: "
            "give real numbers, one row for each image"
        )
    if len(embeddings) != images:
        raise HairjaxError(
            f"{source} has {len(embeddings):,} rows for {images:,} images: give one row for each"
        )
    if not 2 <= embeddings.shape[1] <= MAX_WIDTH:
        raise HairjaxError(
            f"{source} has width {embeddings.shape[1]:,}: give 2 to {MAX_WIDTH:,} numbers an image"
        )
    is_double = embeddings.dtype.itemsize == 8
    embeddings = np.ascontiguousarray(embeddings, np.float64 if is_double else np.float32)
    with np.errstate(all="ignore"):
        squares = np.vecdot(embeddings, embeddings)
    if (bad := np.flatnonzero(~(np.isfinite(squares) & (squares > 1e-30)))).size:
        raise HairjaxError(
            f"{source} holds NaN, infinity or only zeros for {bad.size:,} images, first in row "
            f"{bad[0]}: embed those images again, or leave them out"
        )
    rows = np.arange(images) if keep is None else np.flatnonzero(keep)
    return EmbeddedFaces(embeddings, rows, np.sqrt(squares[rows]), labels)
