"""From one stored image to its aligned face."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8

from hairjax.annotate import alignment, helper_models
from hairjax.annotate.detection import Detector, sides_to_try
from hairjax.annotate.given import Given
from hairjax.annotate.landmarks import Landmarker
from hairjax.data.decoding import decode_photo, require_opencv_5
from hairjax.errors import HairjaxError

_MIN_POINT_SPREAD = 1.0


class Face(NamedTuple):
    """A crop, with points and mask in its pixels.

    Attributes:
        landmarks: None for an aligned image in which no face shows.
        mask: the user's, or None.
        candidates: how many faces the detector saw, or 0 where it did not run.
    """

    crop: UInt8[np.ndarray, "112 112 3"]
    landmarks: Float[np.ndarray, "68 2"] | None
    mask: Bool[np.ndarray, "112 112"] | None
    candidates: int


class FaceFinder:
    """Safe to call from several threads. It fetches only the helper models that it will need."""

    def __init__(self, given: Given, aligned: bool) -> None:
        self._given, self._aligned = given, aligned
        if not given.has_all_landmarks:
            require_opencv_5()
            self._landmarker = Landmarker(helper_models.fetch(helper_models.MESH))
            if not aligned:
                self._detector = Detector(helper_models.fetch(helper_models.DETECTOR))

    def __call__(self, position: int) -> Face:
        """Raises `HairjaxError` with the reason if the image cannot be used."""
        dataset, points, candidates = self._given.dataset, self._given.landmarks(position), 0
        if self._aligned:
            photo = crop = dataset.images([position])[0]
            to_crop = np.eye(3)
            if points is None and (fit := self._landmarker(crop, to_crop)).is_face:
                points = fit.points
        else:
            name = dataset.manifest["path"].iat[position]
            photo = decode_photo(dataset.encoded(position), name)
            if points is None:
                points, candidates = self._main_face(photo, name)
            corners = alignment.five_points(points)
            if corners.std(axis=0).max() < _MIN_POINT_SPREAD:
                raise HairjaxError(f"the landmarks of {name} span no face: give them in pixels")
            to_crop = alignment.to_template(corners)
            crop, points = alignment.warp(photo, to_crop), alignment.moved(points, to_crop)

        if (mask := self._given.mask(position)) is not None:
            mask, _ = alignment.resized(mask * np.uint8(255), photo.shape[1], photo.shape[0])
            mask = alignment.warp(mask, to_crop) > 127
        return Face(crop, points, mask, candidates)

    def _main_face(
        self, photo: UInt8[np.ndarray, "h w 3"], name: str
    ) -> tuple[Float[np.ndarray, "68 2"], int]:
        for side in sides_to_try(photo):
            doubtful = None
            for turns in range(4):  # A photo may have lost the EXIF tag that set it upright.
                faces = self._detector(photo, side, turns)
                if not len(faces):
                    continue
                # Never the runner-up: a bystander under the subject's name is worse than a gap.
                fit = self._landmarker(photo, alignment.to_template(faces[0]))
                if fit.is_sure:
                    return fit.points, len(faces)
                if fit.is_face and not turns:
                    doubtful = fit.points, len(faces)
            if doubtful:
                return doubtful
        raise HairjaxError(f"no face was found in {name}")
