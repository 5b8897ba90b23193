"""One cartoon portrait of a person, with its exact landmarks and facial-hair mask."""

import functools
from typing import Literal, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from hairjax.crops import CROP
from hairjax.data.synthetic.people import Color, Person, landmarks_of

Style = Literal["shaven", "beard", "mustache", "stubble"]
Points = Float[np.ndarray, "n 2"]

_ZOOM = 2  # Shapes are drawn hard-edged at this scale, and smoothed by shrinking.
_SHIFT = 3  # OpenCV takes coordinates as integers with this many fractional bits.
_INK = np.array([44.0, 32, 34])
_WHITE = np.array([250.0, 248, 244])


class Portrait(NamedTuple):
    image: UInt8[np.ndarray, "112 112 3"]
    landmarks: Float[np.ndarray, "68 2"]
    mask: Bool[np.ndarray, "112 112"]


class _Canvas:
    """Draws shapes, given on the frontal face, in the pose of one picture."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.pixels = np.empty((CROP * _ZOOM, CROP * _ZOOM, 3), np.uint8)
        self.hair = np.zeros(self.pixels.shape[:2], np.uint8)
        self._yaw, self._offset = rng.normal(0, 2.2), rng.normal(0, 0.8, 2)
        roll, scale = rng.normal(0, 0.035), rng.normal(1, 0.018)
        cos, sin = scale * np.cos(roll), scale * np.sin(roll)
        self._turn = np.array([[cos, sin], [-sin, cos]])

    def posed(self, points: Points) -> Points:
        # Alignment holds the features still, so a turned head shows as a shifted outline.
        centred = points - (56, 70)
        centred[:, 0] += self._yaw * (0.3 - (centred[:, 0] / 34) ** 2)
        return centred @ self._turn + (self._offset + (56, 70))

    def fill(self, outline: Points, color: Color, is_hair: bool = False) -> None:
        polygon = [self._fixed(outline)]
        cv2.fillPoly(self.pixels, polygon, color.tolist(), shift=_SHIFT)
        cv2.fillPoly(self.hair, polygon, (255 * is_hair,), shift=_SHIFT)

    def stroke(self, line: Points, color: Color, width: float) -> None:
        path, thickness = [self._fixed(line)], max(round(width * _ZOOM), 1)
        cv2.polylines(self.pixels, path, False, color.tolist(), thickness, shift=_SHIFT)

    def dots(self, centres: Points, radius: float, color: Color) -> None:
        size, ink = round(radius * _ZOOM * 2**_SHIFT), color.tolist()
        for centre in self._fixed(centres).tolist():
            cv2.circle(self.pixels, centre, size, ink, cv2.FILLED, shift=_SHIFT)

    def _fixed(self, points: Points) -> np.ndarray:
        return (((self.posed(points) + 0.5) * _ZOOM - 0.5) * 2**_SHIFT).round().astype(np.int32)


def draw_portrait(rng: np.random.Generator, person: Person, style: Style) -> Portrait:
    """Draw `person` in a random pose, light and mood."""
    points = landmarks_of(person, rng.uniform(1.8, 4.8), max(rng.uniform(-3.5, 4.5), 0))
    canvas = _Canvas(rng)
    backdrop = (rng.uniform(170, 215) + rng.uniform(0, 40, 3)).tolist()
    cv2.rectangle(canvas.pixels, (0, 0), canvas.hair.shape, backdrop, cv2.FILLED)
    _draw_head(canvas, rng, person, points)
    _draw_cap(canvas, person)
    _draw_facial_hair(canvas, rng, person, points, style)
    _draw_mouth(canvas, person, points)
    _draw_nose(canvas, person, points)
    _draw_eyes(canvas, rng, person, points)
    image, hair = (
        cv2.resize(layer, (CROP, CROP), interpolation=cv2.INTER_AREA)
        for layer in (canvas.pixels, canvas.hair)
    )
    return Portrait(_photographed(rng, image), canvas.posed(points), hair > 127)


def _draw_head(canvas: _Canvas, rng: np.random.Generator, person: Person, points: Points) -> None:
    skin, hair, half = person.skin, person.hair, person.half_width
    if not person.is_male:
        canvas.fill(_oval(56, 66, half + 13, 72), hair * 0.85)
    shirt = person.outfit.shirt if person.outfit else rng.uniform(50, 190, 3)
    canvas.fill(_oval(56, 130, 60, 28), shirt)
    canvas.fill(_oval(56, 102, 23, 24), skin * 0.8)
    crown = _oval(56, 38, half + 4.5, 38 + rng.normal(0, 1.2))
    canvas.fill(crown, hair)
    if person.curls:
        canvas.dots(crown[crown[:, 1] < 48], person.curls + 2, hair)
    ears = np.array([[55 - half, 60], [57 + half, 60]])
    canvas.dots(ears, 6.2, skin * 0.93)
    canvas.dots(ears, 3.2, skin * 0.8)

    across = np.linspace(1, -1, 25)
    swept = np.abs(across - person.parting - rng.normal(0, 0.08))
    top = person.hairline + rng.normal(0, 1) + person.fringe * np.sqrt(swept)
    forehead = np.c_[56 + half * across, top + (52 - top) * np.abs(across) ** 7]
    canvas.fill(np.r_[_smooth(points[:17]), forehead], skin)
    canvas.stroke(forehead + np.array([0, 0.8]), skin * 0.86, 1.6)
    canvas.stroke(forehead - np.array([0, 0.6]), hair, 1.6)
    if person.curls:
        canvas.dots(forehead[2:-2:2] - (0, 2), person.curls, hair)

    canvas.dots(np.array([[31.0, 72], [81, 72]]), 6.5, skin * (1, 0.94, 0.93))
    canvas.dots(person.freckles, 0.6, skin * (0.76, 0.66, 0.6))
    canvas.dots(person.moles, 1.5, skin * 0.42)
    if person.has_dimple:
        canvas.stroke(_oval(56, 103, 5, 3)[4:13], skin * 0.78, 1.2)


def _draw_cap(canvas: _Canvas, person: Person) -> None:
    if outfit := person.outfit:
        half = person.half_width + 5
        canvas.fill(_oval(56, 20, half, 26)[16:], outfit.cap)
        canvas.stroke(np.array([[58 - half, 20], [54 + half, 20]]), outfit.band, 8)
        canvas.dots(np.array([[56.0, 7]]), 7, outfit.badge)


def _draw_facial_hair(
    canvas: _Canvas, rng: np.random.Generator, person: Person, points: Points, style: Style
) -> None:
    if style == "shaven":
        return
    color = person.hair * rng.uniform(0.65, 0.95)
    if style != "mustache":
        bulk = rng.uniform(1.02, 1.1) if style == "beard" else 1
        jaw = (points[1:16] - (56, 60)) * bulk + (56, 60)
        drop = rng.uniform(73, 79)
        right = np.array([points[15] - (3, 0), (points[14, 0] - 7, drop), (72, 83), (62, 78)])
        cheeks = np.r_[right, right[::-1] * (-1, 1) + (112, 0)]
        outline = np.r_[_smooth(jaw), _smooth(cheeks)]
        ground = color if style == "beard" else 0.76 * person.skin + 0.2 * color
        canvas.fill(outline, ground, is_hair=True)
        _scatter_bristles(canvas, rng, ground, length=7 if style == "beard" else 1)
        canvas.fill(_smooth_loop((points[48:60] - points[62]) * 1.16 + points[62]), person.skin)
    if style != "stubble":
        reach, droop = rng.uniform(16, 20), rng.uniform(88, 93)
        half = np.array([(0, 80.5), (5, 79), (13, 82), (reach, droop), (reach, droop), (8, 87.5)])
        outline = np.r_[half, [(0, 86)], half[:0:-1] * (-1, 1)] + (56, 0)
        canvas.fill(_smooth_loop(outline), color * 0.86, is_hair=True)


def _scatter_bristles(canvas: _Canvas, rng: np.random.Generator, color: Color, length: int) -> None:
    roots = np.zeros_like(canvas.hair)
    roots.flat[rng.integers(roots.size // 2, roots.size, 1800 // length)] = 1
    bristles = cv2.dilate(roots, np.ones((length, 1), np.uint8)) & canvas.hair
    canvas.pixels[bristles.view(bool)] = np.clip(color * 0.62 + (length > 1) * 44, 0, 255)


def _draw_mouth(canvas: _Canvas, person: Person, points: Points) -> None:
    canvas.fill(np.r_[_smooth(points[48:55]), _smooth(points[[*range(54, 60), 48]])], person.lips)
    top, bottom = _smooth(points[60:65]), _smooth(points[[64, 65, 66, 67, 60]])
    if points[66, 1] - points[62, 1] > 1:
        canvas.fill(np.r_[top, bottom], _WHITE)
    canvas.stroke(top, person.lips * 0.55, 0.9)


def _draw_nose(canvas: _Canvas, person: Person, points: Points) -> None:
    width = person.nose_width
    canvas.fill(_oval(56, 73, width, 5), person.skin * (0.97, 0.91, 0.89))
    canvas.stroke(_smooth(points[31:36]), person.skin * 0.7, 1.1)
    canvas.stroke(np.array([[52.5, 57], [56 - width * 0.62, 68]]), person.skin * 0.88, 1.1)


def _draw_eyes(canvas: _Canvas, rng: np.random.Generator, person: Person, points: Points) -> None:
    gaze, radius = rng.normal(0, 0.7), min(person.eye_height, 4.0)
    for eye, brow in ((points[36:42], points[17:22]), (points[42:48], points[22:27])):
        lid = _smooth(eye[:4])
        canvas.fill(np.r_[lid, _smooth(eye[[3, 4, 5, 0]])], _WHITE)
        centre = eye.mean(axis=0, keepdims=True)
        pupil = centre + np.array([gaze, 0])
        canvas.dots(pupil, radius * 0.95, person.iris)
        canvas.dots(pupil, radius * 0.48, _INK)
        canvas.dots(pupil + np.array([1.2, -1.2]), 0.8, _WHITE)
        canvas.stroke(lid, _INK, 1.0 if person.is_male else 1.8)
        canvas.stroke(_smooth(brow), person.hair * 0.72, person.brow_weight)
        if person.glasses is not None:
            canvas.stroke(_oval(centre[0, 0], centre[0, 1], 12.5, 9.5), person.glasses, 1.5)
    if person.glasses is not None:
        canvas.stroke(np.array([[51.0, 50], [56, 49], [61, 50]]), person.glasses, 1.5)


def _photographed(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Uneven, tinted light and sensor noise."""
    corners = rng.uniform(0.88, 1.04) * rng.normal(1, 0.05, (2, 2, 1)) * rng.normal(1, 0.016, 3)
    light = cv2.resize(corners.astype(np.float32), (CROP, CROP))
    noise = (rng.random(image.shape, np.float32) - 0.5) * rng.uniform(2, 10)
    return np.clip(image * light + noise, 0, 255).astype(np.uint8)


_CIRCLE = np.c_[np.cos(np.linspace(0, 2 * np.pi, 33)), np.sin(np.linspace(0, 2 * np.pi, 33))]


def _oval(x: float, y: float, half_width: float, half_height: float) -> Points:
    return _CIRCLE * (half_width, half_height) + (x, y)


def _smooth(line: Points) -> Points:
    return _corner_cutter(len(line)) @ line


def _smooth_loop(outline: Points) -> Points:
    return _smooth(np.r_[outline, outline[:1]])


@functools.cache
def _corner_cutter(count: int) -> np.ndarray:
    """Two rounds of Chaikin's corner cutting, as a matrix. The ends stay where they are."""
    line = np.eye(count)
    for _ in range(2):
        cuts = np.stack([0.75 * line[:-1] + 0.25 * line[1:], 0.25 * line[:-1] + 0.75 * line[1:]], 1)
        line = np.r_[line[:1], cuts.reshape(-1, count), line[-1:]]
    return line
