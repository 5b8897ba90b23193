"""Embeddings kept in an audit's folder. Each belongs to an image's bytes, not to its path."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hairjax.data import Dataset
from hairjax.data.text import unreadable
from hairjax.errors import HairjaxError
from hairjax.files import atomic, refuse_newer
from hairjax.inference import journal
from hairjax.inference.matcher import Embeddings, Matcher, embed_dataset

FORMAT_VERSION = 1
FOLDER = "embeddings"

logger = logging.getLogger(__name__)


class Saved(NamedTuple):
    """The arrays of a `.npz`: a row for each image, and then whose embeddings they are."""

    embeddings: Embeddings
    paths: np.ndarray
    image_hashes: np.ndarray
    name: Any
    description: Any
    fingerprint: Any
    flip: Any


def embed_unsaved(
    model: Matcher, dataset: Dataset, flip: bool, reuse: Sequence[Path], out: Path | None = None
) -> Embeddings:
    """`embed_dataset`, reusing what `out` and the folders of `reuse` hold.

    Each block goes into a journal in `out` as it is done, until `save` takes it from there.
    """
    folders = [out, *reuse] if out else reuse
    key = _key(model.fingerprint, flip) if model.fingerprint else None
    parts: list[Saved | journal.Block] = []
    if model.fingerprint and key:
        parts += _saved_in(folders, model.fingerprint, flip)
        parts += [block for each in folders for block in journal.read(each / FOLDER, key)]
    hashes = dataset.content_hashes
    known = np.concatenate([hashes[:0], *(part.image_hashes for part in parts)])
    is_new = ~np.isin(hashes, known)
    if not is_new.all():
        logger.info(f"{model.name}: reusing the saved embeddings of {(~is_new).sum():,} images")
    new_hashes, values = hashes[is_new], [part.embeddings for part in parts]
    if is_new.any():
        on_block = journal.writer(out / FOLDER, key, new_hashes) if out and key else None
        values.append(embed_dataset(model, dataset.select(is_new), flip, on_block))
    distinct, places = np.unique(np.concatenate([known, new_hashes]), return_index=True)
    return np.concatenate(values)[places[np.searchsorted(distinct, hashes)]]


def save(saved: Saved, folder: Path) -> None:
    """Rows of an earlier selection stay, so that going back to it costs nothing."""
    parts = [saved, *_saved_in([folder], saved.fingerprint, saved.flip)]
    columns = [np.concatenate([part[column] for part in parts]) for column in range(3)]
    kept = np.sort(np.unique(columns[1], return_index=True)[1])
    merged = Saved._make([*(column[kept] for column in columns), *saved[3:]])
    name = re.sub(r"[^\w-]", "_", saved.name)[:40] + _ending(saved.fingerprint, saved.flip)
    with atomic(folder / FOLDER / name) as scratch:
        np.savez(scratch, format_version=FORMAT_VERSION, **merged._asdict())
    journal.discard(folder / FOLDER, _key(saved.fingerprint, saved.flip), merged.image_hashes)


def load(path: Path) -> np.ndarray | Saved:
    """A user's `.npy`, or what `save` wrote."""
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            refuse_newer(path, int(stored["format_version"]), FORMAT_VERSION)
            return Saved._make(stored[name] for name in Saved._fields)
    except HairjaxError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, KeyError, EOFError, SyntaxError, zipfile.BadZipFile):
        raise HairjaxError(
            f"{path} is not a whole array of numbers: write it with numpy.save, a row per image"
        ) from None


def _saved_in(folders: Sequence[Path], fingerprint: str, flip: bool) -> list[Saved]:
    found, pattern = [], f"{FOLDER}/[!.]*{_ending(fingerprint, flip)}"
    for path in (path for folder in folders for path in folder.glob(pattern)):
        try:
            saved = load(path)
        except HairjaxError:
            logger.warning(f"{path} cannot be read, so its embeddings are not reused")
            continue
        if isinstance(saved, Saved) and saved.fingerprint == fingerprint and saved.flip == flip:
            found.append(saved)
    return found


def _key(fingerprint: str, flip: bool) -> str:
    return f"{fingerprint[:32]}{'' if flip else '-no-flip'}"


def _ending(fingerprint: str, flip: bool) -> str:
    return f"-{fingerprint[:12]}{'' if flip else '-no-flip'}.npz"
