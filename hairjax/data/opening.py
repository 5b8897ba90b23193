"""Telling what kind of source a path is, and opening it."""

import logging
import os
from pathlib import Path

from hairjax.columns import brief
from hairjax.data.dataset import Dataset
from hairjax.data.decoding import IMAGE_SUFFIXES
from hairjax.data.layout import DESCRIPTION, MANIFESTS, assemble, open_manifest
from hairjax.data.manifest import REQUIRED, tidy_manifest
from hairjax.data.sources import celeba, features, morph, tfds
from hairjax.data.sources.folders import list_folder, list_identities, wrappers
from hairjax.data.sources.listing import Listing
from hairjax.data.sources.recordio import list_records
from hairjax.data.sources.verification import list_verification_set
from hairjax.data.spreadsheets import WORKBOOKS
from hairjax.data.synthetic import BUILT_IN, default_synthetic
from hairjax.data.tables import has_columns
from hairjax.data.text import unreadable
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)


def open_dataset(source: str | Path | Dataset) -> Dataset:
    """Open a face dataset in place. Only its table is read; images are read when asked for.

    Args:
        source: a manifest or its folder; a folder per identity; a RecordIO `.rec` or its folder;
            a verification `.bin` or `.xz`; MORPH's folder or metadata; CelebA's folder; a
            tensorflow-datasets folder or `"tfds:NAME"`; a feature list or a folder of them; or
            `"synthetic"`, the built-in cartoon faces.
    """
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        raise HairjaxError(
            f"a {type(source).__name__} is no dataset: give the path of a folder or a manifest, "
            "which to_csv writes from a table with the columns path and subject"
        )
    path, rule = _resolve(os.fspath(source))
    try:
        found = _read_folder(path, rule) if path.is_dir() else _read_file(path, rule)
    except OSError as error:
        raise unreadable(error.filename or path, error) from None
    if isinstance(found, Dataset):
        return found
    if found.left_out:
        logger.warning(
            f"{path}: left out {len(found.left_out):,} file(s) that are not a person's images, "
            f"such as {brief(found.left_out[0])}"
        )
    return assemble(
        tidy_manifest(found.rows, str(path)),
        path,
        found.root,
        found.containers,
        pairs=found.pairs,
        notes=found.notes,
        left_out=found.left_out,
    )


def _resolve(source: str) -> tuple[Path, str | None]:
    if source in BUILT_IN:
        return default_synthetic(source), None
    if source.startswith("tfds:"):
        return tfds.locate_tfds(source.removeprefix("tfds:")), None
    name, _, rule = source.rpartition("#")
    has_rule = bool(name) and rule in features.SUBJECT_RULES
    path = Path(name if has_rule else source).expanduser()
    if not source or not path.exists():
        raise HairjaxError(
            f"the dataset {source!r} does not exist: give a manifest, a dataset folder or a "
            "folder with one folder of images per person"
        )
    return path, rule if has_rule else None


def _read_file(path: Path, rule: str | None) -> Dataset | Listing:
    suffix = path.suffix.lower()
    if suffix in (".rec", ".idx"):
        return list_records(path.with_suffix(".rec") if suffix == ".idx" else path)
    if suffix in (".bin", ".xz"):
        return list_verification_set(path)
    is_archive = path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz", ".7z"))
    if is_archive or suffix in (*IMAGE_SUFFIXES, ".npy", ".npz"):
        raise HairjaxError(
            f"{path} is not a dataset: give a manifest or a folder, and unpack an archive first"
        )
    if path.stem in (celeba.IDENTITIES, celeba.ATTRIBUTES):
        return celeba.list_celeba(path.parents[1] if path.parent.name == "Anno" else path.parent)
    if features.is_feature_list(path):
        return features.list_features([path], rule)
    if not has_columns(path, REQUIRED) and has_columns(path, morph.COLUMNS):
        return morph.list_morph(path.parent, path)
    return open_manifest(path)


def _read_folder(root: Path, rule: str | None) -> Dataset | Listing:
    manifests = [root / name for name in MANIFESTS if (root / name).exists()]
    if manifests:  # Before any listing, which is slow in a folder of a million people.
        return open_manifest(_only(manifests))
    for folder in wrappers(root):
        files = [folder / name for name in list_folder(folder)[2]]
        if manifests := [file for file in files if file.name.lower() in MANIFESTS]:
            return open_manifest(_only(manifests))
        if books := [f for f in files if f.stem.lower() == "manifest" and f.suffix in WORKBOOKS]:
            return open_manifest(_only(books))
        if folder / DESCRIPTION in files:
            raise HairjaxError(
                f"{folder} has no manifest: run the command that was writing it again"
            )
        if records := [file for file in files if file.suffix.lower() == ".rec"]:
            return list_records(_only([r for r in records if r.stem == "train"] or records))
        if folder / tfds.INFO in files:
            return tfds.list_tfds(folder)
        if any(celeba.find_list(folder, name) for name in (celeba.IDENTITIES, celeba.ATTRIBUTES)):
            return celeba.list_celeba(folder)
        if morph.has_morph_names(folder):
            return morph.list_morph(folder, morph.find_metadata(folder))
        if lists := [file for file in files if features.is_feature_list(file)]:
            return features.list_features(lists, rule)
    return list_identities(root)


def _only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise HairjaxError(f"there are both {paths[0]} and {paths[1].name}: give the one to use")
    return paths[0]
