"""A dataset: a manifest, with the images and side files that it points to."""

import contextlib
import dataclasses
import functools
import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float, Int, Shaped, UInt8
from numpy.typing import ArrayLike
from tqdm import tqdm

from hairjax.columns import text_array
from hairjax.crops import CROP
from hairjax.data.decoding import decode_crop
from hairjax.data.fingerprints import earlier_tables, hash_contents
from hairjax.data.images import ImageStore
from hairjax.data.manifest import matching_rows
from hairjax.data.pairs import ListedPairs
from hairjax.data.side_files import KINDS, SideFile, mask_area, unpack_masks
from hairjax.data.skipped import read_skipped
from hairjax.data.tables import write_table
from hairjax.errors import HairjaxError
from hairjax.spelling import of_both_sexes, tidy_column

# Columns by which a saved subset finds its images and side files. They never reach `manifest`.
FOLDER_COLUMN = "hairjax_folder"
SIDE_COLUMNS = {kind: (f"hairjax_{kind}", f"hairjax_{kind}_row") for kind in KINDS}
MAX_EMBEDDING_WIDTH = 16_384
LABELS = ("subject", "sex", "hair", "group")
_BLOCK = 8192


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Faces and their labels. Make one with `open_dataset`; images stay on disk until asked for.

    Attributes:
        manifest: a row per image. Text columns hold "" where they are empty.
        source: what was opened, for messages.
        positions: each row's position in the table as it was opened.
        opened_length: the number of rows of that table.
        pairs: the listed pairs of a verification set.
        notes: what a report on this data must say.
        left_out: files of a folder that are no one's image, relative to `root`.
        conditions: for each call of `where` that led here, its conditions.
        unsure_sex: subjects who are M in some rows and F in others, of the table as it was
            opened. A selection may have kept only the rows of one kind.
    """

    manifest: pd.DataFrame
    source: str
    store: ImageStore
    positions: Int[np.ndarray, " N"]
    opened_length: int
    side_files: Mapping[str, SideFile] = dataclasses.field(default_factory=dict)
    pairs: ListedPairs | None = None
    is_synthetic: bool = False
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    conditions: tuple[tuple[str, ...], ...] = ()
    unsure_sex: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.manifest)

    def __repr__(self) -> str:
        return f"Dataset({self.source!r}, {len(self):,} images)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @property
    def root(self) -> Path:
        """The folder that relative paths start from."""
        return self.store.root

    def images(self, positions: ArrayLike) -> UInt8[np.ndarray, "n 112 112 3"]:
        """Aligned RGB faces. Safe to call from several threads, which decode in parallel."""
        paths = self._paths.take(self._checked(positions)).to_pylist()
        images = np.empty((len(paths), CROP, CROP, 3), np.uint8)
        read, locate = self.store.read, self.store.locate
        for index, path in enumerate(paths):
            images[index] = decode_crop(read(path), locate(path))
        return images

    def encoded(self, position: int) -> bytes:
        """One image as it is stored, of any size."""
        return self.store.read(self._paths[int(position)].as_py())

    def landmarks(self, positions: ArrayLike) -> Float[np.ndarray, "n 68 2"]:
        """Points as (x, y) in pixels of the crop, NaN for an image without them."""
        points = self._side_values("landmarks", positions).astype(np.float32)
        points[~np.isfinite(points).all(axis=(1, 2))] = np.nan
        return points

    def masks(self, positions: ArrayLike) -> Bool[np.ndarray, "n 112 112"]:
        """Facial-hair masks, all False for an image without one."""
        return unpack_masks(self._side_values("masks", positions))

    @functools.cached_property
    def has_landmarks(self) -> Bool[np.ndarray, " N"]:
        if "landmarks" not in self.side_files:
            return np.zeros(len(self), bool)
        blocks = self.side_files["landmarks"].blocks()
        return np.concatenate([np.isfinite(block).all(axis=(1, 2)) for block in blocks])

    @functools.cached_property
    def hair_area(self) -> Float[np.ndarray, " N"]:
        """The share of each crop that its mask covers, NaN for an image without one."""
        if "masks" not in self.side_files:
            return np.full(len(self), np.nan, np.float32)
        return np.concatenate([mask_area(block) for block in self.side_files["masks"].blocks()])

    @property
    def has_embeddings(self) -> bool:
        """Whether each `path` is a `.npy` feature file, in place of an image."""
        return bool(self.manifest["path"].str.endswith(".npy").all())

    def embeddings(self) -> Float[np.ndarray, "N D"]:
        """The vectors of a dataset that `has_embeddings`."""
        vectors = np.empty((len(self), 0), np.float32)
        for index, path in enumerate(self._each_path("Reading features")):
            vector = _feature(self.store.read(path), self.store.locate(path))
            if index == 0:
                vectors = np.empty((len(self), len(vector)), np.float32)
            if len(vector) != vectors.shape[1]:
                raise HairjaxError(
                    f"{self.store.locate(path)} holds {len(vector)} numbers and the files before "
                    f"it {vectors.shape[1]}: list the features of one model only"
                )
            vectors[index] = vector
        return vectors

    def select(self, positions: ArrayLike) -> "Dataset":
        """The images at `positions`, in that order, or where a boolean array is True."""
        chosen = self._checked(positions)
        return dataclasses.replace(
            self,
            manifest=self.manifest.take(chosen).reset_index(drop=True),
            positions=self.positions[chosen],
            side_files={kind: file.select(chosen) for kind, file in self.side_files.items()},
            pairs=None if self.pairs is None else self.pairs.among(chosen, len(self)),
        )

    def where(self, conditions: Sequence[str] | str) -> "Dataset":
        """Keep rows by `COLUMN=VALUE`. Conditions on one column are alternatives."""
        if not conditions:
            return self
        conditions = [conditions] if isinstance(conditions, str) else conditions
        chosen = self.select(matching_rows(self.manifest, conditions, self.source))
        return dataclasses.replace(chosen, conditions=(*self.conditions, tuple(conditions)))

    def skipped(self) -> pd.DataFrame | None:
        """The photos that `prepare` could not use, as `where` narrows them; None if unknown."""
        return read_skipped(self.root, self.manifest, self.conditions)

    def with_columns(self, **columns: ArrayLike) -> "Dataset":
        """Add or replace text columns, such as `sex` or `hair`, given in this dataset's order."""
        if wrong := [name for name, new in columns.items() if np.shape(new) != (len(self),)]:
            raise HairjaxError(f"the column {wrong[0]!r} needs one value for each image")
        tidy = {name: tidy_column(name, new, self.source) for name, new in columns.items()}
        manifest = self.manifest.assign(**tidy)
        unsure = of_both_sexes(manifest) if {"sex", "subject"} & {*tidy} else self.unsure_sex
        return dataclasses.replace(self, manifest=manifest, unsure_sex=unsure)

    def save_manifest(self, path: Path | str) -> None:
        """Write the table with columns that find its images and side files from anywhere."""
        links: dict[str, Any] = {FOLDER_COLUMN: str(self.root)}
        for kind, file in self.side_files.items():
            links |= dict(zip(SIDE_COLUMNS[kind], (str(file.path), file.rows), strict=True))
        write_table(self.manifest.assign(**links), path)

    @functools.cached_property
    def content_hashes(self) -> Shaped[np.ndarray, " N"]:
        """A 16-byte hash of each image's stored bytes. A missing file is refused by name."""
        for position in np.flatnonzero(self.readable_hashes == b"").tolist():
            self.encoded(position)
        return np.where(self.readable_hashes == b"", _hash(b""), self.readable_hashes)

    @functools.cached_property
    def readable_hashes(self) -> Shaped[np.ndarray, " N"]:
        """`content_hashes`, with an empty hash for a missing or empty file."""
        hashes = np.zeros(len(self), "S16")
        for position, path in enumerate(self._each_path("Hashing images")):
            with contextlib.suppress(HairjaxError):
                if data := self.store.read(path):
                    hashes[position] = _hash(data)
        return hashes

    def fingerprint(self, max_images: int | None = None, columns: Sequence[str] = LABELS) -> str:
        """A hash of the images, their file names, the side files, and any of `columns`.

        Past `max_images`, that many evenly spread images are read, and the rest count by size.
        """
        key = max_images, frozenset(columns)
        if key not in self._fingerprints:  # A study asks once for each of its runs.
            table = self.manifest[[name for name in key[1] if name in self.manifest]]
            names = self.manifest["path"].str.replace("^.*/", "", regex=True)
            self._fingerprints[key] = hash_contents(
                table.assign(path=names), self.side_files, self._sampled_contents(max_images)
            )
        return self._fingerprints[key]

    def has_fingerprint(
        self, stored: str | None, max_images: int | None = None, columns: Sequence[str] = LABELS
    ) -> bool:
        """Whether `stored` is this dataset's fingerprint, or the one that hairjax 0.1 gave it."""
        if stored == self.fingerprint(max_images, columns):
            return True
        images, needed = self._sampled_contents(max_images), {*columns} & {*self.manifest}
        tables = (table for table in earlier_tables(self.manifest) if needed <= {*table})
        return any(stored == hash_contents(table, self.side_files, images) for table in tables)

    @functools.cached_property
    def _fingerprints(self) -> dict[tuple[int | None, frozenset[str]], str]:
        return {}

    def _sampled_contents(self, max_images: int | None) -> list[np.ndarray]:
        if max_images is None or max_images >= len(self):
            return [self.content_hashes]
        sizes = np.fromiter(map(self.store.size, self._each_path("Checking images")), "<i8")
        sample = self.select(np.linspace(0, len(self) - 1, max_images).astype(np.int64))
        return [sizes, sample.content_hashes]

    @functools.cached_property
    def _paths(self) -> pa.Array:
        return text_array(self.manifest["path"])

    def _each_path(self, task: str) -> Iterator[str]:
        with tqdm(total=len(self), desc=task, delay=2, leave=False, disable=None) as progress:
            for start in range(0, len(self), _BLOCK):
                paths = self._paths[start : start + _BLOCK].to_pylist()
                yield from paths
                progress.update(len(paths))

    def _checked(self, positions: ArrayLike) -> Int[np.ndarray, " n"]:
        array = np.asarray(positions)
        if array.dtype == bool and array.shape == (len(self),):
            return np.flatnonzero(array)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise IndexError("positions must be a list of whole numbers, or one boolean per image")
        if array.size and not -len(self) <= int(array.min()) <= int(array.max()) < len(self):
            raise IndexError(f"a position lies outside the {len(self):,} images of {self.source}")
        return array.astype(np.int64) % max(len(self), 1)

    def _side_values(self, kind: str, positions: ArrayLike) -> np.ndarray:
        chosen = self._checked(positions)
        if kind in self.side_files:
            return self.side_files[kind].take(chosen)
        shape, types, missing = KINDS[kind]
        return np.full((len(chosen), *shape), missing, types[0])


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _feature(data: bytes, name: str) -> np.ndarray:
    try:
        vector = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False).squeeze()
    except (ValueError, SyntaxError, TokenError, MemoryError):
        vector = np.empty(())
    if vector.ndim != 1 or vector.dtype.kind != "f" or not 0 < len(vector) <= MAX_EMBEDDING_WIDTH:
        raise HairjaxError(
            f"{name} is not one vector of up to {MAX_EMBEDDING_WIDTH:,} floats: "
            "save each image's embedding with numpy.save"
        )
    return vector
