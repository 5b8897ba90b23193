import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from hairjax.data import open_dataset, write_synthetic
from hairjax.inference import Matcher, cache


class Thumbnails:
    """A matcher that counts its work, and can send its process a signal part of the way."""

    def __init__(self, stop=None, fingerprint="a" * 64):
        self.images, self.stop = 0, stop
        self.model = Matcher("thumbnails", "", fingerprint, self.forward)

    def forward(self, images):
        if self.stop and self.images >= 256:
            os.kill(os.getpid(), self.stop)
        self.images += len(images)
        return np.float32(images[:, 8::32, 8::32].reshape(len(images), -1))


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return open_dataset(write_synthetic(tmp_path_factory.mktemp("data") / "toons", 70, 4))


def embed(matcher, faces, out, flip=False):
    values = cache.embed_unsaved(matcher.model, faces, flip, [], out)
    np.testing.assert_array_equal(
        values, Thumbnails().model.embed(faces.images(range(len(faces))), flip)
    )
    return values


def save(values, faces, out):
    paths = np.char.encode(faces.manifest["path"].to_numpy(str))
    cache.save(cache.Saved(values, paths, faces.content_hashes, "m", "", "a" * 64, False), out)


def interrupt(faces, out):
    with pytest.raises(KeyboardInterrupt):
        embed(Thumbnails(signal.SIGINT), faces, out)
    (path,) = (out / "embeddings").iterdir()
    return path


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_a_stopped_pass_resumes(faces, tmp_path, stop):
    script = f"""import runpy, pathlib, signal; test = runpy.run_path({__file__!r})
matcher, faces = test["Thumbnails"](signal.{stop}), test["open_dataset"]({str(faces.source)!r})
test["embed"](matcher, faces, pathlib.Path({str(tmp_path)!r}))"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -getattr(signal, stop)
    values = embed(resumed := Thumbnails(), faces, tmp_path)
    assert resumed.images == len(faces) - 256
    save(values, faces, tmp_path)
    assert [path.suffix for path in (tmp_path / "embeddings").iterdir()] == [".npz"]
    embed(again := Thumbnails(), faces, tmp_path)
    assert again.images == 0


def test_a_block_cut_short_is_embedded_again(faces, tmp_path):
    whole = (path := interrupt(faces, tmp_path)).read_bytes()
    half = len(whole) // 2
    for size in (0, 3, 40, half - 1, half, half + 3, half + 40, half + 999, len(whole) - 1):
        for other in path.parent.iterdir():
            other.unlink()
        path.write_bytes(whole[:size])
        embed(resumed := Thumbnails(), faces, tmp_path)
        assert resumed.images == len(faces) - 128 * (size >= half)


def test_a_journal_serves_only_its_own_model_and_outlives_a_smaller_audit(faces, tmp_path):
    path = interrupt(faces, tmp_path)
    embed(other := Thumbnails(fingerprint="b" * 64), faces, tmp_path)
    embed(mirrored := Thumbnails(), faces, tmp_path, flip=True)
    assert (other.images, mirrored.images) == (len(faces), 2 * len(faces))
    few = faces.select(range(9))
    save(embed(Thumbnails(), few, tmp_path), few, tmp_path)
    assert path.exists()
