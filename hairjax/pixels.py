"""The ways in which matchers take an image's pixels."""

from typing import Any, Literal, get_args

import numpy as np

Color = Literal["rgb", "bgr"]
Pixels = Literal["byte", "unit", "signed", "imagenet"]

COLORS: tuple[Color, ...] = get_args(Color)
PIXELS: tuple[Pixels, ...] = get_args(Pixels)

RANGES: dict[Pixels, str] = {
    "byte": "in [0, 255]",
    "unit": "in [0, 1]",
    "signed": "in [-1, 1]",
    "imagenet": "with ImageNet's mean and deviation",
}

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_DIVISOR_AND_SHIFT: dict[Pixels, tuple[Any, Any]] = {
    "byte": (1, 0),
    "unit": (255, 0),
    "signed": (127.5, 1),
    "imagenet": (255 * _IMAGENET_DEVIATION, _IMAGENET_MEAN / _IMAGENET_DEVIATION),
}


def scale_pixels(rgb: Any, pixels: Pixels) -> Any:
    """Floats from 0 to 255, with red, green and blue on the last axis, in another range."""
    divisor, shift = _DIVISOR_AND_SHIFT[pixels]
    return rgb / divisor - shift


def black_and_white(pixels: Pixels) -> np.ndarray:
    """The ends of a range, as two rows of red, green and blue."""
    return scale_pixels(np.array([[0] * 3, [255] * 3], np.float32), pixels)
