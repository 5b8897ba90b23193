"""Arrays kept beside a manifest, one entry per image, read from disk as they are needed."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from hairjax.crops import CROP
from hairjax.errors import HairjaxError

# Each kind's shape per image, its NumPy type characters, and the value that says "missing".
# No hair covers a whole crop, so a mask with every bit set can stand for no mask.
NO_MASK = 255
KINDS: dict[str, tuple[tuple[int, int], str, float]] = {
    "landmarks": ((68, 2), "efd", np.nan),
    "masks": ((CROP, CROP // 8), "B", NO_MASK),
}
_BLOCK = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class SideFile:
    """A `.npy` file, and for each image of a dataset its row there (-1 for none).

    `length` is the number of rows that the file must have, where that is known.
    """

    kind: str
    path: Path
    rows: Int[np.ndarray, " n"]
    length: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SideFile, (self.kind, self.path, self.rows, self.length)  # Without the memmap.

    def select(self, positions: Int[np.ndarray, " m"]) -> "SideFile":
        return dataclasses.replace(self, rows=self.rows[positions])

    def take(self, positions: Int[np.ndarray, " m"] | slice) -> np.ndarray:
        rows = self.rows[positions]
        values = self._array[np.maximum(rows, 0)]
        values[rows < 0] = KINDS[self.kind][2]
        return values

    def blocks(self) -> Iterator[np.ndarray]:
        """Every image's entry, a few thousand at a time."""
        for start in range(0, max(len(self.rows), 1), _BLOCK):
            yield self.take(slice(start, start + _BLOCK))

    @functools.cached_property
    def _array(self) -> np.ndarray:
        shape, types, _ = KINDS[self.kind]
        try:
            array = np.asarray(np.lib.format.open_memmap(self.path, mode="r"))
        except (OSError, ValueError, SyntaxError, TokenError):
            raise HairjaxError(
                f"{self.path} is missing, cut short or not a NumPy array: restore or remove it"
            ) from None
        if array.shape[1:] != shape or array.dtype.char not in types:
            raise HairjaxError(
                f"{self.path} is {array.dtype} of shape {array.shape}: save it as "
                f"{np.dtype(types[0])} of shape (images, {shape[0]}, {shape[1]})"
            )
        needed = int(self.rows.max(initial=0)) + 1
        if len(array) < needed or self.length not in (None, len(array)):
            raise HairjaxError(
                f"{self.path} has {len(array):,} rows where the table needs "
                f"{self.length or needed:,}: restore the file that belongs to this table, or give "
                "the table a `row` column that indexes it"
            )
        return array


def pack_masks(masks: Bool[np.ndarray, "n 112 112"]) -> UInt8[np.ndarray, "n 112 14"]:
    """Masks as `masks.npy` stores them. Fill the entry of an image without one with `NO_MASK`."""
    return np.packbits(masks, axis=-1)


def unpack_masks(packed: UInt8[np.ndarray, "n 112 14"]) -> Bool[np.ndarray, "n 112 112"]:
    is_known = ~np.isnan(mask_area(packed))
    return np.unpackbits(packed * is_known[:, None, None], axis=-1).view(bool)


def mask_area(packed: UInt8[np.ndarray, "n 112 14"]) -> Float[np.ndarray, " n"]:
    """The share of the crop that each mask covers, NaN for no mask."""
    words = np.ascontiguousarray(packed).reshape(-1, CROP * CROP // 8).view(np.uint64)
    pixels = np.bitwise_count(words).sum(axis=1)
    return np.where(pixels == CROP * CROP, np.nan, pixels / CROP**2).astype(np.float32)
