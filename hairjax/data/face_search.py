"""Finding where a face lies in a crop, with a detector small enough to need no download.

A window of gradient orientations slides over zoomed and turned views of the crop, and one hidden
layer says whether eyes, nose and mouth lie in it as they do in the template.
`tools/fit_face_search.py` fits its weights.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

WEIGHTS = Path(__file__).with_name("face_search.npz")
STEP = 4  # Pixels of the crop from one place of the window to the next.
REACH = 9  # Steps that it slides each way.
_ORIENTATIONS = 8
WINDOW = 18, 18, _ORIENTATIONS
_CENTRE = 56.0, 68.0
_CELLS = WINDOW[0] + 2 * REACH

Grey = UInt8[np.ndarray, "112 112"]


class Sighting(NamedTuple):
    """The likeliest face of one view, and its offset in pixels of that view."""

    logit: float
    size: float
    degrees: float
    right: int
    down: int


def look(grey: Grey, size: float = 1, degrees: float = 0) -> Sighting:
    """Look for a face of `size` times the template's, turned by `degrees`."""
    weights = _weights()
    # A correlation by FFT, where a product of matrices would wake BLAS's threads for no gain.
    spectra = np.fft.rfft2(cells(grey, size, degrees), axes=(0, 1))
    hidden = np.fft.irfft2(np.einsum("yxo,yxoh->yxh", spectra, weights["hidden"]), axes=(0, 1))
    hidden = hidden[: 2 * REACH + 1, : 2 * REACH + 1] + weights["hidden_bias"]
    logits = (np.maximum(hidden, 0) * weights["output"]).sum(axis=-1) + weights["output_bias"]
    row, column = np.unravel_index(logits.argmax(), logits.shape)
    right, down = (STEP * (int(place) - REACH) for place in (column, row))
    return Sighting(float(logits.max()), size, degrees, right, down)


def cells(
    grey: Grey, size: float, degrees: float, shift: tuple[float, float] = (0, 0)
) -> Float[np.ndarray, "36 36 8"]:
    """The strength of edges by place and orientation. The middle window is the template's."""
    side = 2 * _CELLS  # The view has half the crop's resolution, and a cell is 2×2 of its pixels.
    to_view = cv2.getRotationMatrix2D(_CENTRE, degrees, 0.5 / size)
    to_view[:, 2] += side / 2 - np.array(_CENTRE) + np.divide(shift, 2)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.9 * size)
    view = cv2.warpAffine(smooth, to_view, (side, side), borderMode=cv2.BORDER_REPLICATE)

    down, right = np.gradient(view)
    angles = np.arange(_ORIENTATIONS, dtype=np.float32) * np.float32(2 * np.pi / _ORIENTATIONS)
    along = np.stack([right, down], axis=-1) @ np.stack([np.cos(angles), np.sin(angles)])
    strength = np.hypot(right, down)
    # Dividing by the contrast nearby makes dark skin and dim photos look like any other.
    contrast = cv2.GaussianBlur(strength, (0, 0), 3) + 0.5
    edges = np.maximum(along - strength[..., None] / 2, 0) / contrast[..., None]
    return np.sqrt(edges.reshape(_CELLS, 2, _CELLS, 2, _ORIENTATIONS).mean(axis=(1, 3)))


@functools.cache
def _weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as file:
        weights = {name: file[name].astype(np.float32) for name in file.files}
    spectra = np.fft.rfft2(weights["hidden"].reshape(*WINDOW, -1), (_CELLS, _CELLS), axes=(0, 1))
    return weights | {"hidden": spectra.conj()}
