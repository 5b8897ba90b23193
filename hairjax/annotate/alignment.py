"""Similarity transforms onto the five-point template that face matchers are trained on.

Points are (x, y), and pixel centres lie on whole numbers.
"""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hairjax.crops import CROP

Transform = Float[np.ndarray, "3 3"]

TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)


def five_points(landmarks: Float[np.ndarray, "68 2"]) -> Float[np.ndarray, "5 2"]:
    """The eyes, the tip of the nose and the corners of the mouth."""
    return np.array([landmarks[36:42].mean(0), landmarks[42:48].mean(0), *landmarks[[30, 48, 54]]])


def to_template(points: Float[np.ndarray, "5 2"]) -> Transform:
    """The least-squares similarity transform, which in complex numbers is a straight-line fit."""
    source, target = points @ [1, 1j], TEMPLATE @ [1, 1j]
    centred = source - source.mean()
    slope = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - slope * source.mean()
    return np.array(
        [[slope.real, -slope.imag, shift.real], [slope.imag, slope.real, shift.imag], [0, 0, 1]]
    )


def moved(points: Float[np.ndarray, "n 2"], transform: Transform) -> Float[np.ndarray, "n 2"]:
    return points @ transform[:2, :2].T + transform[:2, 2]


def magnification(transform: Transform) -> float:
    return float(np.sqrt(abs(np.linalg.det(transform))))


def resized(
    image: UInt8[np.ndarray, "h w *c"], width: float, height: float
) -> tuple[UInt8[np.ndarray, "h2 w2 *c"], Transform]:
    """The image at another size, without aliasing, and where that takes its points."""
    size = max(1, round(width)), max(1, round(height))
    x, y = size[0] / image.shape[1], size[1] / image.shape[0]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if x < 1 else cv2.INTER_LINEAR)
    return image, np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def warp(
    image: UInt8[np.ndarray, "h w *c"],
    transform: Transform,
    side: int = CROP,
    border: int = cv2.BORDER_CONSTANT,
) -> UInt8[np.ndarray, "side side *c"]:
    """A bilinear warp. A large face is shrunk first: aliased skin looks like stubble."""
    if (scale := 1.5 * magnification(transform)) < 1:
        image, shrink = resized(image, image.shape[1] * scale, image.shape[0] * scale)
        transform = transform @ np.linalg.inv(shrink)
    return cv2.warpAffine(image, transform[:2], (side, side), borderMode=border)
