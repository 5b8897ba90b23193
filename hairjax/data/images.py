"""From a manifest's `path` to bytes."""

import os
import re
import threading
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from hairjax.data.text import unreadable
from hairjax.errors import HairjaxError

MAX_IMAGE_BYTES = 1 << 28

_PACKED = re.compile(r"(.*\.(rec|bin|xz|json))#([^#]+)", re.IGNORECASE | re.DOTALL)
_SMALL_FILE = 1 << 16


class Container(Protocol):
    """A file that holds many images. Its methods are called from several threads."""

    def read(self, key: str) -> bytes: ...

    def size(self, key: str) -> int: ...


class ImageStore:
    """Reads `photo.jpg` or `train.rec#17`, relative to `root`. Containers open on first use.

    `moved` is the start of absolute paths that are out of date, and what has taken its place.
    """

    def __init__(
        self,
        root: Path,
        open_container: Callable[[Path], Container],
        opened: Mapping[str, Container] | None = None,
        moved: tuple[str, str] | None = None,
    ) -> None:
        self.root, self._moved = root, moved
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._open_container = open_container
        self._containers = dict(opened or {})
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageStore, (self.root, self._open_container, None, self._moved)

    def locate(self, path: str) -> str:
        if self._moved and path.startswith(self._moved[0]):
            path = self._moved[1] + path.removeprefix(self._moved[0])
        start = "" if path.startswith("/") else self._prefix
        place = start + path
        if path.isascii():
            return place
        # macOS stores an accent apart from its letter, so a table and a disk can disagree.
        forms = (start + unicodedata.normalize(form, path) for form in ("NFC", "NFD"))
        return next(filter(os.path.exists, (place, *forms)), place)

    def read(self, path: str) -> bytes:
        if "#" in path and (packed := _PACKED.fullmatch(path)):
            return self._container(packed[1]).read(packed[3])
        try:
            # Three system calls for a crop, since each hands the GIL to another thread.
            descriptor = os.open(self.locate(path), os.O_RDONLY)
            try:
                data = os.read(descriptor, _SMALL_FILE)
                size = len(data) if len(data) < _SMALL_FILE else os.fstat(descriptor).st_size
                if len(data) < size <= MAX_IMAGE_BYTES:
                    data += os.read(descriptor, size - len(data))
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            raise self._missing(path, error) from None
        if size > MAX_IMAGE_BYTES:
            raise HairjaxError(
                f"{self.locate(path)} is over the limit of {MAX_IMAGE_BYTES >> 20} MiB: shrink it"
            )
        return data

    def size(self, path: str) -> int:
        if "#" in path and (packed := _PACKED.fullmatch(path)):
            return self._container(packed[1]).size(packed[3])
        try:
            return os.stat(self.locate(path)).st_size  # noqa: PTH116
        except (OSError, ValueError) as error:
            raise self._missing(path, error) from None

    def _container(self, name: str) -> Container:
        if name not in self._containers:
            with self._lock:
                if name not in self._containers:
                    path = Path(self.locate(name))
                    try:
                        self._containers[name] = self._open_container(path)
                    except OSError as error:
                        raise unreadable(error.filename or path, error) from None
        return self._containers[name]

    def _missing(self, path: str, error: Exception) -> HairjaxError:
        return HairjaxError(
            f"cannot read the image {self.locate(path)!r} ({getattr(error, 'strerror', error)}): "
            f"restore it, or mend its path, which is absolute or relative to {self.root}"
        )
