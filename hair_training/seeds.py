"""The pixels that a face's style and landmarks settle, as supervision for the masks."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from hairjax.crops import CROP

Landmarks = Float[np.ndarray, "68 2"]
Region = Bool[np.ndarray, "112 112"]


def _fill(*outline: np.ndarray) -> Region:
    corners = np.rint(16 * np.vstack(outline)).astype(np.int32)
    return cv2.fillPoly(np.zeros((CROP, CROP), np.uint8), [corners], (1,), shift=4) > 0


def _band(inner: np.ndarray, outer: np.ndarray, start: float, stop: float) -> Region:
    """What lies from `start` to `stop` of the way between two curves."""
    return _fill(inner + start * (outer - inner), (inner + stop * (outer - inner))[::-1])


def _lips(points: Landmarks) -> Region:
    """The mouth, less the top of the upper lip, over which a mustache may hang."""
    upper = (points[[60, 61, 62, 63, 64]] + points[[48, 50, 51, 52, 54]]) / 2
    return _fill(upper, points[55:60])


def reach(points: Landmarks) -> Region:
    """Where facial hair can be: from the cheekbones down, and a little past the jaw."""
    nose = points[33]
    jaw = nose + (points[1:16] - nose) * [1.12, 1.0]
    jaw[:, 1] += 0.6 * np.maximum(jaw[:, 1] - nose[1], 0)
    wings = nose + (points[[35, 31]] - nose) * [1.8, 1.0] - [0, 3]
    return _fill(jaw, wings[0], points[35:30:-1], wings[1]) & ~_lips(points)


def _wide_mouth(points: Landmarks) -> Float[np.ndarray, "2 2"]:
    """Points beyond the corners of the mouth: right, then left."""
    corners = points[[54, 48]]
    return corners + 0.6 * (corners - corners.mean(axis=0))


def around_mustache(points: Landmarks) -> Region:
    """Room for a wide mustache that droops past the corners of the mouth."""
    (right, left), drop = _wide_mouth(points), np.array([0, 6])
    top = points[33] + (points[[31, 33, 35]] - points[33]) * 2.2 - drop / 2
    return _fill(top, right - drop, right + drop, points[[54, 62, 48]], left + drop, left - drop)


def jaw_line(points: Landmarks) -> Region:
    """The face below the eyes."""
    return _fill(points[:17])


def seeds(points: Landmarks, beard: bool, mustache: bool, cheeks: bool) -> tuple[Region, Region]:
    """The pixels that are surely hair, and those that may be, on a face of the given style."""
    mouth = points[48:60].mean(axis=0)
    sure, possible = np.zeros((2, CROP, CROP), bool)
    if beard:
        sure |= _band(points[[58, 57, 56]], points[7:10], 0.6, 0.9)
        possible |= _fill(_wide_mouth(points), mouth + 1.25 * (points[5:12] - mouth))
    if beard and cheeks:
        sure |= _band(mouth, points[3:14], 0.72, 0.9)
        possible[:] = True
    if mustache:
        sure |= _band(points[31:36], points[[48, 50, 51, 52, 54]], 0.45, 0.75)
        possible |= around_mustache(points)
    possible &= reach(points)
    return sure & possible, possible
