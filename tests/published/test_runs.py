"""Run folders that release 0.1.0 wrote, as matchers."""

import hashlib
import logging
import shutil
from pathlib import Path

import pytest

from hairjax import HairjaxError, load_model

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
FINISHED = next(RELEASED.glob("study/runs/*seed0*"))


def test_a_run_is_fed_as_it_was_trained_and_known_by_its_file():
    model = load_model(FINISHED, "bgr", "byte")
    assert model.sha256 == hashlib.sha256((FINISHED / "model.safetensors").read_bytes()).hexdigest()
    assert list(FINISHED.glob(f"evaluation/embeddings/*-{model.fingerprint[:12]}.npz"))


def test_an_unfinished_run_opens_with_a_note_and_no_other_warning(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        model = load_model(shutil.copytree(RELEASED / "run", tmp_path / "run"))
    assert not caplog.records
    assert model.sha256 is None
    assert "run is unfinished" in str(model.notes[0])


@pytest.mark.parametrize("name", ["subjects.parquet", "model.safetensors", "run.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = shutil.copytree(FINISHED, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(HairjaxError, match=f"{name} is damaged"):
        load_model(path.parent)
