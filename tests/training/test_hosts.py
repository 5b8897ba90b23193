"""One run shared by two processes, which meet on the loopback interface."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from hairjax.cli import main
from hairjax.data import write_synthetic

CONFIG = """
from hairjax.config import Augment, Config, Data, Eval, Model, Optim

config = Config(
    data=Data(path={faces!r}),
    model=Model(depth=10, widths=(4, 4, 4, 4), embedding_size=8),
    optim=Optim(batch_size=8, steps=4, learning_rate=0.001),
    augment=Augment(probability=0.5),
    eval=Eval(path=None),
)
"""


def on_two_hosts(arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "hairjax", *arguments, "--run.hosts", "2"]
    hosts = [
        subprocess.Popen(
            [*command, "--run.coordinator", coordinator, "--run.host_index", str(index)],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for index in range(2)
    ]
    try:
        outputs = [host.communicate(timeout=600)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0], "\n".join(outputs)
    return outputs


def test_two_hosts_equal_one_across_a_resume(tmp_path):
    faces = write_synthetic(tmp_path / "faces", subjects=24, images_per_subject=2)
    (tmp_path / "tiny.py").write_text(CONFIG.format(faces=str(faces)))
    one, two = tmp_path / "one", tmp_path / "two"
    train = ["train", "--config", str(tmp_path / "tiny.py"), "--workdir"]

    main([*train, str(one)])
    on_two_hosts([*train, str(two), "--run.stop_after", "2"])
    assert not (two / "model.safetensors").exists()
    outputs = on_two_hosts([*train, str(two)])
    assert "Resuming from step 2" in outputs[0]

    columns = ["step", "loss", "norm", "learning_rate", "eligible", "augmented"]
    expected, found = (pd.read_csv(run / "metrics.csv")[columns] for run in (one, two))
    assert expected["augmented"].sum() > 0
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    expected, found = (safetensors.numpy.load_file(run / "model.safetensors") for run in (one, two))
    for name, weights in expected.items():
        np.testing.assert_allclose(found[name], weights, rtol=1e-4, atol=1e-5, err_msg=name)
