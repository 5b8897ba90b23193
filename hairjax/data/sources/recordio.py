"""MXNet RecordIO, as CASIA-WebFace and MS1M are distributed, read in place without MXNet."""

import os
import struct
import warnings
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int
from tqdm import tqdm

from hairjax.columns import brief, text_column
from hairjax.data.images import MAX_IMAGE_BYTES
from hairjax.data.sources.listing import Listing
from hairjax.errors import HairjaxError

_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER_BYTES = 24
_EXACT_IN_FLOAT32 = 1 << 24
_BLOCK = 1 << 16
# A record's framing, its header, and the first of the labels that may follow the header.
_START = np.dtype(
    {
        "names": ["magic", "framing", "labels", "scalar", "first"],
        "formats": ["S4", "<u4", "<u4", "<f4", "<f4"],
        "offsets": [0, 4, 8, 12, 32],
    }
)


class RecordFile:
    """A `.rec` file with its `.idx`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._bytes = os.fstat(self._descriptor).st_size
        self.keys, self._offsets = _read_index(path.with_suffix(".idx"))

    def read(self, key: str) -> bytes:
        payload, _ = self._payload(self._find(key))
        return payload[_HEADER_BYTES + 4 * int.from_bytes(payload[:4], "little") :]

    def size(self, key: str) -> int:
        index = self._find(key)
        return self._framing(index, int(self._offsets[index]))[1]

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Each record's first label, and whether it holds nothing but labels."""
        order = np.argsort(self._offsets, kind="stable")
        labels, is_bare = np.empty(len(order), np.float32), np.empty(len(order), bool)
        blocks = range(0, len(order), _BLOCK)
        for start in tqdm(blocks, desc="Reading labels", delay=2, leave=False, disable=None):
            block = order[start : start + _BLOCK]
            labels[block], is_bare[block] = self._labels_of(block)
        if self._payload(order[-1])[1] < self._bytes:
            raise HairjaxError(
                f"{self.path.with_suffix('.idx')} stops at record {self.keys[order[-1]]}, before "
                f"the end of {self.path.name}: download it again"
            )
        return labels, is_bare

    def _labels_of(self, block: Int[np.ndarray, " n"]) -> tuple[np.ndarray, np.ndarray]:
        # Read, not mapped: mapping would count the whole file as this process's memory.
        offsets, size = self._offsets[block], _START.itemsize
        raw = [os.pread(self._descriptor, size, at).ljust(size) for at in offsets.tolist()]
        starts = np.frombuffer(bytearray().join(raw), _START)
        lengths = starts["framing"].astype(np.int64)  # Huge where a split record's flag is set.
        is_plain = (starts["magic"] == _MAGIC) & (lengths <= MAX_IMAGE_BYTES)
        for place in np.flatnonzero(~is_plain | (offsets + 8 + lengths > self._bytes)):
            payload, _ = self._payload(block[place])
            starts[place] = np.frombuffer((bytes(8) + payload[:size]).ljust(size), _START, 1)[0]
            lengths[place] = len(payload)
        bodies = lengths - _HEADER_BYTES - 4 * starts["labels"].astype(np.int64)
        if (bodies < 0).any():
            raise self._damaged(block[(bodies < 0).argmax()], "is damaged")
        has_vector = starts["labels"] > 0
        return np.where(has_vector, starts["first"], starts["scalar"]), has_vector & (bodies == 0)

    def _find(self, key: str) -> int:
        number = int(key) if key.isdecimal() and len(key) < 19 else -1
        index = int(self.keys.searchsorted(number))
        if index == len(self.keys) or self.keys[index] != number:
            raise HairjaxError(f"{self.path} has no record {brief(key)}: mend the manifest's path")
        return index

    def _payload(self, index: int) -> tuple[bytes, int]:
        """A record's data, and the offset where the next record starts."""
        start = offset = int(self._offsets[index])
        parts: list[bytes] = []
        while True:
            kind, length = self._framing(index, offset)
            if (kind in (_WHOLE, _FIRST)) == bool(parts):
                raise self._damaged(index, "is damaged")
            if offset + length - start > MAX_IMAGE_BYTES:
                raise self._damaged(index, f"is over the limit of {MAX_IMAGE_BYTES >> 20} MiB")
            parts.append(os.pread(self._descriptor, length, offset + 8))
            offset += 8 + length + -length % 4
            if kind in (_WHOLE, _LAST):
                # The writer splits the data where the magic number occurs, and leaves it out.
                return _MAGIC.join(parts), offset

    def _framing(self, index: int, offset: int) -> tuple[int, int]:
        framing = os.pread(self._descriptor, 8, offset)
        kind, length = divmod(int.from_bytes(framing[4:], "little"), 1 << _LENGTH_BITS)
        if len(framing) == 8 and (framing[:4] != _MAGIC or kind > _LAST):
            raise self._damaged(index, "is damaged, or is not where the .idx says")
        if offset + 8 + length > self._bytes:
            raise self._damaged(index, f"is cut short, as the file ends at byte {self._bytes:,}")
        return kind, length

    def _damaged(self, index: int, fault: str) -> HairjaxError:
        return HairjaxError(
            f"{self.path}: record {self.keys[index]} {fault}: download the .rec and .idx again"
        )


def list_records(path: Path) -> Listing:
    """A row per image record, in key order. The subject is the record's label."""
    records = RecordFile(path)
    keys, (labels, is_bare) = records.keys, records.labels()
    # Only an empty body marks insightface's header record: images may carry label vectors too.
    if keys[0] == 0 and is_bare[0]:
        is_exact = labels[0] < _EXACT_IN_FLOAT32
        is_image = (keys > 0) & (keys < labels[0]) if is_exact else ~is_bare
        if is_exact and (is_image.sum() != labels[0] - 1 or not is_bare[~is_image].all()):
            raise HairjaxError(
                f"{path}: its header record promises {labels[0] - 1:,.0f} images, which is not "
                "what the .idx lists: download the .rec and .idx again"
            )
        keys, labels = keys[is_image], labels[is_image]
    with np.errstate(invalid="ignore"):
        is_class = (labels >= 0) & (labels < _EXACT_IN_FLOAT32) & (labels == np.floor(labels))
    if not is_class.all():
        raise HairjaxError(
            f"{path}: record {keys[~is_class][0]} has the label {labels[~is_class][0]}: "
            f"pack the images with a whole number under {_EXACT_IN_FLOAT32:,} for each person"
        )
    rows = {"path": f"{path.name}#" + text_column(keys), "subject": text_column(labels.astype(int))}
    return Listing(pd.DataFrame(rows), path.parent, {path.name: records})


def _read_index(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Keys in ascending order, and their offsets."""
    if not path.exists():
        raise HairjaxError(f"{path} is missing: put the .idx that came with the .rec beside it")
    try:
        with warnings.catch_warnings(action="ignore"):
            index = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig")
    except ValueError:
        index = np.empty((0, 0), np.int64)
    if index.shape[1] != 2 or index.min() < 0 or index.max() >= 1 << 60:
        raise HairjaxError(f"{path} is not lines of a key and an offset: download it again")
    order = np.argsort(index[:, 0], kind="stable")
    keys, offsets = index[order, 0], index[order, 1]
    if not (np.diff(keys).all() and np.diff(np.sort(offsets)).all()):
        raise HairjaxError(f"{path} lists a key or an offset twice: download it again")
    return keys, offsets
