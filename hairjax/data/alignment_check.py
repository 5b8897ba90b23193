"""Refusing crops of the right size whose faces are not on the template."""

import contextlib
from collections.abc import Iterator

import cv2
import numpy as np

from hairjax.data.dataset import Dataset
from hairjax.data.face_search import STEP, Grey, Sighting, look
from hairjax.errors import HairjaxError

SAMPLE = 48
_SHARE_REFUSED = 0.25
_SURE = 2.0  # The logit from which a sighting is believed.
_BETTER = 3.0  # By how much a sighting elsewhere must beat the one on the template.
_FACELESS = 8  # After so many images with no face, and none with one, these are not faces.
_OTHER_VIEWS = [
    *((size, 0) for size in (0.33, 0.39, 0.46, 0.55, 0.65, 0.77, 1.3, 1.55)),
    *((1, degrees) for degrees in (-45, -25, 25, 45, 90, 180, 270)),
]


def require_aligned(dataset: Dataset, flag: str = "--assume-aligned") -> None:
    """Refuse a dataset if a quarter of the faces in a sample are found away from the template.

    An image in which no face is found counts neither way, so hard faces are never refused. Where
    most are such, the few sightings may be chance.
    """
    misplaced, faces, seen = {}, 0, 0
    for path, grey in _sample(dataset):
        sighting, seen = find_face(grey), seen + 1
        faces += sighting is not None
        if sighting and (fault := _fault(sighting)):
            misplaced[path] = fault
        if seen == _FACELESS and not faces:
            return
    if 2 * faces > seen and len(misplaced) > _SHARE_REFUSED * faces:
        path, fault = next(iter(misplaced.items()))
        raise HairjaxError(
            f"{dataset.source} is not aligned: {len(misplaced)} of {seen} sampled faces lie off "
            f"the five-point template (in {path!r} it is {fault}), which ruins a matcher's scores: "
            f"run `hairjax prepare` without --aligned, best on the original photos, or insist with "
            f"{flag}",
            "not_aligned",
        )


def find_face(grey: Grey) -> Sighting | None:
    """The template's own view decides where it can, since the others take fifteen times as long."""
    plain = look(grey)
    if plain.logit > _SURE:
        return plain
    other = max(look(grey, *view) for view in _OTHER_VIEWS)
    if other.logit > max(_SURE, plain.logit + _BETTER):
        return other
    return plain if plain.logit > 0 else None


def _fault(face: Sighting) -> str:
    if face.size != 1:
        return f"about {face.size:.1f} times the size"
    if face.degrees:
        return f"turned by about {abs(face.degrees)}°"
    is_shifted = max(abs(face.right), abs(face.down)) > STEP
    return f"shifted by about {np.hypot(face.right, face.down):.0f} pixels" if is_shifted else ""


def _sample(dataset: Dataset) -> Iterator[tuple[str, Grey]]:
    """A file that is missing or of another size is left for its reader to name."""
    for position in np.random.default_rng(0).choice(len(dataset), min(len(dataset), SAMPLE), False):
        with contextlib.suppress(HairjaxError):
            grey = cv2.cvtColor(dataset.images([position])[0], cv2.COLOR_RGB2GRAY)
            yield dataset.manifest["path"].iat[position], grey
