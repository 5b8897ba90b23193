"""Covered examples: hands, microphones, masks and other things in front of a mouth.

Few real faces have them. Some things land beside the mouth, and leave the face its labels.
"""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.random import Generator
from tqdm import tqdm

from hair_training.faces import LabelledFaces
from hair_training.labels import HIDDEN, MALE
from hair_training.seeds import Landmarks, seeds
from hairjax.crops import CROP

Image = UInt8[np.ndarray, "112 112 3"]
Layer = Float[np.ndarray, "112 112 4"]
"""Colour, then opacity from 0 to 1."""

_SEEN_UNDER, _HIDDEN_OVER = 0.08, 0.35  # Shares of the mouth and chin. In between, either may do.


def _stroke(
    layer: Layer, start: np.ndarray, stop: np.ndarray, width: float, colour: np.ndarray
) -> None:
    """A rounded bar that darkens towards its rim."""
    ends = (tuple(np.rint(point).astype(int).tolist()) for point in (start, stop))
    first, second = ends
    for share, light in [(1, 0.55), (0.85, 0.8), (0.65, 0.95), (0.35, 1.05)]:
        cv2.line(layer, first, second, (*(light * colour), 1), max(round(share * width), 1))


def _direction(angle: float) -> Float[np.ndarray, " 2"]:
    """The unit vector at an angle from straight down."""
    return np.array([np.sin(angle), np.cos(angle)])


def _paint(random: Generator) -> Float[np.ndarray, " 3"]:
    """Black, white or any colour, in equal shares."""
    choices: list[float | np.ndarray] = [
        random.uniform(8, 50),
        random.uniform(170, 245),
        random.uniform(20, 235, 3),
    ]
    return choices[random.integers(3)] + random.uniform(-8, 8, 3)


def _hand(random: Generator, place: np.ndarray, skin: np.ndarray) -> Layer:
    layer, angle = np.zeros((CROP, CROP, 4), np.float32), random.uniform(-1.7, 1.7)
    along, across = _direction(angle), _direction(angle + np.pi / 2)
    colour, width = skin * random.uniform(0.7, 1.25), random.uniform(9, 14)
    length, spread = random.uniform(12, 45), random.uniform(0.85, 1.25)
    knuckles = place + along * length / 2
    _stroke(layer, knuckles + 16 * along, knuckles + 90 * along, 4 * width, colour)
    for finger in np.arange(4) - 1.5:
        root = knuckles + finger * 0.9 * width * across
        tip = (
            knuckles + finger * spread * width * across - along * length * random.uniform(0.7, 1.1)
        )
        _stroke(layer, root, tip, width, colour * random.uniform(0.92, 1.08))
    return layer


def _microphone(random: Generator, place: np.ndarray) -> Layer:
    layer, width = np.zeros((CROP, CROP, 4), np.float32), random.uniform(24, 46)
    along = _direction(random.normal(0, 0.8))
    _stroke(layer, place, place + CROP * along, 0.55 * width, _paint(random))
    _stroke(layer, place, place + random.uniform(0, 12) * along, width, _paint(random))
    layer[..., :3] *= 1 + random.uniform(0, 0.2) * random.normal(size=(CROP, CROP, 1))
    return layer


def _cloth_mask(random: Generator, points: Landmarks) -> Layer:
    layer, top = np.zeros((CROP, CROP, 4), np.float32), random.integers(28, 31)
    jaw = points[33] + random.uniform(0.95, 1.1) * (points[2:15] - points[33])
    outline = np.rint(np.vstack([jaw, points[top]])).astype(np.int32)
    cv2.fillPoly(layer, [outline], (*_paint(random), 1))
    down, across = np.indices((CROP, CROP))
    pleats = np.sin(
        (down + random.uniform(-0.01, 0.01) * (across - 56) ** 2) / random.uniform(1, 4)
    )
    layer[..., :3] *= 1 + random.uniform(0, 0.12) * pleats[..., None]
    return layer


def _oval(pixels: Image, place: np.ndarray, axes: np.ndarray, angle: float) -> Layer:
    shape = cv2.ellipse(
        np.zeros((CROP, CROP), np.float32), (tuple(place), tuple(axes), angle), (1,), -1
    )
    return np.dstack([pixels * shape[..., None], shape])


def _bystander(random: Generator, place: np.ndarray, other: Image) -> Layer:
    """An oval of another photo's top corner: hair, a hat or the background."""
    side = random.integers(24, 44)
    corner = other[:side, :side] if random.random() < 0.5 else other[:side, -side:]
    axes = random.uniform(50, 130, 2)
    centre = place + _direction(random.normal(0, 0.7)) * 0.3 * axes.min()
    return _oval(cv2.resize(corner, (CROP, CROP)), centre, axes, random.uniform(0, 180))


def _overlaid(random: Generator, image: Image, layer: Layer, softness: float) -> Image:
    """The layer on the image, unevenly lit, with a slight shadow."""
    light = cv2.resize(random.normal(1, 0.13, (5, 5)), (CROP, CROP), interpolation=cv2.INTER_CUBIC)
    layer = cv2.GaussianBlur(layer, (0, 0), softness)
    shadow = cv2.GaussianBlur(layer[..., 3], (0, 0), 4) * random.uniform(0, 0.6)
    behind = image * ((1 - layer[..., 3]) * (1 - shadow))[..., None]
    return np.clip(behind + layer[..., :3] * light[..., None], 0, 255).astype(np.uint8)


def _cover(random: Generator, image: Image, points: Landmarks, other: Image) -> tuple[Image, Layer]:
    place = points[57] + random.normal(0, [9, 6])
    if random.random() < 0.25:
        place += _direction(random.uniform(-1.8, 1.8)) * 45
    skin = np.median(image[58:74, 34:78], axis=(0, 1))
    layer = [
        lambda: _hand(random, place, skin),
        lambda: _microphone(random, place),
        lambda: _cloth_mask(random, points),
        lambda: _bystander(random, place, other),
    ][random.choice(4, p=[0.35, 0.25, 0.15, 0.25])]()
    return _overlaid(random, image, layer, random.uniform(0.5, 1.3)), layer


def make_covers(faces: LabelledFaces, count: int) -> LabelledFaces:
    """`count` covered faces, which together weigh a twelfth as much as the given ones."""
    random = np.random.default_rng(0)
    weights = faces.weights * (faces.is_clean | faces.is_hairy)
    made = faces.select(random.choice(len(weights), count, p=weights / weights.sum()))
    others = random.integers(len(weights), size=count)
    shares = np.zeros(count)
    for row, points in enumerate(tqdm(made.landmarks, "Covers", disable=None)):
        other = faces.images[others[row]]
        made.images[row], layer = _cover(random, made.images[row], points, other)
        is_covered = layer[..., 3] > 0.5
        made.masks[row] &= ~is_covered
        _, goatee = seeds(points, beard=True, mustache=True, cheeks=False)
        shares[row] = (is_covered & goatee).sum() / max(goatee.sum(), 1)

    # A covered clean face keeps its hair targets, to teach that the cover is no beard.
    made.targets[made.is_hairy & (shares > _SEEN_UNDER), :MALE] = np.nan
    made.targets[:, HIDDEN] = np.select(
        [shares < _SEEN_UNDER, shares > _HIDDEN_OVER], [0, 1], np.nan
    )
    return made._replace(weights=np.full(count, faces.weights.sum() / 12 / count))
