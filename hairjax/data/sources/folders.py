"""A folder of images for each person, as WebFace and LFW are distributed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from hairjax.columns import brief, text_column
from hairjax.data.decoding import IMAGE_SUFFIXES
from hairjax.data.sources.listing import Listing
from hairjax.data.sources.person_folders import refuse_other_folders
from hairjax.errors import HairjaxError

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
            if not name.isascii() and re.search("[\ud800-\udfff]", name):
                raise HairjaxError(f"the name of {entry.path!a} is not UTF-8: rename it")
            is_image = name.lower().endswith(IMAGE_SUFFIXES)
            (images if is_image else folders if entry.is_dir() else others).append(name)
    return sorted(images), sorted(folders), sorted(others)


def walk(folder: Path) -> Iterator[str]:
    """Every file under `folder`, relative to it, less hidden clutter."""
    seen, pending = {folder.resolve()}, [""]
    while pending:
        prefix = pending.pop()
        images, folders, others = list_folder(folder / prefix)
        yield from (prefix + name for name in images + others)
        for name in reversed(folders):
            if (real := (folder / prefix / name).resolve()) not in seen:  # Links can form loops.
                seen.add(real)
                pending.append(f"{prefix}{name}/")


def wrappers(folder: Path) -> list[Path]:
    """`folder`, and the lone folders within it that unpacking an archive leaves."""
    chain = [folder]
    while len(chain) <= _MAX_WRAPPERS:
        images, folders, _ = list_folder(chain[-1])
        if images or len(folders) != 1:
            break
        chain.append(chain[-1] / folders[0])
    return chain


def list_identities(root: Path) -> Listing:
    """A row for each `SUBJECT/IMAGE`, sorted by name."""
    top = wrappers(root)[-1]
    loose, people, others = list_folder(top)
    if top != root and not people:  # The lone folder is a person's.
        top, loose, people, others = top.parent, [], [top.name], []
    prefix = "".join(f"{part}/" for part in top.relative_to(root).parts)
    blocks: list[pa.Array] = []
    paths: list[str] = []
    counts = []
    left_out = [prefix + name for name in loose + others]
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
        left_out += [start + name for name in others if not name.lower().endswith(".pts")]
        if len(paths) >= _BLOCK:
            blocks.append(pa.array(paths, pa.large_string()))
            paths = []
    if not sum(counts):
        raise HairjaxError(
            f"{root} holds no manifest.csv and no folders of images: put each person's images in "
            "a folder of their own, or write a manifest with path and subject"
        )
    blocks.append(pa.array(paths, pa.large_string()))
    subjects = text_column(people).repeat(counts)
    columns = {"path": pa.chunked_array(blocks), "subject": subjects}
    rows = pd.DataFrame({name: text_column(column) for name, column in columns.items()})
    refuse_other_folders(top, rows, len(loose))
    return Listing(rows, root, left_out=tuple(left_out))
