"""Pictures that are held more than once, be it mirrored, in another format or saved at a loss.

A picture's signature is the 6×6 lowest frequencies of its 14×14 grey thumbnail. Saving it again
barely moves that, so a tree finds the few close pairs among millions.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Int16, Shaped, UInt8
from tqdm import tqdm

from hairjax.cpus import cores
from hairjax.crops import CROP, Crops
from hairjax.data.dataset import Dataset
from hairjax.data.decoding import decode_grey
from hairjax.errors import HairjaxError
from hairjax.files import atomic

_SIDE, _FREQUENCIES = CROP // 8, 6
# JPEG at quality 15 moves a face's signature by up to 16. Different photos in LFW lie over 90
# apart, and different cartoons of one person over 50.
_RADIUS = 20
_SHARE_OF_CONTRAST = 0.1  # Nearly blank pictures all lie within the radius of each other.
# What saving again may change, in grey levels: the median pixel, the root mean square over
# squares of 4×4 pixels, and the worst such square, which a painted mustache exceeds.
_NOISE, _BLOCK_NOISE, _WORST_BLOCK = 5, 3.2, 20
_CHUNK = 256
SAME_PHOTO = "same_photo"
"""The column in which `prepare` notes copies among photos, whose crops alignment sets apart."""
SIGNATURES = "signatures.npy"
_KEPT = np.dtype([("hash", "S16"), ("signature", "<i2", _FREQUENCIES**2)])

Signatures = Int16[np.ndarray, "images 36"]


class Copies(NamedTuple):
    """For each image, the first of its subject that is the same, and whether others have it too.

    An image that is missing or damaged is `unreadable`, and no copy of anything.
    """

    original: Int[np.ndarray, " images"]
    is_disputed: Bool[np.ndarray, " images"]
    unreadable: Bool[np.ndarray, " images"]

    @property
    def is_repeat(self) -> Bool[np.ndarray, " images"]:
        return self.original != np.arange(len(self.original))


def find_copies(dataset: Dataset) -> Copies:
    """The copies among images of any size, by their pixels and by what `prepare` noted."""
    first, unreadable = first_showings(dataset)
    if SAME_PHOTO in dataset.manifest:
        photos = dataset.manifest[SAME_PHOTO]
        is_noted = (photos != "").to_numpy(bool) & photos.notna().to_numpy()
        first[is_noted] = pd.Series(first)[is_noted].groupby(photos[is_noted]).transform("min")
    copies = group_copies(first[first], dataset.manifest["subject"])
    return copies._replace(unreadable=unreadable)


def first_showings(dataset: Dataset) -> tuple[Int[np.ndarray, " N"], Bool[np.ndarray, " N"]]:
    """For each image, the first that is the same picture, and whether it is unreadable."""
    from scipy.spatial import KDTree

    signed = signatures(dataset)
    readable = np.flatnonzero(signed[:, 0] >= 0)
    points = signed[readable]
    points[:, 1::2] = np.abs(points[:, 1::2])  # A mirror image has the other sign there.
    # Equal signatures go into the tree once, since it is slow on a heap of equal points.
    point_of, _ = pd.factorize(_as_keys(points))
    points = points[np.unique(point_of, return_index=True)[1]]
    tree, radii = KDTree(points), _radii(points)
    gaps = tree.query(points, [2], distance_upper_bound=_RADIUS + 1)[0][:, 0]
    is_suspect = ((gaps <= radii) | (np.bincount(point_of) > 1))[point_of]

    picture = np.arange(len(dataset))
    originals: dict[int, list[int]] = {}
    for image, point in zip(readable[is_suspect], point_of[is_suspect], strict=True):
        near = tree.query_ball_point(points[point], radii[point])
        earlier = sorted(other for each in near for other in originals.get(each, ()))
        picture[image] = next((e for e in earlier if _are_alike(dataset, e, image)), image)
        if picture[image] == image:
            originals.setdefault(point, []).append(image)
    return picture, signed[:, 0] < 0


def group_copies(keys: Shaped[np.ndarray, " images"], subjects: pd.Series) -> Copies:
    """The copies among images that are the same where their keys are equal."""
    table = pd.DataFrame({"who": pd.factorize(subjects)[0], "image": np.unique_inverse(keys)[1]})
    table = table.reset_index()
    return Copies(
        table.groupby(["image", "who"])["index"].transform("min").to_numpy(),
        table.groupby("image")["who"].transform("nunique").to_numpy() > 1,
        np.zeros(len(keys), bool),
    )


def signatures(dataset: Dataset) -> Signatures:
    """Each image's signature. That of an unreadable one begins with -1."""
    if dataset.has_embeddings:
        return np.full((len(dataset), _FREQUENCIES**2), -1, np.int16)
    if not len(kept := _kept_signatures(dataset.root / SIGNATURES)):
        return _decoded_signatures(dataset)
    hashes = dataset.readable_hashes
    found = kept[np.searchsorted(kept["hash"], hashes).clip(max=len(kept) - 1)]
    signed, is_new = np.array(found["signature"]), found["hash"] != hashes
    signed[is_new] = _decoded_signatures(dataset.select(is_new))
    return signed


def keep_signatures(dataset: Dataset) -> None:
    """Store them in the dataset's folder, as a PNG takes ten times as long to decode as to hash."""
    kept = np.empty(len(dataset), _KEPT)
    kept["hash"], kept["signature"] = dataset.readable_hashes, signatures(dataset)
    with atomic(dataset.root / SIGNATURES) as scratch:
        np.save(scratch, kept[np.argsort(kept["hash"])])


def _kept_signatures(path: Path) -> np.ndarray:
    """They only save time, so a file that is missing, damaged or someone else's holds none."""
    with contextlib.suppress(OSError, ValueError):
        kept = np.lib.format.open_memmap(path, "r")
        if kept.dtype == _KEPT:
            return kept
    return np.empty(0, _KEPT)


def _decoded_signatures(dataset: Dataset) -> Signatures:
    def sign(start: int) -> Signatures:
        paths = dataset.manifest["path"][start : start + _CHUNK].tolist()
        thumbnails = np.zeros((len(paths), _SIDE, _SIDE), np.uint8)
        is_read = np.zeros(len(paths), bool)
        for index, path in enumerate(paths):
            with contextlib.suppress(HairjaxError):
                thumbnails[index] = decode_grey(dataset.store.read(path), path, _SIDE)
                is_read[index] = True
        return np.where(is_read[:, None], _sign(thumbnails), np.int16(-1))

    starts = range(0, max(len(dataset), 1), _CHUNK)
    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        chunks = pool.map(sign, starts)
        bar = tqdm(chunks, "Looking for copies", len(starts), delay=2, leave=False, disable=None)
        return np.concatenate([*bar])


def crop_signatures(crops: Crops) -> Signatures:
    """`signatures` of faces that are decoded already."""
    grey = (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in crops)
    shrunk = [cv2.resize(face, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for face in grey]
    return _sign(np.reshape(shrunk, (-1, _SIDE, _SIDE)))


def match_signatures(these: Signatures, those: Signatures) -> Int[np.ndarray, " images"]:
    """For each of `these`, a row of `those` that is the same picture, or -1.

    Only `these` are held in a tree, so `those` may be tens of millions.
    """
    from scipy.spatial import KDTree

    matches, tree, radii = np.full(len(these), -1), KDTree(these), _radii(these)
    for start in range(0, len(those), 1 << 18):
        block = those[start : start + (1 << 18)]
        gaps, _ = tree.query(block, distance_upper_bound=_RADIUS + 1)
        if len(close := np.flatnonzero(np.isfinite(gaps) & (block[:, 0] >= 0))):
            gaps, rows = KDTree(block[close]).query(these, distance_upper_bound=_RADIUS + 1)
            is_new = (gaps <= radii) & (matches < 0) & (these[:, 0] >= 0)
            matches[is_new] = start + close[rows[is_new]]
    return matches


def _sign(thumbnails: UInt8[np.ndarray, "images 14 14"]) -> Signatures:
    """Runs store signatures, so nothing here may change."""
    waves = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return (waves @ thumbnails @ waves.T).round().astype(np.int16).reshape(-1, _FREQUENCIES**2)


def _as_keys(signed: Signatures) -> Int[np.ndarray, " images"]:
    return signed @ np.random.RandomState(0).randint(2**62, size=signed.shape[1], dtype=np.int64)


def _radii(signed: Signatures) -> Float[np.ndarray, " images"]:
    return np.minimum(_RADIUS, _SHARE_OF_CONTRAST * np.linalg.norm(signed[:, 1:], axis=1))


def _are_alike(dataset: Dataset, first: int, second: int) -> bool:
    files = [dataset.encoded(position) for position in (first, second)]
    if files[0] == files[1]:
        return True
    try:
        one, other = (decode_grey(data, "", CROP).astype(np.float32) for data in files)
    except HairjaxError:
        return False
    return _differ_by_noise(one, other) or _differ_by_noise(one, other[:, ::-1])


def _differ_by_noise(
    one: Float[np.ndarray, "112 112"], other: Float[np.ndarray, "112 112"]
) -> bool:
    blocks = (one - other).reshape(CROP // 4, 4, CROP // 4, 4).mean(axis=(1, 3))
    return bool(
        np.median(np.abs(one - other)) <= _NOISE
        and np.sqrt(np.square(one - other).mean()) <= one.std() / 3
        and np.sqrt(np.square(blocks).mean()) <= _BLOCK_NOISE
        and np.abs(blocks).max() <= _WORST_BLOCK
    )
