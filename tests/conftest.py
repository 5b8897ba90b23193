from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real faces and reference values, which is not part of the repository."""
    if not (SHARED / "reference").is_dir():
        pytest.skip("needs the real faces and reference values in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HAIRJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
