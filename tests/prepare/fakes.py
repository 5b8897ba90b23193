"""Flat-coloured "faces", and a hair model that reads its answers from the colour."""

import numpy as np
from PIL import Image

from hairjax.annotate.hair import HairPrediction

# Red is no beard, green no mustache, and blue male.
CS_MAN, FH_MAN, MUSTACHE_MAN, WOMAN = (250, 250, 250), (0, 0, 250), (250, 0, 250), (250, 250, 0)


class ColourModel:
    fingerprint = "colour"

    def __init__(self):
        self.seen = 0

    def predict(self, images, every_mask=False):
        self.seen += len(images)
        no_beard, no_mustache, male = images[:, 56, 56].T / np.float32(255)
        masks = np.zeros(images.shape[:3], bool)
        masks[:, 84:] = (every_mask | (np.minimum(no_beard, no_mustache) < 0.7))[:, None, None]
        return HairPrediction(no_beard, no_mustache, 0 * male, male, masks)


def face_points():
    """68 points whose eyes, nose and mouth lie on the alignment template."""
    points = np.random.default_rng(0).uniform(20, 90, (68, 2))
    points[36:42], points[42:48] = (38.2946, 51.6963), (73.5318, 51.5014)
    points[[30, 48, 54]] = (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)
    return points


def write_pts(path, points):
    lines = "".join(f"{x + 1} {y + 1}\n" for x, y in points)
    path.write_text(f"version: 1\nn_points: 68\n{{\n{lines}}}\n")


def write_faces(folder, colours_by_subject):
    """Distinct aligned images with `.pts` beside them, so that no helper model is needed."""
    rng = np.random.default_rng(0)
    for subject, colours in colours_by_subject.items():
        (folder / subject).mkdir(parents=True)
        for number, colour in enumerate(colours):
            image = np.full((112, 112, 3), colour, np.uint8)
            image[:4] = rng.integers(256, size=(4, 112, 3))
            Image.fromarray(image).save(folder / subject / f"{number}.png")
            write_pts(folder / subject / f"{number}.pts", face_points())
    return folder
