"""Files that hold many images, by the suffix that a manifest's `path` gives them."""

from collections.abc import Callable
from pathlib import Path

from hairjax.data.images import Container
from hairjax.data.sources.recordio import RecordFile
from hairjax.data.sources.tfds import TfdsFolder
from hairjax.data.sources.verification import VerificationFile

_READERS: dict[str, Callable[[Path], Container]] = {
    ".rec": RecordFile,
    ".bin": VerificationFile,
    ".xz": VerificationFile,
    ".json": TfdsFolder,
}


def open_container(path: Path) -> Container:
    return _READERS[path.suffix.lower()](path)
