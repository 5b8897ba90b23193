"""Whom a run has seen in training, and which of a test set's people those are."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt64

from hairjax import files
from hairjax.data import Dataset
from hairjax.data.copies import Signatures, match_signatures, signatures
from hairjax.runs import folder as runs

_NUMBER = re.compile(
    r"(?:(?:id|pid|identity|person|subject|subj|sub|class|label|user|face|p|s|c) ?)?0*(\d+)"
)
"""A name that any dataset might give to anyone."""


@dataclasses.dataclass(frozen=True, eq=False)
class Seen:
    """People and pictures. `a | b` has those of both.

    Attributes:
        names: a hash of each real name, and of each bare number with the folder of its images.
        pictures: the signatures of the images, in parts, since one may be gigabytes on disk.
    """

    names: UInt64[np.ndarray, " names"] = dataclasses.field(default_factory=lambda: _hashed(()))
    pictures: tuple[Signatures, ...] = ()

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(np.union1d(self.names, other.names), self.pictures + other.pictures)

    def subjects_in(self, whole: Dataset, chosen: Dataset | None = None) -> pd.Index:
        """The subjects of `chosen`, or else of `whole`, who are known by a name or by a picture.

        `chosen` is a part of `whole`. A picture elsewhere in `whole` also tells who a number is.
        """
        chosen = whole if chosen is None else chosen
        keys = _keys(chosen)
        found = keys["subject"][self._has(keys["key"])]
        if self.pictures:
            numbers = [name for name in keys["subject"].unique() if _plain(name).isdecimal()]
            is_read = whole.manifest["subject"].isin(numbers).to_numpy(bool)
            is_read = is_read | np.isin(whole.positions, chosen.positions)
            read = chosen if is_read.sum() == len(chosen) else whole.select(is_read)
            own = signatures(read)
            is_seen = np.any([match_signatures(own, part) >= 0 for part in self.pictures], axis=0)
            found = pd.concat([found, read.manifest["subject"][is_seen]])
        return pd.Index(found.unique())

    def same_numbers(self, dataset: Dataset) -> pd.Index:
        """Subjects who share a bare number with one of a run that stored nothing else of them."""
        subjects = pd.Index(dataset.manifest["subject"].unique())
        plain = [_plain(name) for name in subjects]
        return subjects[self._has(plain) & np.array([name.isdecimal() for name in plain], bool)]

    def _has(self, keys: Iterable[str]) -> Bool[np.ndarray, " keys"]:
        return np.isin(_hashed(keys), self.names)


def seen_in(dataset: Dataset, with_pictures: bool = True) -> Seen:
    pictures = (signatures(dataset),) if with_pictures else ()
    return Seen(np.unique(_hashed(_keys(dataset)["key"])), pictures)


def write_seen(folder: Path, seen: Seen) -> None:
    for name, array in (
        (runs.SEEN_PICTURES, np.concatenate(seen.pictures)),
        (runs.SEEN_NAMES, seen.names),
    ):
        with files.atomic(folder / name) as scratch:
            np.save(scratch, array)


def read_seen(folder: Path) -> Seen:
    """The run's training set and donors, and all that the model it started from had seen."""
    subjects, record = runs.read_subjects(folder), runs.read_record(folder)
    if record.format_version > 2 or (folder / runs.SEEN_NAMES).exists():
        return Seen(_load(folder / runs.SEEN_NAMES), (_load(folder / runs.SEEN_PICTURES),))
    # Earlier formats have only their own subjects' names, and the path that they started from.
    own, start = Seen(np.unique(_hashed(map(_plain, subjects)))), record.config["model"]["init"]
    return own if start and runs.find_run(start) == folder.resolve() else own | seen_by(start)


def seen_by(model: str | None) -> Seen:
    """What is known of any model's training: nothing, unless it is a run."""
    folder = model and runs.find_run(model)
    return read_seen(folder) if folder else Seen()


def _load(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        raise files.damaged(path, runs.WRITE_AGAIN) from None


def _keys(dataset: Dataset) -> pd.DataFrame:
    """What each subject is known by. A number means one person only among the same files."""
    table = dataset.manifest
    places = table["path"].str.replace(r"#[^/#]*\d$|(^|/)[^/#]*$", "", regex=True)
    rows = pd.DataFrame({"subject": table["subject"], "place": places}).drop_duplicates()
    root = dataset.root.resolve()
    keys = [
        f"{name} in {os.path.normpath(root / place)}" if name.isdecimal() else name
        for name, place in zip(map(_plain, rows["subject"]), rows["place"], strict=True)
    ]
    return rows.assign(key=keys)


def _plain(name: str) -> str:
    """`Ada_Lovelace` is `ada lovelace`, and a bare number is its digits."""
    words = " ".join(re.findall(r"[^\W_]+", name.casefold())) or name
    return number[1] if (number := _NUMBER.fullmatch(words)) else words


def _hashed(keys: Iterable[str]) -> UInt64[np.ndarray, " keys"]:
    digests = (hashlib.sha256(key.encode(errors="replace")).digest()[:8] for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")
