"""Measuring a run while it trains."""

import pickle

import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.training.report import write_report


@pytest.fixture(scope="module")
def lists(faces):
    """The same forty pairs of test people, as a .bin and as LFW would list them."""
    test_set = hairjax.open_dataset(faces).where("split=test")
    first = np.arange(40) // 2
    second = np.where(np.arange(40) % 2, (first + 4) % 24, first - first % 3 + (first + 1) % 3)
    names, lines = test_set.manifest["subject"], ["10 2"]
    for a, b in zip(first, second, strict=True):
        other = "" if names[a] == names[b] else names[b]
        lines.append(f"{names[a]} {a % 3 + 1} {other} {b % 3 + 1}")
    (faces.parent / "listed.txt").write_text("\n".join(lines))
    images = [test_set.encoded(each) for pair in zip(first, second, strict=True) for each in pair]
    same = [bool(same) for same in first // 3 == second // 3]
    (faces.parent / "packed.bin").write_bytes(pickle.dumps((images, same)))
    return faces.parent / "packed.bin", faces.parent / "listed.txt"


@pytest.fixture(scope="module")
def validated(train, ungrouped, lists, tmp_path_factory):
    run = train(tmp_path_factory.mktemp("validated"), "--run.stop_after", 2)
    flags = "--validation.paths", ungrouped, lists[0], "--validation.pairs", lists[1]
    return train(run, *flags, "--validation.every", 4)


def test_validation_added_on_a_resume_leaves_the_weights_alone(validated, unbroken):
    found, expected = (pd.read_csv(run / "metrics.csv") for run in (validated, unbroken))
    columns = expected.columns.drop("images_per_second")
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_exact=True)
    assert list(found.dropna(subset="accuracy/packed")["step"]) == [4, 8, 10]
    weights = [(run / "model.safetensors").read_bytes() for run in (validated, unbroken)]
    assert weights[0] == weights[1]
    events = b"".join(path.read_bytes() for path in (validated / "tensorboard").iterdir())
    assert events.count(b"accuracy/packed") == events.count(b"dprime/one/all") == 3
    assert b"norm_augmented" in events and b"margin_untouched" in events


def test_the_last_figures_are_those_of_an_audit(validated, ungrouped, lists):
    last = pd.read_csv(validated / "metrics.csv").iloc[-1]
    audit = hairjax.evaluate(
        ungrouped, models=[validated], where="split=test", pairs=lists[1], dprime_only=True
    )
    cells = audit.dprime
    assert cells["dprime"].notna().any()
    found = last[[f"dprime/one/{pair}" for pair in cells["pair"]]]
    np.testing.assert_allclose(found, cells["dprime"], atol=1e-4)
    expected = audit.verification["accuracy"].iloc[0]
    np.testing.assert_allclose(last[["accuracy/packed", "accuracy/listed"]], expected, atol=1e-6)


def test_the_page_has_the_curves_and_replaces_no_one_elses(validated):
    write_report(validated)
    page, log = (validated / "report.html").read_text(), pd.read_csv(validated / "metrics.csv")
    assert page.count("<img") == 2 and str(validated.parent) not in page
    last = log.iloc[-1]
    for figure in (f"{last['accuracy/packed']:.2%}", f"{last['norm_augmented']:.3f}"):
        assert f">{figure}<" in page
    (validated / "report.html").write_text("mine")
    write_report(validated)
    assert (validated / "report.html").read_text() == "mine"


def test_a_bad_set_is_refused_before_the_run_starts(refusal, faces, lists, tmp_path):
    for flags, words in (
        (["--validation.paths", "nowhere.bin"], "--validation.paths: the dataset"),
        (["--validation.pairs", lists[1]], "needs its images"),
        (["--validation.paths", faces, "--validation.split", "dev"], "--validation.split"),
        (["--validation.paths", faces, "--validation.split", "train"], "--validation.insist"),
        (["--validation.paths", lists[0], "--data.split", "None"], "seen in training"),
        (["--head.sample_rate", 0], "head.sample_rate is 0"),
    ):
        assert words in refusal(tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()
