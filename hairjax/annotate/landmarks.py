"""The 68 landmarks, from MediaPipe's face mesh."""

import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hairjax.annotate.alignment import Transform, moved, warp

# The mesh's outline is spaced unlike the jaw's 17 points, by up to 10 pixels. Each point is midway
# between the two vertices that come nearest to dlib's on LFW's training people.
_JAW = np.array(
    [
        [127, 93, 93, 215, 172, 136, 149, 148, 152, 377, 378, 365, 397, 435, 323, 323, 356],
        [127, 234, 132, 215, 172, 136, 149, 176, 152, 400, 378, 365, 397, 435, 361, 454, 356],
    ]
)
_FEATURES = np.concatenate(
    [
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


class Fit(NamedTuple):
    """Points in the image's pixels, and the network's logit that they lie on a face."""

    points: Float[np.ndarray, "68 2"]
    logit: float

    @property
    def is_face(self) -> bool:
        return self.logit > 0

    @property
    def is_sure(self) -> bool:
        """True of nearly all upright faces, and hardly any that are upside down."""
        return self.logit > 15


class Landmarker(threading.local):
    """Each thread gets its own network, since OpenCV's keep state between calls."""

    def __init__(self, model: Path) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(model, np.uint8))

    def __call__(self, image: UInt8[np.ndarray, "h w 3"], to_crop: Transform) -> Fit:
        """Fit the face that `to_crop` roughly aligns."""
        fit = self._look(image, to_crop, 0)
        if fit.is_sure:
            return fit
        aside = (self._look(image, to_crop, way * _TURNED_SHIFT) for way in (-1, 1))
        return max(fit, *aside, key=lambda each: each.logit)

    def _look(self, image: UInt8[np.ndarray, "h w 3"], to_crop: Transform, shift: int) -> Fit:
        left, top = _SIDE / 2 - _ZOOM * np.add(_CENTRE, (shift, 0))
        to_input = np.array([[_ZOOM, 0, left], [0, _ZOOM, top], [0, 0, 1]]) @ to_crop
        view = warp(image, to_input, _SIDE, cv2.BORDER_REPLICATE)
        self._network.setInput(cv2.dnn.blobFromImage(view, 1 / 255))
        mesh, logit = self._network.forward(["conv2d_21", "conv2d_31"])
        vertices = mesh.reshape(-1, 3)[:, :2] - 0.5  # The network puts pixel centres at halves.
        points = np.concatenate([vertices[_JAW].mean(axis=0), vertices[_FEATURES]])
        return Fit(moved(points, np.linalg.inv(to_input)), logit.item())
