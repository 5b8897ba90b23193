"""A prepared tensorflow-datasets source in ArrayRecord format, read without TensorFlow."""

import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from hairjax.columns import brief
from hairjax.data.sources import celeba
from hairjax.data.sources.listing import Listing
from hairjax.data.tables import column_name
from hairjax.errors import HairjaxError

INFO = "dataset_info.json"
_SUBJECTS = ("subject", "identity", "identity_no", "label")
_BLOCK = 4096
_BUILD = (
    "`tfds build --file_format array_record`, which needs TensorFlow (`pip install tensorflow`)"
)


class TfdsFolder:
    """The folder of `dataset_info.json`. A key is `SPLIT/INDEX`."""

    def __init__(self, path: Path) -> None:
        import tensorflow_datasets as tfds

        self.path = path
        self._lock = threading.Lock()
        try:
            builder = tfds.builder_from_directory(path.parent)
            self.features, file_format = builder.info.features, builder.info.file_format
            is_image = {
                name: isinstance(feature, tfds.features.Image)
                for name, feature in self.features.items()
            }
            if sum(is_image.values()) != 1 or file_format != tfds.core.FileFormat.ARRAY_RECORD:
                raise HairjaxError(
                    f"{path.parent} needs exactly one image feature and the ArrayRecord format: "
                    f"prepare it with {_BUILD}"
                )
            self.image = max(is_image, key=is_image.__getitem__)
            decoders = {self.image: tfds.decode.SkipDecoding()}
            self.splits = builder.as_data_source(decoders=decoders)
        except HairjaxError:
            raise
        except Exception as error:  # The library documents no exception types.
            raise self._unreadable(error) from None

    def example(self, split: str, index: int) -> Mapping[str, Any]:
        try:
            with self._lock:
                return self.splits[split][index]  # type: ignore[no-any-return]
        except Exception as error:
            raise self._unreadable(error) from None

    def read(self, key: str) -> bytes:
        split, _, index = key.rpartition("/")
        if not (index.isdecimal() and len(index) < 19):
            raise HairjaxError(f"{self.path} has no example {brief(key)}: mend the manifest's path")
        return bytes(self.example(split, int(index))[self.image])

    def size(self, key: str) -> int:
        return len(self.read(key))

    def _unreadable(self, error: Exception) -> HairjaxError:
        return HairjaxError(
            f"tensorflow-datasets cannot read {self.path.parent} ({brief(error, 160)}): "
            "prepare it again"
        )


def locate_tfds(name: str) -> Path:
    """The folder of a prepared dataset in `$TFDS_DATA_DIR`. Nothing is downloaded."""
    from tensorflow_datasets.core import read_only_builder, registered

    try:
        return Path(read_only_builder.builder_from_files(name).data_dir)
    except (registered.DatasetNotFoundError, ValueError):
        raise HairjaxError(
            f"tensorflow-datasets has no prepared {brief(name)}: set TFDS_DATA_DIR, or prepare it "
            f"with {_BUILD}"
        ) from None


def list_tfds(folder: Path) -> Listing:
    """A row per example of every split, with each feature of one value as a text column."""
    source = TfdsFolder(folder / INFO)
    blocks = []
    total = sum(len(examples) for examples in source.splits.values())
    with tqdm(total=total, desc="Reading labels", delay=2, leave=False, disable=None) as progress:
        for split, examples in sorted(source.splits.items()):
            for start in range(0, len(examples), _BLOCK):
                indices = range(start, min(start + _BLOCK, len(examples)))
                blocks.append(pd.DataFrame([_row(source, split, index) for index in indices]))
                progress.update(len(indices))
    rows = pd.concat(blocks, ignore_index=True) if blocks else pd.DataFrame()
    subject = next((name for name in _SUBJECTS if name in rows), None)
    if subject is None:
        raise HairjaxError(f"{folder} names no people: add a feature `subject` or `label`")
    rows = rows.rename(columns={subject: "subject"})
    if not set(celeba.NEEDED) <= set(rows):
        return Listing(rows, folder, {INFO: source})
    rows = celeba.with_sex_and_hair(rows, str(folder))
    return Listing(rows, folder, {INFO: source}, notes=(celeba.NOTE,))


def _row(source: TfdsFolder, split: str, index: int) -> dict[str, str]:
    example = {**source.example(split, index)}
    del example[source.image]
    cells = dict(_cells(example, source.features))
    return {**cells, "path": f"{INFO}#{split}/{index}", "split": split}


def _cells(example: Mapping[str, Any], features: Any) -> Iterator[tuple[str, str]]:
    for name, value in sorted(example.items()):
        if isinstance(value, Mapping):
            yield from _cells(value, features[name])
        elif np.ndim(value) == 0:
            yield column_name(name), _as_text(np.asarray(value).item(), features[name])


def _as_text(value: Any, feature: Any) -> str:
    if hasattr(feature, "int2str"):
        return "" if value < 0 else str(feature.int2str(value))
    if isinstance(value, bool):
        return "1" if value else "-1"
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
