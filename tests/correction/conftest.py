import numpy as np
import pytest

from hairjax.data import open_dataset, write_synthetic
from hairjax.inference import Matcher


@pytest.fixture(scope="session")
def cartoons(tmp_path_factory):
    return open_dataset(write_synthetic(tmp_path_factory.mktemp("cause") / "toons", 64, 6))


@pytest.fixture(scope="session")
def looking_at():
    """Makes a matcher that sees only the rows of pixels above `bottom`."""

    def make(bottom):
        weights = np.random.default_rng(0).normal(size=(bottom // 4 * 18 * 3, 24))

        def forward(images):
            return (images[:, :bottom:4, 20:92:4].reshape(len(images), -1) - 128.0) @ weights

        return Matcher("pixels", "a projection", f"{bottom:x}".ljust(64, "0"), forward)

    return make


@pytest.fixture(autouse=True)
def no_audit_figures(monkeypatch):
    monkeypatch.setattr("hairjax.audit.page.draw", lambda *_: {})
