import shutil

import numpy as np
import pytest

from hairjax.data import open_dataset, write_synthetic
from hairjax.inference import Matcher


class Pixels:
    """A matcher with nothing to compile: a random projection of the pixels. It counts its work."""

    def __init__(self, seed=0, **fields):
        self.weights = np.random.default_rng(seed).normal(size=(14 * 14 * 3, 24))
        self.images = 0
        self.model = Matcher("pixels", "a projection", f"{seed:064x}"[::-1], self.forward, **fields)

    def forward(self, images):
        self.images += len(images)
        small = images[:, ::8, ::8].reshape(len(images), -1)
        return ((small - 128.0) @ self.weights).astype(np.float32)


@pytest.fixture
def pixels():
    return Pixels


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A dataset of 128 drawn faces, with their embeddings in `E.npy`."""
    folder = write_synthetic(tmp_path_factory.mktemp("data") / "toons", 32, 4)
    np.save(folder / "E.npy", Pixels().model.embed(open_dataset(folder).images(range(128))))
    return folder


@pytest.fixture
def editable(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "toons")


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of a small audit's time, and test_report.py covers them."""
    monkeypatch.setattr("hairjax.audit.page.draw", lambda *_: {})
