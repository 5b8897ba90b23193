"""A dataset folder: a manifest, its side files, and `dataset.json`."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hairjax.columns import brief
from hairjax.data.dataset import FOLDER_COLUMN, SIDE_COLUMNS, Dataset
from hairjax.data.images import Container, ImageStore
from hairjax.data.manifest import read_manifest, row_numbers
from hairjax.data.pairs import ListedPairs
from hairjax.data.reviews import review_notes
from hairjax.data.side_files import KINDS, SideFile
from hairjax.data.sources.containers import open_container
from hairjax.data.tables import read_table, write_table
from hairjax.errors import HairjaxError
from hairjax.files import read_record, write_record
from hairjax.spelling import of_both_sexes

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
DESCRIPTION = "dataset.json"
MANIFESTS = ("manifest.csv", "manifest.parquet")
_PAIRS, _FOLDS = "pairs.csv", "pair_folds"


def write_description(folder: Path, rows: int, **fields: Any) -> None:
    """Write `dataset.json`. `rows` is the length of the side files; `notes` go into reports."""
    write_record(folder / DESCRIPTION, FORMAT_VERSION, {"rows": rows, **fields})


def write_pairs(folder: Path, pairs: ListedPairs) -> dict[str, int]:
    """Store listed pairs by their images' `row`, and return their fields for `dataset.json`."""
    columns = {"first": pairs.first, "second": pairs.second, "same": pairs.same.astype(int)}
    write_table(pd.DataFrame(columns), folder / _PAIRS)
    return {_FOLDS: pairs.folds}


def assemble(
    manifest: pd.DataFrame,
    source: Path,
    root: Path,
    opened: Mapping[str, Container] | None = None,
    moved: tuple[str, str] | None = None,
    **fields: Any,
) -> Dataset:
    """A dataset from a tidy manifest whose paths start at `root`."""
    store = ImageStore(root.absolute(), open_container, opened, moved)
    if unsure := of_both_sexes(manifest):
        logger.warning(
            f"{source}: {len(unsure):,} subject(s), such as {brief(unsure[0])}, are M in some "
            "rows and F in others, so an audit takes their sex as unknown"
        )
    fields["unsure_sex"] = unsure
    return Dataset(manifest, str(source), store, np.arange(len(manifest)), len(manifest), **fields)


def open_manifest(path: Path) -> Dataset:
    """Open a manifest file: a dataset folder's own, a user's, or a saved subset."""
    manifest = read_manifest(path)
    is_subset = FOLDER_COLUMN in manifest
    root = Path(_pop_constant(manifest, FOLDER_COLUMN, path)) if is_subset else path.parent
    if not root.is_dir():
        raise HairjaxError(
            f"{path} is a subset of {root}, which is gone: put the dataset's new place in the "
            "columns whose names begin with hairjax_"
        )
    has_description = (root / DESCRIPTION).exists()
    description = read_record(root / DESCRIPTION, FORMAT_VERSION) if has_description else {}
    side_files = _linked(manifest, path) if is_subset else _beside(manifest, path, description)
    moved = _find_moved(manifest["path"], root) if "prepared_from" in description else None
    dataset = assemble(manifest, path, root, moved=moved, side_files=side_files)
    return dataclasses.replace(
        dataset,
        is_synthetic=bool(description.get("synthetic")),
        notes=(*description.get("notes", ()), *review_notes(manifest)),
        pairs=_stored_pairs(root, manifest, description) if _FOLDS in description else None,
    )


def _stored_pairs(root: Path, manifest: pd.DataFrame, description: dict[str, Any]) -> ListedPairs:
    if "row" not in manifest:
        raise HairjaxError(f"the pairs of {root} name their images by `row`: restore that column")
    table = read_table(root / _PAIRS, ("first", "second", "same"))
    first, second, same = (row_numbers(table[n], _PAIRS) for n in ("first", "second", "same"))
    rows = manifest["row"].to_numpy()
    images = max(first.max(initial=0), second.max(initial=0), rows.max()) + 2  # The last is -1's.
    return ListedPairs(first, second, same == 1, description[_FOLDS]).among(rows, images)


def _find_moved(paths: pd.Series, root: Path) -> tuple[str, str] | None:
    """Where the images of `prepare --aligned` are, if they have moved along with its folder.

    Their folder is looked for beside `root` and its parents, by as much of its old path as fits.
    """
    probes = [re.sub(r"(\.\w+)#[^#]+$", r"\1", paths.iat[i]) for i in (0, len(paths) // 2, -1)]
    if not all(Path(p).is_absolute() for p in probes) or any(map(os.path.exists, probes)):
        return None
    shared = Path(os.path.commonpath([Path(probe).parent for probe in probes]))
    for old in [*reversed(shared.parents), shared]:
        for new in root.absolute().parents:
            if all((new / Path(probe).relative_to(old)).exists() for probe in probes):
                logger.info(f"The images of {root} are now in {new / shared.relative_to(old)}")
                return f"{old}/".replace("//", "/"), f"{new}/".replace("//", "/")
    return None


def _pop_constant(manifest: pd.DataFrame, name: str, path: Path) -> str:
    values = manifest.pop(name).unique()
    if len(values) > 1:
        raise HairjaxError(
            f"{path} mixes datasets in its column {name}: make the paths absolute, and remove "
            "`row` and the columns whose names begin with hairjax_"
        )
    return str(values[0])


def _linked(manifest: pd.DataFrame, path: Path) -> dict[str, SideFile]:
    return {
        kind: SideFile(
            kind,
            Path(_pop_constant(manifest, file, path)),
            row_numbers(manifest.pop(rows), str(path)),
        )
        for kind, (file, rows) in SIDE_COLUMNS.items()
        if file in manifest and rows in manifest
    }


def _beside(manifest: pd.DataFrame, path: Path, description: dict[str, Any]) -> dict[str, SideFile]:
    files = {kind: path.absolute().with_name(f"{kind}.npy") for kind in KINDS}
    files = {kind: file for kind, file in files.items() if file.exists()}
    if not files:
        return {}
    if "row" in manifest:
        rows, length = manifest["row"].to_numpy(), description.get("rows")
        ordered = np.sort(rows[rows >= 0])
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise HairjaxError(
                f"{path} gives row {repeated[0]} to several images, so the side files cannot be "
                "matched to them: restore the `row` column"
            )
    elif path.name in MANIFESTS and not description:
        rows, length = np.arange(len(manifest)), len(manifest)
    else:
        # The side files were written for another table, or this one has lost its `row` column.
        # Even at the same length it may have been sorted since.
        names = " and ".join(file.name for file in files.values())
        logger.warning(f"{path} has no `row` column, so {names} beside it cannot be used")
        return {}
    return {kind: SideFile(kind, file, rows, length) for kind, file in files.items()}
