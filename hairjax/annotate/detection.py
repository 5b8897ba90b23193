"""Finding faces with YuNet, and choosing the one that a photo is of."""

import threading
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hairjax.annotate.alignment import moved, resized

_MIN_SCORE = 0.6
_MARGIN = 32  # Without one, a face that fills its photo is missed.
_CENTRE_SPREAD = 0.25


class Detector(threading.local):
    """Each thread gets its own network, since OpenCV's keep state between calls."""

    def __init__(self, model: Path) -> None:
        # OpenCV 5 warns, for every thread, about a choice of backend that its own wrapper makes.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self._network = cv2.FaceDetectorYN.create(
            "onnx", np.fromfile(model, np.uint8), np.empty(0, np.uint8), (32, 32), _MIN_SCORE
        )

    def __call__(
        self, photo: UInt8[np.ndarray, "h w 3"], side: int, turns: int
    ) -> Float[np.ndarray, "n 5 2"]:
        """The faces' five points, the main face first.

        Args:
            side: the longer side of the photo as the network sees it.
            turns: how many quarter turns to give it first.
        """
        height, width = photo.shape[:2]
        scale = side / max(height, width)
        view, to_view = resized(photo, width * scale, height * scale)
        for _ in range(turns):
            to_view = np.array([[0, 1, 0], [-1, 0, view.shape[1] - 1], [0, 0, 1]]) @ to_view
            view = np.rot90(view)
        padded = np.pad(view[..., ::-1], [(_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)])
        self._network.setInputSize(padded.shape[1::-1])
        _, found = self._network.detect(padded)
        if found is None:
            return np.empty((0, 5, 2))
        boxes = found[:, :4] - np.array([_MARGIN, _MARGIN, 0, 0])
        order = np.argsort(-prominence(boxes, view.shape[1::-1]) * found[:, 14])
        points = found[order, 4:14].reshape(-1, 2) - _MARGIN
        return moved(points, np.linalg.inv(to_view)).reshape(-1, 5, 2)


def sides_to_try(photo: UInt8[np.ndarray, "h w 3"]) -> list[int]:
    """The size that suits a portrait, then those for a face that fills the photo or is far off."""
    return [256, 128, *(side for side in (640, 1280) if side <= 2 * max(photo.shape))]


def prominence(boxes: Float[np.ndarray, "n 4"], size: tuple[int, ...]) -> Float[np.ndarray, " n"]:
    """The size of each (left, top, width, height) box, discounted away from the photo's centre."""
    offsets = (boxes[:, :2] + boxes[:, 2:] / 2) / size - 0.5
    centrality = np.exp(-np.square(offsets).sum(axis=1) / (2 * _CENTRE_SPREAD**2))
    return np.sqrt(boxes[:, 2] * boxes[:, 3]) * centrality
