"""Rows that may not fit in memory."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from hairjax.errors import HairjaxError

CHUNK_ROWS = 1 << 20
_BYTES_IN_MEMORY = 1 << 20


def progress(task: str, total: int | None = None) -> tqdm:
    return tqdm(
        desc=task, total=total, unit=" rows", unit_scale=True, delay=2, leave=False, disable=None
    )


class Spool:
    """Records in a temporary file with no name, which is gone even if the process is killed."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self._rows = dtype, 0
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[np.ndarray]:
        with progress("Passing over pairs", total=self._rows) as bar:
            for start in range(0, self._rows, CHUNK_ROWS):
                yield (records := self.read(start, CHUNK_ROWS))
                bar.update(len(records))

    def append(self, records: np.ndarray) -> None:
        try:
            self._file.seek(self._rows * self.dtype.itemsize)
            self._file.write(records.tobytes())
            self._file.flush()
        except OSError as error:
            raise HairjaxError(
                f"cannot keep the pairs in {tempfile.gettempdir()} ({error.strerror}): set TMPDIR "
                "to a folder with more room"
            ) from None
        self._rows += len(records)

    def read(self, start: int, rows: int) -> np.ndarray:
        self._file.seek(start * self.dtype.itemsize)
        return np.frombuffer(self._file.read(rows * self.dtype.itemsize), self.dtype)
