"""What release 0.1.0 wrote in `0.1.0/`, less its pictures and logs. Never write it again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import hairjax
from hairjax.config_files import read_config
from hairjax.studies import Study
from hairjax.studies.plan import plan_study

SAMPLE = Path(__file__).with_name("0.1.0")
NAMES = json.loads((SAMPLE / "run_names.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "stored"))
    return read_config("study.py", Study).rows[0].config


@pytest.mark.parametrize("study", NAMES)
def test_runs_keep_their_names(study):
    assert list(plan_study(read_config(study, Study)).runs) == NAMES[study]


def test_a_new_field_changes_no_name_and_refuses_no_run(tmp_path):
    package = shutil.copytree(Path(hairjax.__file__).parent, tmp_path / "hairjax")
    source = (package / "config.py").read_text()
    (package / "config.py").write_text(
        source.replace("    power:", "    newer: int = 3\n    power:")
    )
    script = f"""
from pathlib import Path
from hairjax.config_files import read_config
from hairjax.runs import folder, identity
from hairjax.studies import Study
config = read_config({str(SAMPLE / "study.py")!r}, Study).rows[0].config
stored = folder.read_record(Path({str(SAMPLE / "study/runs")!r}, identity.run_name(config))).recipe
for each in (config, config.override({{"optim.newer": 4}})):
    is_same = identity.run_name(each) == identity.run_name(config)
    print(is_same, identity.changes(stored, identity.recipe(each)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["True []", "False ['optim.newer is 3 there and 4 here']"]


def test_a_half_done_study_goes_on_and_trains_nothing_again(stored):
    (finished,), (started,) = (Path("study/runs").glob(f"*seed{n}*") for n in (0, 1))
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    findings = hairjax.study("study.py", "study")
    assert list(findings.runs["status"]) == ["finished"] * 3
    assert findings.outcomes[finished.name].cells[3]["dprime"] == pytest.approx(0.24715444)
    assert not findings.tables, "four people a group bear no figure, in old results as in new"
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*")} == before

    # The release, resuming the same checkpoint, reached these weights.
    expected = safetensors.numpy.load_file("resumed.safetensors")
    for name, weights in safetensors.numpy.load_file(started / "model.safetensors").items():
        np.testing.assert_allclose(weights, expected[name], rtol=1e-4, atol=1e-5, err_msg=name)
    assert list(pd.read_csv(started / "metrics.csv")["step"]) == [1, 2, 3, 4, 5, 6]


def test_an_unfinished_run_resumes(stored):
    config = stored.override({"augment.probability": 0.0, "eval.path": None})
    first_steps = pd.read_csv("run/metrics.csv")
    assert hairjax.train(config, "run").is_finished
    log = pd.read_csv("run/metrics.csv")
    assert len(log) == 6
    pd.testing.assert_frame_equal(log.loc[:2, first_steps.columns], first_steps)


def test_a_finished_run_and_its_audit_open(stored, monkeypatch):
    (run,) = Path("study/runs").glob("*seed0*")
    earlier = pd.read_csv(run / "evaluation/dprime.csv")
    monkeypatch.setattr("hairjax.inference.cache.embed_dataset", None)  # All are saved.
    result = hairjax.train(stored, run).audit
    np.testing.assert_allclose(result.dprime["genuine_mean"], earlier["genuine_mean"], atol=1e-6)
