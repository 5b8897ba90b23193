"""The benchmarks' own logic. Nothing here depends on how long anything takes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import inputs, parity


def test_the_simulated_test_set_has_the_papers_pairs():
    test_set = inputs.morph_like(51_166, width=2)
    sizes = np.unique_counts(test_set.group).counts
    assert (sizes * (sizes - 1) // 2).sum() == 452_719_095 + 222_067_275
    assert not set(test_set.subject[test_set.group == "AAM"]) & set(
        test_set.subject[test_set.group == "CM"]
    )


def test_a_parity_check_past_its_limit_fails(monkeypatch, capsys):
    monkeypatch.setattr(parity, "pasting_error", lambda: float("nan"))
    with pytest.raises(SystemExit, match="1"):
        parity.check(None)
    assert [line.endswith("FAILED") for line in capsys.readouterr().out.splitlines()[2:]] == [
        False
    ] * 4 + [True]


def test_the_gpu_script_runs_on_a_cpu():
    pytest.importorskip("torch", reason="the baselines need the bench extra")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--tiny", "audit"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.count("hairjax is") == 4
