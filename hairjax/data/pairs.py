"""Listed verification pairs, and LFW's `pairs.txt`."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax.data.text import brief, read_lines
from hairjax.errors import HairjaxError

FOLDS = 10
MAX_PAIR_LIST_BYTES = 1 << 28


@dataclasses.dataclass(frozen=True, eq=False)
class ListedPairs:
    """Pairs of images, by position in a dataset, in the order of their list."""

    first: Int[np.ndarray, " pairs"]
    second: Int[np.ndarray, " pairs"]
    same: Bool[np.ndarray, " pairs"]
    folds: int = FOLDS

    def __len__(self) -> int:
        return len(self.same)


def read_pairs(path: Path | str, manifest: pd.DataFrame) -> ListedPairs:
    """Read an LFW pair list, and find its images in `manifest` by their file names.

    The first line is `FOLDS N`, or `N` alone (which is scored in ten folds), for N genuine and N
    impostor pairs a fold. A genuine line is `name i j` and an impostor line `name i name j`.
    Image i of `name` is the file `name_000i`, with any suffix.
    """
    path = Path(path)
    lines = [
        (number, fields)
        for number, line in read_lines(path, MAX_PAIR_LIST_BYTES)
        if (fields := re.findall(r'[^\s,;"]+', line))
    ]
    counts = [int(field) for field in lines[0][1] if _is_count(field)] if lines else []
    if len(counts) not in (1, 2) or len(counts) != len(lines[0][1]) or 0 in counts:
        raise HairjaxError(
            f"{path} does not begin as LFW's pairs.txt does: put the number of folds and of "
            "genuine pairs per fold on its first line"
        )
    folds, declared = counts if len(counts) == 2 else (1, counts[0])
    if len(lines) - 1 != 2 * folds * declared:
        raise HairjaxError(
            f"{path} lists {len(lines) - 1:,} pairs where its first line promises "
            f"{2 * folds * declared:,}: restore the whole file, or mend that line"
        )
    stems = np.array([_stems(path, number, fields) for number, fields in lines[1:]], object)
    positions = _positions(path, stems.ravel(), manifest).reshape(-1, 2)
    same = np.array([len(fields) == 3 or fields[0] == fields[2] for _, fields in lines[1:]])
    return ListedPairs(positions[:, 0], positions[:, 1], same, folds if folds > 1 else FOLDS)


def file_stems(paths: pd.Series) -> pd.Series:
    """`a/b.jpg` → `b`, without a Python object per row."""
    return paths.str.replace(r"^.*[/\\]|\.[^./\\]*$", "", regex=True)


def _is_count(field: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}", field) is not None


def _stems(path: Path, number: int, fields: list[str]) -> list[str]:
    full = [*fields[:2], fields[0], fields[2]] if len(fields) == 3 else fields
    if len(full) != 4 or not (_is_count(full[1]) and _is_count(full[3])):
        raise HairjaxError(
            f"{path}, line {number}: {brief(' '.join(fields))} is not a pair: "
            "write `name i j` or `name i name j`"
        )
    return [f"{full[0]}_{int(full[1]):04d}", f"{full[2]}_{int(full[3]):04d}"]


def _positions(path: Path, wanted: np.ndarray, manifest: pd.DataFrame) -> np.ndarray:
    stems = file_stems(manifest["path"]).reset_index(drop=True)
    stems = stems[stems.isin(wanted)]
    if (is_repeated := stems.duplicated()).any():
        raise HairjaxError(
            f"{path} names {brief(stems[is_repeated].iloc[0])}, and several images of the dataset "
            "have that name: keep one of them"
        )
    found = pd.Index(stems).get_indexer(wanted)
    if (found < 0).any():
        raise HairjaxError(
            f"{path} names {len(set(wanted[found < 0])):,} image(s) that the dataset lacks, such "
            f"as {brief(wanted[found < 0][0])}: use the whole dataset that the list was made for"
        )
    return stems.index.to_numpy()[found]
