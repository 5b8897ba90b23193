"""Changes of framing, light and sharpness that take press photos towards portraits and mugshots.

They use OpenCV, since on a CPU JAX would spend a third of each training step on them.
"""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.random import Generator

from hairjax.crops import CROP

Pixels = Float[np.ndarray, "112 112 3"]
Plane = Float[np.ndarray, "112 112"]

_LUMA = np.array([0.299, 0.587, 0.114])
_CENTRE = (CROP - 1) / 2
_Y, _X = ((np.indices((CROP, CROP)) - _CENTRE) / _CENTRE).astype(np.float32)


def _framing(random: Generator) -> tuple[Plane, Plane]:
    """Where each pixel comes from, across and down, with the crop's edges at ±1."""
    angle, zoom = random.uniform(-0.15, 0.15), np.exp(random.uniform(-0.07, 0.1))
    cosine, sine = float(zoom * np.cos(angle)), float(zoom * np.sin(angle))
    width = float(random.choice([-1, 1]) * np.exp(random.uniform(-0.08, 0.08)))
    across = width * (_X * cosine - _Y * sine) + random.uniform(-0.07, 0.07)
    # Seldom upwards, which would cut off a beard that the label tells of.
    return across, _X * sine + _Y * cosine + random.uniform(-0.03, 0.08)


def _refocused(random: Generator, pixels: Pixels) -> Pixels:
    amount = random.uniform(0, 1.5) ** 2 if random.random() < 0.7 else random.uniform(-1, 0)
    blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.6, 1.6))
    return np.clip(pixels + amount * (pixels - blurred), 1e-3, 1)


def _relit(random: Generator, pixels: Pixels) -> Pixels:
    side_light = random.uniform(-0.4, 0.4) * _X + random.uniform(-0.3, 0.3) * _Y
    flash = random.uniform(-0.1, 0.3) * (0.4 - _X**2 - _Y**2)
    light = cv2.merge([side_light + flash + random.uniform(-0.4, 0.25)] * 3)
    pixels = np.exp(np.log(pixels) * float(np.exp(random.uniform(-0.45, 0.45))) + light)
    saturation = 0 if random.random() < 0.15 else random.uniform(0.5, 1.3)
    tint = np.exp(random.uniform(-0.12, 0.12, 3))
    pixels = cv2.transform(pixels, (saturation * np.eye(3) + (1 - saturation) * _LUMA) * tint)
    haze = random.uniform(0, 0.35) ** 2
    noise = random.uniform(0, 0.15) ** 2 * random.standard_normal((CROP, CROP), np.float32)
    return (1 - haze) * pixels + cv2.merge([haze + noise] * 3)


def distort(
    random: Generator, image: UInt8[np.ndarray, "112 112 3"], mask: Plane
) -> tuple[Pixels, Plane]:
    """Distort a face at random, and move its mask along. Pixels from beyond the crop get NaN."""
    across, down = _framing(random)
    maps = _CENTRE * (across + 1), _CENTRE * (down + 1)
    pixels, mask = (
        cv2.remap(x.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for x in (image, mask)
    )
    is_outside = np.maximum(abs(across), abs(down)) > 1.01
    mask[is_outside] = np.nan
    pixels = _relit(random, _refocused(random, pixels / 255))

    # A tight photo leaves a plain border once aligned; caps and dark glasses cover the top.
    if random.random() < 0.3:
        left, right, top = random.uniform([0.7, 0.7, 0.55], 1.1)
        is_border = is_outside | (across < -left) | (across > right) | (down < -top)
        pixels[is_border], mask[is_border] = max(random.uniform(-2, 1), 0), 0
    if random.random() < 0.15:
        top, left, width = random.integers([0, 0, 20], [34, 70, 90])
        pixels[top : top + 22, left : left + width] = max(random.uniform(-1, 1), 0)
    return 255 * np.clip(pixels, 0, 1), mask
