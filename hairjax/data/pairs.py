"""Listed verification pairs, and LFW's `pairs.txt`."""

import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from hairjax.columns import brief
from hairjax.data.text import read_lines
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

    def select(self, keep: Bool[np.ndarray, " pairs"]) -> "ListedPairs":
        return ListedPairs(self.first[keep], self.second[keep], self.same[keep], self.folds)

    def among(self, chosen: Int[np.ndarray, " n"], images: int) -> "ListedPairs":
        """The pairs of two `chosen` images, by their places in `chosen`."""
        place = np.full(images, -1)
        place[chosen] = np.arange(len(chosen))
        moved = ListedPairs(place[self.first], place[self.second], self.same, self.folds)
        return moved.select((moved.first >= 0) & (moved.second >= 0))


def read_pairs(path: Path | str, manifest: pd.DataFrame) -> ListedPairs:
    """Read an LFW pair list, and find its images in `manifest` by their file names.

    The first line is `FOLDS N`, or `N` alone (which is scored in ten folds), for N genuine and N
    impostor pairs a fold. A genuine line is `name i j` and an impostor line `name i name j`.
    Image i of `name` is the file `name_000i`, with any suffix. RFW's lists lack the first line.
    """
    path = Path(path)
    lines = [
        (number, fields)
        for number, line in read_lines(path, MAX_PAIR_LIST_BYTES)
        if (fields := re.findall(r'[^\s,;"]+', line))
    ]
    if lines and len(lines[0][1]) > 2:
        folds = _folds_by_blocks([len(fields) for _, fields in lines])
    else:
        folds, lines = _declared_folds(path, lines), lines[1:]
    stems = np.array([_stems(path, number, fields) for number, fields in lines], object)
    positions = _positions(path, stems.ravel(), manifest).reshape(-1, 2)
    same = np.array([len(fields) == 3 or fields[0] == fields[2] for _, fields in lines])
    return ListedPairs(positions[:, 0], positions[:, 1], same, folds if folds > 1 else FOLDS)


def file_stems(paths: pd.Series) -> pd.Series:
    """`a/b.jpg` → `b`, without a Python object per row."""
    return paths.str.replace(r"^.*[/\\]|\.[^./\\]*$", "", regex=True)


def _declared_folds(path: Path, lines: list[tuple[int, list[str]]]) -> int:
    counts = [int(field) for field in lines[0][1] if _is_count(field)] if lines else []
    if not counts or len(counts) != len(lines[0][1]) or 0 in counts:
        raise HairjaxError(
            f"{path} does not begin as LFW's pairs.txt does: begin it with a pair, or with the "
            "number of folds and of genuine pairs per fold"
        )
    folds, declared = counts if len(counts) == 2 else (1, counts[0])
    if len(lines) - 1 != 2 * folds * declared:
        raise HairjaxError(
            f"{path} lists {len(lines) - 1:,} pairs where its first line promises "
            f"{2 * folds * declared:,}: restore the whole file, or mend that line"
        )
    return folds


def _folds_by_blocks(widths: list[int]) -> int:
    """A fold is a run of genuine lines and an equal run of impostor lines."""
    runs = [len([*run]) for _, run in itertools.groupby(widths)]
    return len(runs) // 2 if len(set(runs)) == 1 and runs[0] > 1 else 1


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
