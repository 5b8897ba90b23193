"""insightface's verification sets: `lfw.bin` and its kin, also under LZMA as `.xz`."""

import io
import lzma
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hairjax.columns import brief
from hairjax.data.pairs import ListedPairs
from hairjax.data.pickles import NUMPY_NAMES, load_pickle
from hairjax.data.sources.listing import Listing
from hairjax.errors import HairjaxError

MAX_BYTES = 1 << 32
MAX_EXPANSION = 100


class VerificationFile:
    """A pickle of 2P encoded images and P flags; pair k is images 2k and 2k + 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = load_pickle(io.BytesIO(_content(path)), str(path), NUMPY_NAMES, encoding="bytes")
        try:
            images, same = content
            unique = {id(image): image for image in images}  # Often one object, listed again.
            encoded = {key: _as_bytes(image) for key, image in unique.items()}
            self.images = [encoded[id(image)] for image in images]
            self.same = np.array([{0: False, 1: True}[flag] for flag in same], bool)
            if not 0 < len(self.images) == 2 * len(self.same):
                raise ValueError
        except (TypeError, ValueError, KeyError):
            raise HairjaxError(
                f"{path} is not a verification set: give a pickle of 2P encoded images and P "
                "same-person flags, as insightface writes"
            ) from None

    def read(self, key: str) -> bytes:
        if not (key.isdecimal() and len(key) < 19 and int(key) < len(self.images)):
            raise HairjaxError(f"{self.path} has no image {brief(key)}: mend the manifest's path")
        return self.images[int(key)]

    def size(self, key: str) -> int:
        return len(self.read(key))


def list_verification_set(path: Path) -> Listing:
    """A row per distinct image, since the file repeats an image for every pair that it is in."""
    from scipy.sparse import coo_array, csgraph

    file = VerificationFile(path)
    first_seen: dict[bytes, int] = {}
    originals = [first_seen.setdefault(image, key) for key, image in enumerate(file.images)]
    keys, positions = np.unique(originals, return_inverse=True)
    pairs = ListedPairs(positions[0::2], positions[1::2], file.same)
    links = (pairs.first[pairs.same], pairs.second[pairs.same])
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(keys), len(keys)))
    _, people = csgraph.connected_components(graph, directed=False)
    rows = {
        "path": [f"{path.name}#{key}" for key in keys],
        "subject": [f"{path.stem}-{person}" for person in people],
    }
    return Listing(pd.DataFrame(rows), path.parent, {path.name: file}, pairs)


def _content(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise HairjaxError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB: split the set")
    if path.suffix.lower() != ".xz":
        return path.read_bytes()
    limit = min(MAX_BYTES, max(MAX_EXPANSION * size, 1 << 26))
    try:
        with lzma.open(path) as file:
            content = file.read(limit + 1)
    except (lzma.LZMAError, EOFError):
        raise HairjaxError(f"{path} is cut short or is not LZMA: download it again") from None
    if len(content) > limit:
        raise HairjaxError(
            f"{path} expands past the limit of {limit >> 20:,} MiB: if you trust it, unpack it "
            "to a .bin file"
        )
    return content


def _as_bytes(image: Any) -> bytes:
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.squeeze().ndim == 1:
        return image.tobytes()
    if isinstance(image, bytes | bytearray):
        return bytes(image)
    raise TypeError
