"""What both sides of a benchmark are given."""

from typing import NamedTuple

import numpy as np

from hairjax.models.backbone import Architecture

NETWORKS = {
    "ir50": (Architecture(), 10_572),
    "ir50, 2M classes": (Architecture(), 2_000_000),
    "lfw_small": (Architecture((1, 1, 1, 1), (16, 32, 64, 128), 128), 4_038),
    "tiny": (Architecture((1, 1, 1, 1), (8, 8, 16, 16), 8), 16),
}
"""Each backbone, with its number of classes."""

STEP_WARM_UPS = 4
"""On a CPU the first few steps are slow, while the heap grows to its full size."""

MORPH_CELLS = {("AAM", "CS"): 5123, ("AAM", "FH"): 24968, ("CM", "CS"): 8497, ("CM", "FH"): 12578}


class TestSet(NamedTuple):
    embeddings: np.ndarray
    subject: np.ndarray
    hair: np.ndarray
    group: np.ndarray


def random_batch(size: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (size, 112, 112, 3), np.uint8), rng.integers(0, classes, size)


def morph_like(images: int, groups: tuple[str, ...] = ("AAM", "CM"), width: int = 512) -> TestSet:
    """Random embeddings in the proportions of the paper's test set, four to a subject."""
    rng = np.random.default_rng(0)
    cells = {cell: size for cell, size in MORPH_CELLS.items() if cell[0] in groups}
    ends = np.cumsum(list(cells.values())) * images // sum(cells.values())
    cell = rng.permutation(np.repeat(np.arange(len(cells)), np.diff(ends, prepend=0)))
    group, hair = np.array(list(cells))[cell].T
    people = images // 4 // len(groups)
    subject = rng.integers(0, people, images) + people * (group != groups[0])
    centres = rng.standard_normal((subject.max() + 1, width), np.float32)
    embeddings = centres[subject] + 0.8 * rng.standard_normal((images, width), np.float32) + 0.2
    return TestSet(embeddings, subject, hair, group)
