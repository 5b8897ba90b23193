"""Whole runs: what they write, and that stopping or the hardware does not change the result."""

import errno
import json
import shutil
import signal
import time
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from jax.flatten_util import ravel_pytree
from tensorboardX.proto.event_pb2 import Event

import hairjax
from hairjax import files
from hairjax.config import Config
from hairjax.runs.checkpoints import Checkpoints
from hairjax.runs.folder import read_record
from hairjax.runs.identity import recipe
from hairjax.training import loop


def weights(run):
    return safetensors.numpy.load_file(run / "model.safetensors")


def metrics(run):
    return pd.read_csv(run / "metrics.csv").drop(columns="images_per_second")


def assert_identical(run, other):
    assert (run / "model.safetensors").read_bytes() == (other / "model.safetensors").read_bytes()
    pd.testing.assert_frame_equal(metrics(run), metrics(other), check_exact=True)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in paths}


def test_a_run_logs_every_step_and_saves_a_preview(unbroken):
    log = metrics(unbroken)
    assert list(log["step"]) == list(range(1, 11))
    assert list(log["epoch"]) == [1] * 6 + [2] * 4
    assert log["eligible"][:6].sum() == 36, "an epoch holds each image of the 12 men once"
    assert 0.3 < log["augmented"].sum() / log["eligible"].sum() < 0.7
    assert json.loads((unbroken / "run.json").read_text())["config"]["optim"]["momentum"] == 0.9
    assert cv2.imread(unbroken / "augmentation.png").shape[0] > 4 * 112

    data, events = next((unbroken / "tensorboard").iterdir()).read_bytes(), []
    while data:
        length = int.from_bytes(data[:8], "little")
        events.append(Event.FromString(data[12 : 12 + length]))
        data = data[16 + length :]
    assert events[-1].step == 10
    assert {"loss", "augment_rate"} < {value.tag for value in events[-1].summary.value}


def test_a_whole_run_learns_to_tell_its_people_apart(train, faces, tmp_path):
    def separation(workdir, rate):
        train(
            workdir,
            "--optim.steps",
            240,
            "--optim.learning_rate",
            rate,
            "--run.checkpoint_every",
            240,
        )
        people = hairjax.open_dataset(faces).where("split=train")
        embeddings = hairjax.load_model(workdir).embed(people.images(range(len(people))))
        return hairjax.scoring.dprime(embeddings, people.manifest["subject"], None)["dprime"].iloc[
            -1
        ]

    assert separation(tmp_path / "trained", 0.02) > separation(tmp_path / "still", 0) + 1
    loss = metrics(tmp_path / "trained")["loss"]
    assert loss[-20:].mean() < 0.6 * loss[:20].mean()


def test_a_resumed_run_equals_an_unbroken_one(train, unbroken, tmp_path):
    train(tmp_path, "--run.stop_after", 3)
    assert hairjax.load_model(tmp_path).notes[0].kind == "unfinished_run"
    train(tmp_path, "--run.stop_after", 7)
    with (tmp_path / "metrics.csv").open("a") as log:
        log.write("8,2,1.0,0,0,0,0,0,0,0\n9,2,1.")  # As a kill after the checkpoint leaves it.
    (tmp_path / "checkpoints/8.orbax-checkpoint-tmp").mkdir()
    assert_identical(train(tmp_path), unbroken)


def test_another_seed_gives_another_run_without_compiling(train, unbroken, tmp_path, caplog):
    with jax.log_compiles():
        train(tmp_path, "--seed", 1, "--augment.probability", 1, "--optim.learning_rate", 0.002)
    assert not [line for line in caplog.messages if "Compiling" in line]
    assert (metrics(tmp_path)["augment_rate"] == 1).all()
    assert (metrics(tmp_path)["loss"] != metrics(unbroken)["loss"]).all()


def test_four_devices_equal_one_and_their_checkpoint_restores_on_one(
    launch, train, unbroken, tmp_path
):
    four, one = tmp_path / "four", train(tmp_path / "one", "--run.stop_after", 4)
    process = launch(four, "--run.stop_after", 4, JAX_NUM_CPU_DEVICES="4")
    assert "4 × cpu" in process.communicate(timeout=300)[1]
    assert process.returncode == 0
    # Later, one unit that rounding puts on the other side of its PReLU parts any two runs.
    for stop in (4, 5):
        runs = (train(run, "--run.stop_after", stop) for run in (four, one))
        found, expected = (Checkpoints(run, read_only=True).restore() for run in runs)
        for name in ("params", "batch_stats", "norm_stats"):
            jax.tree.map(assert_close, found[name], expected[name])
    np.testing.assert_allclose(metrics(train(four)), metrics(unbroken), rtol=1e-4)
    final = [hairjax.inference.load_weights(run).variables["params"] for run in (four, unbroken)]
    ours, theirs, midway = (ravel_pytree(x)[0] for x in (*final, expected["params"]["backbone"]))
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs - midway)


def test_sigterm_saves_and_a_kill_loses_only_unsaved_steps(launch, train, tmp_path):
    def wait_for_step(process, step):
        log = tmp_path / "run/metrics.csv"
        while not log.exists() or log.read_text().count("\n") <= step:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)

    flags = ("--optim.steps", 32)
    process = launch(tmp_path / "run", *flags)
    wait_for_step(process, 4)
    process.terminate()
    assert "Saved at step" in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM
    done = len(metrics(tmp_path / "run"))
    with Checkpoints(tmp_path / "run", read_only=True) as checkpoints:
        assert checkpoints.step == done

    process = launch(tmp_path / "run", *flags)
    wait_for_step(process, done + 8)  # The log is written just before a checkpoint.
    process.kill()
    process.communicate()
    assert_identical(train(tmp_path / "run", *flags), train(tmp_path / "whole", *flags))


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(refusal, tmp_path, monkeypatch):
    compiled_step = loop.compiled_step

    def poisoned(network):
        def step(state, settings, batch):
            if state.step == 5:
                settings = settings._replace(weight_decay=settings.weight_decay * np.nan)
            return compiled_step(network)(state, settings, batch)

        return step

    monkeypatch.setattr(loop, "compiled_step", poisoned)
    line = refusal(tmp_path)
    assert "NaN or infinite at step 7" in line
    assert "step 4 is kept" in line
    images = np.full((1, 112, 112, 3), 99, np.uint8)
    assert np.isfinite(hairjax.load_model(tmp_path).embed(images)).all()


def test_a_full_disk_is_named_and_the_run_resumes(train, refusal, unbroken, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(tmp_path, "--run.stop_after", 4)
    for target in ("orbax.checkpoint.CheckpointManager.save", "numpy.savetxt"):
        with monkeypatch.context() as patch:
            patch.setattr(target, full)
            assert "No space left" in refusal(tmp_path)
    with monkeypatch.context() as patch:
        nearly_full = shutil.disk_usage(tmp_path)._replace(free=1000)
        patch.setattr("shutil.disk_usage", lambda _: nearly_full)
        assert "0.0 are free" in refusal(tmp_path)
    assert_identical(train(tmp_path), unbroken)


def test_a_workdir_of_another_config_or_dataset_is_left_alone(
    train, refusal, unbroken, faces, tmp_path
):
    before = contents(unbroken)
    assert "optim.momentum is 0.9 there and 0.5 here" in refusal(unbroken, "--optim.momentum", 0.5)
    moved = shutil.copytree(faces, tmp_path / "moved")
    train(unbroken, "--data.path", moved)

    dataset = hairjax.open_dataset(moved).where("split=train")
    cv2.imwrite(moved / dataset.manifest["path"][0], dataset.images([1])[0])
    assert "a different dataset" in refusal(unbroken, "--data.path", moved)
    assert contents(unbroken) == before

    (tmp_path / "metrics.csv").write_text("mine")
    assert "metrics.csv is not from this command" in refusal(tmp_path)


def test_two_runs_cannot_share_a_workdir(refusal, tmp_path):
    with files.exclusive(tmp_path):
        assert "in use by another hairjax process" in refusal(tmp_path)


def test_a_checkpoint_of_another_class_count_is_refused_by_name(train, refusal, tmp_path):
    train(tmp_path, "--run.stop_after", 1)
    with Checkpoints(tmp_path) as checkpoints:
        state = checkpoints.restore()
        state["params"]["kernel"] = state["params"]["kernel"][:, :5]
        checkpoints.save(2, state)
    assert "params/kernel of shape (8, 5) where this run needs (8, 16)" in refusal(tmp_path)


def test_training_ends_with_the_audit(train, refusal, unbroken, faces, tmp_path, capsys):
    run = shutil.copytree(unbroken, tmp_path / "run")
    train(run, "--eval.path", faces, "--eval.dprime_only", True)
    assert "synthetic" in capsys.readouterr().out
    test_set = hairjax.open_dataset(faces).where("split=test")
    embeddings = hairjax.load_model(run).embed(test_set.images(np.arange(len(test_set))))
    people = test_set.manifest
    expected = hairjax.scoring.dprime(
        embeddings, people["subject"], people["hair"], people["group"]
    )
    found = pd.read_csv(run / "evaluation/dprime.csv")
    np.testing.assert_allclose(found["dprime"], expected["dprime"], atol=1e-4)
    assert "where split=test" in (run / "evaluation/report.html").read_text()
    assert "different test set" in refusal(run, "--eval.path", faces, "--eval.where", "sex=M")
    assert "different eval.flip" in refusal(run, "--eval.path", faces, "--eval.flip", False)


def test_embedding_adds_the_mirror_and_ignores_the_batch(unbroken, faces):
    model, images = hairjax.load_model(unbroken), hairjax.open_dataset(faces).images(range(11))
    plain = model.embed(images, flip=False)
    assert (plain.dtype, plain.shape) == (np.float32, (11, 8))
    np.testing.assert_allclose(model.embed(images[9:], flip=False), plain[9:], atol=1e-5)
    mirrored = model.embed(np.flip(images, axis=2), flip=False)
    np.testing.assert_allclose(model.embed(images), plain + mirrored, atol=1e-5)
    assert model.embed(images[:0]).shape == (0, 8)
    with pytest.raises(hairjax.HairjaxError, match="uint8 of shape"):
        model.embed(images / 255)


def test_training_can_start_from_another_model(train, unbroken, tmp_path):
    train(tmp_path, "--model.init", unbroken, "--model.depth", 50, "--optim.learning_rate", 0)
    start, end = weights(unbroken), weights(tmp_path)
    assert all((end[name] == start[name]).all() for name in start if name.startswith("params"))


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("stored/*")), ids=lambda p: p.name
)
def test_a_stored_run_still_opens(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    images = (np.arange(2 * 112 * 112 * 3) % 251).astype(np.uint8).reshape(2, 112, 112, 3)
    assert read_record(run).recipe.keys() == recipe(Config()).keys(), "it could not be resumed"
    expected = np.loadtxt(run / "expected_embeddings.txt")
    np.testing.assert_allclose(hairjax.load_model(run).embed(images), expected, 1e-4, 1e-4)
    (run / "model.safetensors").unlink()
    np.testing.assert_allclose(hairjax.load_model(run).embed(images), expected, 1e-4, 1e-4)
