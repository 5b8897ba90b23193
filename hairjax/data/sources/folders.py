"""A folder of images for each person, as WebFace and LFW are distributed."""

import logging
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from hairjax.data.images import IMAGE_SUFFIXES
from hairjax.data.tables import text_column
from hairjax.data.text import brief
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

_CLUTTER = {"__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}
_MAX_WRAPPERS = 4
_BLOCK = 1 << 16


def list_folder(folder: Path | str) -> tuple[list[str], list[str], list[str]]:
    """The sorted names of a folder's images, folders and other files, less hidden clutter."""
    images: list[str] = []
    folders: list[str] = []
    others: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name.startswith(".") or name in _CLUTTER:
                continue
            if not name.isascii() and not name.isprintable() and not _is_unicode(name):
                raise HairjaxError(f"the name of {entry.path!a} is not UTF-8: rename it")
            is_image = name.lower().endswith(IMAGE_SUFFIXES)
            (images if is_image else folders if entry.is_dir() else others).append(name)
    return sorted(images), sorted(folders), sorted(others)


def unwrapped(folder: Path) -> Path:
    """Step into the lone folder that unpacking an archive leaves, such as `WebFace260M/`."""
    for _ in range(_MAX_WRAPPERS):
        images, folders, _ = list_folder(folder)
        if images or len(folders) != 1 or not list_folder(folder / folders[0])[1]:
            break
        folder = folder / folders[0]
    return folder


def scan_identities(root: Path) -> pd.DataFrame:
    """A manifest of `root/SUBJECT/IMAGE`, sorted by name."""
    top = unwrapped(root)
    prefix = "".join(f"{part}/" for part in top.relative_to(root).parts)
    loose, people, _ = list_folder(top)
    blocks: list[pa.Array] = []
    paths: list[str] = []
    counts = []
    skipped, example = len(loose), prefix + loose[0] if loose else ""
    for person in tqdm(people, desc="Listing folders", delay=2, leave=False, disable=None):
        images, nested, others = list_folder(f"{top}/{person}")
        if nested:
            raise HairjaxError(
                f"{top / person} holds the folder {brief(nested[0])}, so it is unclear which level "
                "names the person: give the folder that holds one folder of images per person, or "
                "write a manifest with path and subject"
            )
        start = f"{prefix}{person}/"
        paths += [start + name for name in images]
        counts.append(len(images))
        if others:
            skipped, example = skipped + len(others), start + others[0]
        if len(paths) >= _BLOCK:
            blocks.append(pa.array(paths, pa.large_string()))
            paths = []
    if not sum(counts):
        raise HairjaxError(
            f"{root} holds no manifest.csv and no folders of images: put each person's images in "
            "a folder of their own, or write a manifest with path and subject"
        )
    if skipped:
        logger.warning(
            f"{root}: left out {skipped:,} file(s) that are not images in a person's folder, "
            f"such as {brief(example)}"
        )
    blocks.append(pa.array(paths, pa.large_string()))
    subjects = text_column(people).repeat(counts)
    return pd.DataFrame(
        {"path": text_column(pa.chunked_array(blocks)), "subject": text_column(subjects)}
    )


def _is_unicode(name: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in name)
