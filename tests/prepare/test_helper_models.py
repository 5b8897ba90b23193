import functools
import hashlib
import http.server
import threading

import pytest

from hairjax.annotate import helper_models
from hairjax.annotate.helper_models import HelperModel, fetch
from hairjax.errors import HairjaxError

MODEL = HelperModel("maker/project", "abc", "net.onnx", hashlib.sha256(b"weights").hexdigest())


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Where to put the file that a server on this machine gives for MODEL."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(helper_models, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HAIRJAX_CACHE", str(tmp_path / "cache"))
        (tmp_path / "maker/project/abc").mkdir(parents=True)
        yield tmp_path / "maker/project/abc/net.onnx"
        server.shutdown()


def test_a_model_is_downloaded_once(served):
    served.write_bytes(b"weights")
    first = fetch(MODEL)
    served.unlink()
    assert fetch(MODEL) == first
    assert first.read_bytes() == b"weights"


def test_a_failed_or_altered_download_is_refused_and_not_kept(served, tmp_path):
    with pytest.raises(HairjaxError, match=r"net\.onnx.*HAIRJAX_MODELS"):
        fetch(MODEL)
    served.write_bytes(b"other")
    with pytest.raises(HairjaxError, match="wrong hash"):
        fetch(MODEL)
    assert not list((tmp_path / "cache/models").iterdir())


def test_the_models_folder_comes_first_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("HAIRJAX_MODELS", str(tmp_path))
    (tmp_path / "net.onnx").write_bytes(b"weights")
    assert fetch(MODEL) == tmp_path / "net.onnx"
    (tmp_path / "net.onnx").write_bytes(b"other")
    with pytest.raises(HairjaxError, match="damaged"):
        fetch(MODEL)
