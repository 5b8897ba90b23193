"""Finding faces with YuNet, and choosing the one that a photo is of."""

import threading
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hairjax.annotate.alignment import moved, resized

_MIN_SCORE = 0.6
_MARGIN = 32  # Without one, a face that fills its photo is missed.
_USUAL_SIDE = 256
_FALLBACK_SIDES = (128, 640, 1280)
_CENTRE_SPREAD = 0.25


class Detector(threading.local):
    """Each thread gets its own network, since OpenCV's keep state between calls."""

    def __init__(self, model: Path) -> None:
        # OpenCV 5 warns, for every thread, about a choice of backend that its own wrapper makes.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self._network = cv2.FaceDetectorYN.create(
            "onnx", np.fromfile(model, np.uint8), np.empty(0, np.uint8), (32, 32), _MIN_SCORE
        )

    def __call__(self, photo: UInt8[np.ndarray, "h w 3"]) -> Iterator[Float[np.ndarray, "n 5 2"]]:
        """Yield the faces' five points, the main face first, at one scale after another."""
        height, width = photo.shape[:2]
        for side in (_USUAL_SIDE, *_FALLBACK_SIDES):
            if side > 2 * max(height, width, _USUAL_SIDE):
                return
            scale = side / max(height, width)
            small, to_small = resized(photo, width * scale, height * scale)
            padded = cv2.copyMakeBorder(small[..., ::-1], *[_MARGIN] * 4, cv2.BORDER_CONSTANT)
            self._network.setInputSize(padded.shape[1::-1])
            _, found = self._network.detect(padded)
            if found is not None:
                boxes = found[:, :4] - [_MARGIN, _MARGIN, 0, 0]
                order = np.argsort(-prominence(boxes, small.shape[1::-1]) * found[:, 14])
                points = found[order, 4:14].reshape(-1, 2) - _MARGIN
                yield moved(points, np.linalg.inv(to_small)).reshape(-1, 5, 2)


def prominence(boxes: Float[np.ndarray, "n 4"], size: tuple[int, ...]) -> Float[np.ndarray, " n"]:
    """The size of each (left, top, width, height) box, discounted away from the photo's centre."""
    offsets = (boxes[:, :2] + boxes[:, 2:] / 2) / size - 0.5
    centrality = np.exp(-np.square(offsets).sum(axis=1) / (2 * _CENTRE_SPREAD**2))
    return np.sqrt(boxes[:, 2] * boxes[:, 3]) * centrality
