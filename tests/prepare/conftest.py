import logging

import pooch
import pytest

from hairjax.annotate import inputs
from tests.prepare.fakes import ColourModel


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """Only a test that starts a server of its own may download."""
    retrieve = pooch.retrieve

    def guarded(url, *arguments):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return retrieve(url, *arguments)

    monkeypatch.setattr(pooch, "retrieve", guarded)
    monkeypatch.delenv("HAIRJAX_MODELS", raising=False)


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """The command sets these, and other tests rely on them."""
    logger = logging.getLogger("hairjax")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))


@pytest.fixture
def helpers(shared, monkeypatch, no_downloads):
    monkeypatch.setenv("HAIRJAX_MODELS", str(shared / "data/models"))


@pytest.fixture
def model(monkeypatch):
    fake = ColourModel()
    monkeypatch.setattr(inputs, "load_hair_model", lambda _: fake)
    return fake
