"""Labels that users already have: FH37K predictions, hair masks and `.pts` landmarks."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hairjax.columns import brief, text_column
from hairjax.data.decoding import IMAGE_SUFFIXES, open_image
from hairjax.data.sources.folders import walk
from hairjax.data.tables import has_columns, numbers, read_table
from hairjax.data.text import read_lines, unreadable
from hairjax.errors import HairjaxError

logger = logging.getLogger(__name__)

MASK_SUFFIXES = IMAGE_SUFFIXES
MAX_PTS_BYTES = 1 << 16

# Each attribute of the paper's rule: its name in FH37K, and its place among the 22.
_ATTRIBUTES = {
    "no_beard": ("clean_shaven", 0),
    "no_mustache": ("mustache_none", 9),
    "shadow": ("5_o_clock_shadow", 4),
}
_ALIASES = {"image_id": "path", "image": "path"} | {v[0]: k for k, v in _ATTRIBUTES.items()}
_SUFFIXES = "|".join(suffix[1:] for suffix in (*IMAGE_SUFFIXES, ".pts", ".npy"))


def read_hair_predictions(
    path: Path | str, manifest: pd.DataFrame, scale: Literal["logits", "probabilities"]
) -> pd.DataFrame:
    """`no_beard`, `no_mustache` and `shadow` as probabilities, NaN for an image not listed.

    `path` is the FH37K classifier's output (per line, an image and 22 numbers), or a table with
    FH37K's column names or these three. Scores of 0 and 1 are probabilities.
    """
    path, required = Path(path), ["path", *_ATTRIBUTES]
    if scale not in ("logits", "probabilities"):
        raise HairjaxError(f"declare whether {path} holds logits or probabilities")
    is_table = any(has_columns(path, [name], _ALIASES) for name in required)
    table = read_table(path, required, _ALIASES) if is_table else _read_output(path)
    scores = np.column_stack([numbers(table[name], path) for name in _ATTRIBUTES])
    is_empty = np.isnan(scores)
    is_scored = ~is_empty.all(axis=1)  # A row with no score at all only names an image.
    if not is_scored.any():
        raise HairjaxError(f"{path} holds no scores: fill in {', '.join(_ATTRIBUTES)}")
    if (is_gap := is_empty & is_scored[:, None]).any():
        row, column = np.argwhere(is_gap)[0]
        raise HairjaxError(
            f"{path}: {[*_ATTRIBUTES][column]} is empty for {is_gap[:, column].sum():,} image(s), "
            f"such as {brief(table['path'].iat[row])}: the hair rule needs all three scores"
        )
    table, scores = table[is_scored], scores[is_scored]
    is_outside = (scores < 0) | (scores > 1)
    if scale == "probabilities" and is_outside.any():
        raise HairjaxError(
            f"{path} holds {scores[is_outside][0]:g}, which is no probability: declare logits"
        )
    if scale == "logits":
        if len(scores) >= 10 and not is_outside.any():
            raise HairjaxError(f"every score in {path} lies from 0 to 1: declare probabilities")
        scores = (1 + np.tanh(scores / 2)) / 2
    matches = match_names(text_column(table["path"]), manifest, path)
    chosen = np.where(matches[:, None] >= 0, scores[matches], np.nan)
    return pd.DataFrame(chosen.astype(np.float32), columns=list(_ATTRIBUTES))


def find_files(
    folder: Path | str, manifest: pd.DataFrame, suffixes: Sequence[str]
) -> list[Path | None]:
    """For each image, the file under `folder` that is named after it, at any depth."""
    folder = Path(folder)
    try:
        names = [name for name in walk(folder) if name.lower().endswith(tuple(suffixes))]
    except OSError as error:
        raise unreadable(error.filename or folder, error) from None
    matches = match_names(text_column(names), manifest, folder)
    return [folder / names[match] if match >= 0 else None for match in matches]


def match_names(names: pd.Series, manifest: pd.DataFrame, source: Path) -> Int[np.ndarray, " n"]:
    """For each image, its place in `names` or -1, going by the ends of the paths less suffixes.

    As many folders are compared as leave any match, and as many for every image, so that
    `ann/001` never takes the label of `bob/001`.
    """
    theirs, ours = _comparable(names), _comparable(manifest["path"])
    deepest = min(paths.str.count("/").max() for paths in (theirs, ours)) if len(names) else -1
    for depth in range(int(deepest), -1, -1):
        tail = rf"^.*/((?:[^/]*/){{{depth}}}[^/]*)$"
        their_ends, our_ends = (p.str.replace(tail, r"\1", regex=True) for p in (theirs, ours))
        distinct = their_ends.drop_duplicates()
        found = pd.Index(distinct).get_indexer(our_ends)
        if (found < 0).all():
            continue
        is_unclear = our_ends.duplicated() | our_ends.isin(their_ends[their_ends.duplicated()])
        if (is_unclear := is_unclear & (found >= 0)).any():
            raise HairjaxError(
                f"{source}: {brief(our_ends[is_unclear].iloc[0])} fits several images or labels: "
                "label each image once, with its folder as in the dataset"
            )
        logger.info(f"{source} covers {(found >= 0).sum():,} of {len(found):,} images")
        return np.where(found >= 0, distinct.index.to_numpy()[found], -1)
    raise HairjaxError(
        f"{source} has nothing named after the dataset's images, such as "
        f"{brief(manifest['path'].iloc[0])}: give each label its image's name"
    )


def read_mask(path: Path | str) -> Bool[np.ndarray, "height width"]:
    """A mask at its own size. Hair is 1 on 0, bright on dark, or opaque on transparent."""
    with open_image(Path(path).read_bytes(), str(path)) as image:
        pixels = np.asarray(image.convert("RGBA"))
    values = pixels[..., 3] if pixels[..., 3].min() < 255 else pixels[..., :3].max(axis=-1)
    if 1 < values.max() < 128:
        raise HairjaxError(
            f"{path} peaks at {values.max()}, so it is unclear what is hair: "
            "save masks as 0 and 1, or 0 and 255"
        )
    return values >= (1 if values.max() == 1 else 128)


def read_pts(path: Path | str) -> Float[np.ndarray, "68 2"]:
    """iBUG landmarks as (x, y) from 0. The file counts pixels from 1, as the format's makers do."""
    text = " ".join(line for _, line in read_lines(Path(path), MAX_PTS_BYTES))
    layout = re.fullmatch(r"[^{}]*\{([^{}]*)\}[\s\x1a]*", text)
    try:
        points = np.array(layout[1].split() if layout else [], float).reshape(68, 2)
    except ValueError:
        points = np.array(np.nan)
    if not (np.abs(points) < 1e6).all():
        raise HairjaxError(f"{path} is not 68 lines of `x y` between braces: mend or remove it")
    return (points - 1).astype(np.float32)


def _comparable(paths: pd.Series) -> pd.Series:
    paths = paths.reset_index(drop=True).str.replace(r"[\\#]", "/", regex=True)
    return paths.str.replace(rf"(?i)(\.({_SUFFIXES}))+$", "", regex=True)


def _read_output(path: Path) -> pd.DataFrame:
    rows = []
    for number, line in read_lines(path):
        name, _, rest = line.partition("\t")
        scores = re.findall(r"[^\s,\[\]]+", rest)
        if len(scores) != 22:
            raise HairjaxError(
                f"{path}, line {number}: write an image, a tab and FH37K's 22 scores, or give a "
                f"table with the columns path, {', '.join(_ATTRIBUTES)}"
            )
        rows.append([name.strip(), *(scores[place] for _, place in _ATTRIBUTES.values())])
    return pd.DataFrame(rows, columns=["path", *_ATTRIBUTES], dtype="str")
