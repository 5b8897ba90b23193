"""The baseline loader: a PyTorch dataset that warps a donor's hair onto each face with OpenCV."""

import random

import cv2
import numpy as np
import torch

import hairjax
from hairjax.augment import warp


class PastedFaces(torch.utils.data.Dataset):
    """The same mesh as hairjax's, drawn as a map of triangles and applied in one `remap`."""

    def __init__(self, data: str, probability: float) -> None:
        cv2.setNumThreads(0)
        dataset = hairjax.open_dataset(data)
        self.paths = [dataset.store.locate(path) for path in dataset.manifest["path"]]
        landmarks = dataset.landmarks(np.arange(len(dataset)))
        outline = landmarks[:, warp.OUTLINE]
        centre = outline.mean(axis=1, keepdims=True)
        self.points = np.concatenate([landmarks, centre + warp.REACH * (outline - centre)], axis=1)
        self.donors = np.flatnonzero(dataset.hair_area > 0.05)[:2500]
        masks = dataset.masks(self.donors)[..., None] * np.uint8(255)
        self.donor_pixels = np.concatenate([dataset.images(self.donors), masks], axis=-1)
        self.triangles = warp.triangulate(landmarks[self.donors].mean(axis=0))
        self.probability = probability
        self.y, self.x = np.mgrid[:112, :112].astype(np.float32)[..., None]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        image = cv2.imread(self.paths[index], cv2.IMREAD_COLOR_RGB)
        if random.random() < self.probability:
            self._paste(image, self.points[index], random.randrange(len(self.donors)))
        return torch.from_numpy(cv2.flip(image, 1) if random.random() < 0.5 else image)

    def _paste(self, image: np.ndarray, points: np.ndarray, donor: int) -> None:
        target = points[self.triangles]
        numbers = np.zeros((112, 112), np.uint8)
        for number, corners in enumerate(np.int32(target * 16)):
            cv2.fillConvexPoly(numbers, corners, number, shift=4)
        rows = np.dstack([target, np.ones(target.shape[:2])]) + 1e-6 * np.eye(3)
        maps = np.linalg.solve(rows, self.points[self.donors[donor]][self.triangles])
        per_x, per_y, offset = np.float32(maps).swapaxes(0, 1).take(numbers, axis=1)
        source = per_x * self.x + per_y * self.y + offset
        warped = cv2.remap(self.donor_pixels[donor], source, None, cv2.INTER_LINEAR)
        cv2.copyTo(warped[..., :3], np.uint8(warped[..., 3] > 127), image)
