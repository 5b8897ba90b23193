"""Telling what kind of source a path is, and opening it."""

from pathlib import Path

from hairjax.data.dataset import Dataset
from hairjax.data.layout import MANIFESTS, assemble, open_manifest
from hairjax.data.manifest import tidy_manifest
from hairjax.data.sources.folders import scan_identities
from hairjax.data.synthetic import default_synthetic
from hairjax.errors import HairjaxError


def open_dataset(source: str | Path | Dataset) -> Dataset:
    """Open a manifest, a dataset folder or a folder per identity."""
    if isinstance(source, Dataset):
        return source
    path = default_synthetic() if str(source) == "synthetic" else Path(source).expanduser()
    if not path.exists():
        raise HairjaxError(f"{path} does not exist: give a manifest or a dataset folder")
    if not path.is_dir():
        return open_manifest(path)
    for name in MANIFESTS:
        if (path / name).exists():
            return open_manifest(path / name)
    return assemble(tidy_manifest(scan_identities(path), str(path)), path, path)
