"""From a manifest's `path` to bytes, and from bytes to pixels."""

import contextlib
import io
import os
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from hairjax.crops import CROP
from hairjax.data.text import unreadable
from hairjax.errors import HairjaxError

MAX_IMAGE_BYTES = 1 << 28
MAX_PIXELS = 150_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF")
_PACKED = re.compile(r"(.*\.(rec|bin|xz|json))#([^#]+)", re.IGNORECASE | re.DOTALL)
_JPEG_OF_CROP_SIZE = b"\x00\x11\x08\x00\x70\x00\x70"
_PNG_OF_CROP_SIZE = b"IHDR\x00\x00\x00\x70\x00\x00\x00\x70"
_SMALL_FILE = 1 << 16


class Container(Protocol):
    """A file that holds many images. Its methods are called from several threads."""

    def read(self, key: str) -> bytes: ...

    def size(self, key: str) -> int: ...


class ImageStore:
    """Reads `photo.jpg` or `train.rec#17`, relative to `root`. Containers open on first use."""

    def __init__(
        self,
        root: Path,
        open_container: Callable[[Path], Container],
        opened: Mapping[str, Container] | None = None,
    ) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._open_container = open_container
        self._containers = dict(opened or {})
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageStore, (self.root, self._open_container)

    def locate(self, path: str) -> str:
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


def decode_crop(data: bytes, name: str) -> UInt8[np.ndarray, "112 112 3"]:
    """Decode an aligned face to RGB. Another size is refused from its header, undecoded."""
    head = data[:1024]
    if _JPEG_OF_CROP_SIZE not in head and _PNG_OF_CROP_SIZE not in head:
        with open_image(data, name) as header:
            size = header.size
        _require_crop_size(size, name)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    except cv2.error:
        image = None
    if image is None:
        raise _corrupt(name)
    _require_crop_size(image.shape[1::-1], name)
    return image


@contextlib.contextmanager
def open_image(data: bytes, name: str) -> Iterator[Image.Image]:
    """An image that is not decoded yet. Damage that the block meets is refused by name."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError:
        raise HairjaxError(f"{name} is over {MAX_PIXELS // 10**6} megapixels: shrink it") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise _corrupt(name) from error


def _require_crop_size(size: tuple[int, ...], name: str) -> None:
    if size != (CROP, CROP):
        raise HairjaxError(
            f"{name} is {size[0]}×{size[1]} pixels, not an aligned {CROP}×{CROP} face: "
            "run `hairjax prepare` on the photos first"
        )


def _corrupt(name: str) -> HairjaxError:
    return HairjaxError(f"{name} is damaged or is not an image: replace it, or remove its row")
