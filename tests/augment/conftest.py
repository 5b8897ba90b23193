import numpy as np
import pytest

from hairjax import augment
from hairjax.data import open_dataset, write_synthetic


@pytest.fixture(scope="session")
def cartoons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cartoons") / "faces"
    return open_dataset(write_synthetic(folder, subjects=24, images_per_subject=4))


@pytest.fixture(scope="session")
def bearded(cartoons):
    rows = np.flatnonzero(cartoons.hair_area > 0.05)[:12]
    return augment.Faces(cartoons.images(rows), cartoons.landmarks(rows), cartoons.masks(rows))
