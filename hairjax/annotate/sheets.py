"""Contact sheets, for checking the labels by eye."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt8

from hairjax.annotate.labels import stated
from hairjax.crops import CROP, Crops
from hairjax.data import Dataset
from hairjax.files import atomic

COLUMNS, ROWS = 10, 6
_CAPTION, _GAP = 18, 4
_MARK = np.array([0, 230, 120], np.uint8)


def write_sheets(dataset: Dataset, folder: Path) -> None:
    """Write a sheet for each label that occurs, with every face's `row` beneath it."""
    hair, is_woman = (
        dataset.manifest["hair"].to_numpy(),
        stated(dataset.manifest, "sex").to_numpy() == "F",
    )
    shown = {
        **{label or "neither": ~is_woman & (hair == label) for label in ("CS", "FH", "")},
        "women": is_woman,
        "masks": (hair == "FH") | ((dataset.hair_area > 0) & ~(hair == "FH").any()),
        "landmarks": dataset.has_landmarks,
    }
    for name, is_shown in shown.items():
        if not is_shown.any():
            (folder / f"{name}.png").unlink(missing_ok=True)
            continue
        chosen = _sample(dataset.manifest["subject"], is_shown)
        images = dataset.images(chosen)
        if name == "masks":
            images = np.where(
                dataset.masks(chosen)[..., None], images // 3 * 2 + _MARK // 3, images
            )
        if name == "landmarks":
            for image, points in zip(images, dataset.landmarks(chosen), strict=True):
                for x, y in points.round().astype(int).tolist():
                    cv2.circle(image, (x, y), 1, _MARK.tolist(), cv2.FILLED)
        write_sheet(folder / f"{name}.png", images, [str(row) for row in chosen], COLUMNS)


def encode_png(image: UInt8[np.ndarray, "h w 3"]) -> bytes:
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()


def _sample(subjects: pd.Series, is_shown: Bool[np.ndarray, " N"]) -> np.ndarray:
    """A seeded draw that shows a subject twice only when it has shown them all."""
    drawn = subjects[is_shown].sample(min(is_shown.sum(), 10_000), random_state=0)
    turns = drawn.groupby(drawn).cumcount().sort_values(kind="stable")
    return np.sort(turns.index[: COLUMNS * ROWS])


def write_sheet(path: Path, images: Crops, captions: Sequence[str], columns: int) -> None:
    columns = min(columns, len(images))
    padding = [(0, -len(images) % columns), (0, _CAPTION), (_GAP // 2, _GAP // 2), (0, 0)]
    tiles = np.pad(images, padding, constant_values=255)
    for tile, caption in zip(tiles, captions, strict=False):
        origin = _GAP, CROP + _CAPTION - 6
        cv2.putText(tile, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA)
    rows = tiles.reshape(-1, columns, *tiles.shape[1:])
    with atomic(path) as scratch:
        scratch.write_bytes(encode_png(np.vstack([np.hstack(row) for row in rows])))
