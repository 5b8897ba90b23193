"""The 68 landmarks, from MediaPipe's face mesh."""

import threading
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hairjax.annotate.alignment import Transform, moved, warp

# The mesh vertex for each point. Those of the jaw and brows are the ones that lie nearest to
# dlib's points on LFW: the mesh's own outline is spaced differently, by up to 10 pixels.
VERTICES = np.concatenate(
    [
        [127, 234, 132, 215, 172, 136, 149, 176, 152, 400, 378, 365, 397, 435, 361, 454, 356],
        [70, 63, 105, 66, 55, 285, 296, 334, 293, 300],  # brows
        [168, 197, 5, 4, 240, 97, 2, 326, 460],  # nose
        [33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380],  # eyes
        [61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91],  # outer lips
        [78, 82, 13, 312, 308, 317, 14, 87],  # inner lips
    ]
)

_SIDE = 192
# The network wants 1.5 times the face's box: in the crop, 150 pixels around (56, 69).
_ZOOM = _SIDE / 150
_CENTRE = 56, 69
_TURNED_SHIFT = 20  # How far to one side the box of a turned head lies.
_SURE_LOGIT = 15


class Landmarker(threading.local):
    """Each thread gets its own network, since OpenCV's keep state between calls."""

    def __init__(self, model: Path) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(model, np.uint8))

    def __call__(
        self, image: UInt8[np.ndarray, "h w 3"], to_crop: Transform
    ) -> Float[np.ndarray, "68 2"] | None:
        """The points, in `image`, of the face that `to_crop` roughly aligns; None if none is."""
        logit, points = self._look(image, to_crop, 0)
        if logit < _SURE_LOGIT:
            aside = [self._look(image, to_crop, way * _TURNED_SHIFT) for way in (-1, 1)]
            logit, points = max((logit, points), *aside, key=lambda look: look[0])
        return points if logit > 0 else None

    def _look(
        self, image: UInt8[np.ndarray, "h w 3"], to_crop: Transform, shift: int
    ) -> tuple[float, Float[np.ndarray, "68 2"]]:
        """The logit that there is a face in one window, and its points."""
        left, top = _SIDE / 2 - _ZOOM * np.add(_CENTRE, (shift, 0))
        to_input = np.array([[_ZOOM, 0, left], [0, _ZOOM, top], [0, 0, 1]]) @ to_crop
        view = warp(image, to_input, _SIDE, cv2.BORDER_REPLICATE)
        self._network.setInput(cv2.dnn.blobFromImage(view, 1 / 255))
        mesh, logit = self._network.forward(["conv2d_21", "conv2d_31"])
        # The network puts pixel centres at halves.
        return logit.item(), moved(mesh.reshape(-1, 3)[VERTICES, :2] - 0.5, np.linalg.inv(to_input))
