"""One run shared by two processes, which meet on the loopback interface."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from hairjax import HairjaxError, hosts
from hairjax.config import Run
from hairjax.runs.checkpoints import Checkpoints

# A host that left during the audit would abort all at JAX's shutdown barrier, five minutes on.
HOST = """
import pathlib, sys, time
from hairjax.cli import main
from hairjax.workflows import train
audited = pathlib.Path(sys.argv[sys.argv.index("--workdir") + 1], "audit is over")
train.audit_run = lambda *_: time.sleep(2) or audited.touch()
train.write_report = lambda _: None
main(sys.argv[1:])
assert audited.exists()
"""
# Seventeen people do not divide among four devices.
FLAGS = ["--head.sample_rate", "0.5", "--optim.steps", "14", "--validation.every", "7"]


@contextlib.contextmanager
def two_hosts(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-c", HOST, "train", *map(str, arguments), "--run.hosts", "2"]
    started = [
        subprocess.Popen(
            [*command, "--run.coordinator", coordinator, "--run.host_index", str(index)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for index in range(2)
    ]
    try:
        yield started
    finally:
        for host in started:
            host.kill()
        for host in started:
            host.communicate()


def test_two_hosts_of_two_devices_equal_one_through_a_kill(
    train, config_file, faces, ungrouped, tmp_path
):
    table = pd.read_csv(faces / "manifest.csv")
    table.loc[table["split"].eq("train").idxmax(), "subject"] = "seventeenth"
    faces = shutil.copytree(faces, tmp_path / "faces")
    table.to_csv(data := faces / "manifest.csv", index=False)
    flags = [*FLAGS, "--data.path", data, "--validation.paths", ungrouped]
    one, two = train(tmp_path / "one", *flags), tmp_path / "two"
    flags += ["--config", config_file, "--workdir", two, "--eval.path", faces]

    with two_hosts(*flags) as started:
        while not list(two.glob("checkpoints/[48]")):
            assert started[0].poll() is None, started[0].stdout.read()
            time.sleep(0.01)
    assert not (two / "model.safetensors").exists()
    with two_hosts(*flags) as started:
        outputs = [host.communicate(timeout=600)[0] for host in started]
    assert [host.returncode for host in started] == [0, 0], "\n".join(outputs)
    assert "Resuming from step" in outputs[0] and "4 × cpu" in outputs[0]

    expected, found = (pd.read_csv(run / "metrics.csv") for run in (one, two))
    columns = expected.columns.drop("images_per_second")
    assert expected["augmented"].sum() > 0 and expected["dprime/one/all"].count() == 2
    np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-3, atol=1e-4)
    expected, found = (safetensors.numpy.load_file(run / "model.safetensors") for run in (one, two))
    for name, weights in expected.items():
        np.testing.assert_allclose(found[name], weights, rtol=1e-4, atol=1e-5, err_msg=name)
    expected, found = (Checkpoints(run, True).restore()["params"]["kernel"] for run in (one, two))
    np.testing.assert_allclose(found, np.pad(expected, ((0, 0), (0, 3))), rtol=1e-4, atol=1e-5)


@pytest.fixture
def joined(monkeypatch):
    """What `join` would tell JAX, with these variables set."""

    def join(run, **environment):
        told = {}

        def initialize(_coordinator, _hosts, index, **options):
            told.update(options, index=index)

        monkeypatch.setattr(os, "environ", {k: str(v) for k, v in environment.items()})
        monkeypatch.setattr("jax.distributed.initialize", initialize)
        monkeypatch.setattr("jax.local_devices", lambda _: [0])
        hosts.join(run)
        return told

    return join


def under_slurm(tasks, gpus, **more):
    """The last task of a step on two nodes."""
    step = {"STEP_NODELIST": "n[1-2]", "STEP_NUM_NODES": 2, "NTASKS": tasks, "PROCID": tasks - 1}
    step |= {"LOCALID": tasks // 2 - 1, "GPUS_ON_NODE": 4, **more}
    return {f"SLURM_{name}": value for name, value in step.items()} | {"CUDA_VISIBLE_DEVICES": gpus}


def under_mpi(tasks):
    place = {
        "SIZE": tasks,
        "RANK": tasks - 1,
        "LOCAL_SIZE": tasks // 2,
        "LOCAL_RANK": tasks // 2 - 1,
    }
    return {f"OMPI_COMM_WORLD_{k}": v for k, v in place.items()} | {
        "CUDA_VISIBLE_DEVICES": "0,1,2,3"
    }


@pytest.mark.parametrize(
    ("tasks", "environment", "gpus"),
    [
        (2, under_slurm(2, "0,1,2,3"), [0, 1, 2, 3]),
        (4, under_slurm(4, "0,1,2,3"), [2, 3]),
        (8, under_slurm(8, "0,1,2,3"), [3]),
        (8, under_slurm(8, "3", GPUS_PER_TASK=1), [0]),
        (4, under_slurm(4, "2,3"), [0, 1]),
        (2, under_slurm(2, "0,1") | {"JAX_LOCAL_DEVICE_IDS": "1"}, None),
        (2, under_mpi(2), [0, 1, 2, 3]),
        (8, under_mpi(8), [3]),
    ],
)
def test_a_launchers_tasks_use_every_gpu_once(joined, tasks, environment, gpus):
    told = joined(Run(hosts=tasks), **environment)
    assert (told["local_device_ids"], told["index"]) == (gpus, tasks - 1)


@pytest.mark.parametrize(
    ("name", "address", "is_narrow"),
    [("node0", "127.0.1.1", False), ("node0", "10.0.0.5", True), ("127.0.0.1", "127.0.0.1", True)],
)
def test_the_coordinator_listens_where_the_others_can_reach_it(
    joined, monkeypatch, name, address, is_narrow
):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    told = joined(Run(hosts=2, host_index=0, coordinator=f"{name}:9"))
    assert told["coordinator_bind_address"] == (f"{name}:9" if is_narrow else None)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (Run(hosts=4), "and 2 were launched"),
        (Run(hosts=2, host_index=2), "from 0 to 1"),
        (Run(hosts=2, coordinator="node0"), "ADDRESS:PORT"),
    ],
)
def test_hosts_that_could_never_meet_are_refused(joined, run, words):
    with pytest.raises(HairjaxError, match=words):
        joined(run, **under_slurm(2, "0"))
