"""Each fault gets one line and status 2, before the workdir is made."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax.cli import main
from hairjax.config import Config, check
from hairjax.config_files import read_config


@pytest.fixture
def copy(faces, tmp_path):
    return shutil.copytree(faces, tmp_path / "copy")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data.path nowhere", "--data.path: the dataset 'nowhere' does not exist"),
        ("--eval.path nowhere", "--eval.path: the dataset 'nowhere' does not exist"),
        ("--optim.epoch 3", "unknown config field --optim.epoch: did you mean --optim.epochs?"),
        ("--optim.epochs three", "--optim.epochs"),
        ("--augment.region nose", "--augment.region"),
        ("--augment.probability 2", "augment.probability is 2.0: it must be from 0 to 1"),
        ("--optim.learning_rate nan", "optim.learning_rate is nan"),
        ("--optim.batch_size 64", "lower optim.batch_size"),
        ("--optim.epochs 2", "lower optim.warmup_epochs"),
        ("--data.split validation", "no image of split 'validation'"),
        ("--data.where sex=F", "no image"),
        ("--augment.donor_min_area 0.9", "lower augment.donor_min_area"),
        ("--model.init nothing.ckpt", "nothing.ckpt does not exist"),
    ],
)
def test_bad_flags(refusal, tmp_path, flags, words):
    assert words in refusal(tmp_path / "run", *flags.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("config = Config(optim=Optim(epoch=3))", "line 2: Optim.__init__() got an unexpected"),
        ("config = Config(optim=Optim(epochs='3'))", "optim.epochs is '3': it must be int"),
        ("config = Config(augment=Augment(fill='hair'))", "augment.fill is 'hair'"),
        ("config = Config(optim=Augment())", "it must be Optim"),
        ("config = Config().override({'optim.epoch': 3})", "unknown config field optim.epoch"),
        ("settings = Config()", "must set `config`"),
        ("config = Config(", "never closed"),
    ],
)
def test_bad_config_files(refusal, tmp_path, text, words):
    (tmp_path / "mine.py").write_text(f"from hairjax.config import *\n{text}\n")
    assert words in refusal(tmp_path / "run", "--config", tmp_path / "mine.py")


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("fault", ["size", "corrupt", "missing"])
def test_a_bad_image_is_named(refusal, copy, tmp_path, split, fault):
    path = copy / hairjax.open_dataset(copy).where(f"split={split}").manifest["path"].iloc[-1]
    if fault == "size":
        cv2.imwrite(path, np.zeros((250, 250, 3), np.uint8))
    else:
        path.write_bytes(b"no picture") if fault == "corrupt" else path.unlink()
    assert path.name in refusal(tmp_path / "run", "--data.path", copy, "--eval.path", copy)
    assert not (tmp_path / "run").exists()


def test_a_run_where_no_image_has_the_needed_annotation_is_refused(refusal, copy, tmp_path):
    (copy / "masks.npy").unlink()
    flags = (tmp_path / "run", "--data.path", copy)
    assert "donors need hair masks" in refusal(*flags)
    assert "needs a hair mask" in refusal(*flags, "--augment.region", "own")
    np.save(copy / "landmarks.npy", np.load(copy / "landmarks.npy") * np.nan)
    assert "needs landmarks" in refusal(*flags, "--augment.region", "mustache")


def test_images_without_landmarks_are_counted(train, copy, tmp_path):
    men = hairjax.open_dataset(copy).where(["split=train", "sex=M"]).manifest
    landmarks = np.load(copy / "landmarks.npy")
    landmarks[men["row"][:5]] = np.nan
    np.save(copy / "landmarks.npy", landmarks)
    run = train(
        tmp_path / "run", "--data.path", copy, "--optim.steps", 6, "--augment.probability", 1
    )
    totals = pd.read_csv(run / "metrics.csv").sum()
    assert (totals["unannotated"], totals["augmented"]) == (5, len(men) - 5)


def test_an_absent_default_test_set_is_skipped_with_a_note(train, unbroken, capsys, monkeypatch):
    monkeypatch.chdir(unbroken)
    train(unbroken, "--eval.path", Config().eval.path)
    assert "the evaluation is skipped" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["demo", "casia", "casia_aug", "lfw_small", "balanced"])
def test_shipped_configs_are_valid_and_found_by_name(name, capsys):
    check(read_config(name, Config))
    with pytest.raises(SystemExit) as stop:
        main(["train", "--config", name, "--help"])
    assert stop.value.code == 0
    assert "--augment.probability" in capsys.readouterr().out


def test_subjects_that_differ_only_in_case_are_refused(refusal, copy, tmp_path):
    table = pd.read_csv(copy / "manifest.csv")
    first = table["split"].eq("train").idxmax()
    table.loc[first, "subject"] = table.loc[first, "subject"].upper()
    table.to_csv(copy / "manifest.csv", index=False)
    assert "differ only in case" in refusal(tmp_path / "run", "--data.path", copy)
    assert not (tmp_path / "run").exists()
