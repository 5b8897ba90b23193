import os
import subprocess
import sys
from pathlib import Path

import pytest

import hairjax
from hairjax.cli import main
from hairjax.data import write_synthetic

# Tests keep to these shapes, so that the step compiles once for them all.
CONFIG = """
from hairjax.config import Augment, Config, Data, Eval, Model, Optim, Run

config = Config(
    data=Data(path={faces!r}),
    model=Model(depth=10, widths=(4, 4, 4, 4), embedding_size=8),
    optim=Optim(batch_size=8, steps=10, learning_rate=0.001),
    augment=Augment(probability=0.5, region="donor", donor_min_area=0.05, population="male"),
    eval=Eval(path=None),
    run=Run(checkpoint_every=4, assume_aligned=True),
)
"""


@pytest.fixture(scope="package", autouse=True)
def no_pages():
    """Drawing a run's page takes longer than these runs do. test_validation.py draws it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hairjax.workflows.train.write_report", lambda _: None)
        yield


@pytest.fixture(scope="package")
def faces(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("data") / "faces", 24, images_per_subject=3)


@pytest.fixture(scope="package")
def ungrouped(faces):
    """The test people of `faces` are enough for a figure only as one group."""
    dataset = hairjax.open_dataset(faces)
    dataset.with_columns(group=[""] * len(dataset)).save_manifest(faces.parent / "one.csv")
    return faces.parent / "one.csv"


@pytest.fixture(scope="package")
def config_file(faces):
    path = faces.parent / "tiny.py"
    path.write_text(CONFIG.format(faces=str(faces)))
    return path


@pytest.fixture(scope="package")
def train(config_file):
    """Run `hairjax train` in this process."""

    def run(workdir, *flags):
        main(["train", "--config", str(config_file), "--workdir", *map(str, (workdir, *flags))])
        return workdir

    return run


@pytest.fixture(scope="package")
def launch(config_file):
    """Start `bin/train`'s module in a process of its own."""

    def start(workdir, *flags, **environment):
        words = ["train", "--config", config_file, "--workdir", workdir, *flags]
        return subprocess.Popen(
            [sys.executable, "-m", "hairjax", *map(str, words)],
            cwd=Path(__file__).parents[2],
            env=os.environ | environment,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture(scope="package")
def unbroken(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def refusal(train, capsys):
    """Run a training that must end with status 2, and give its last line."""

    def run(workdir, *flags):
        with pytest.raises(SystemExit) as stop:
            train(workdir, *flags)
        assert stop.value.code == 2
        line = capsys.readouterr().err.splitlines()[-1]
        assert line.startswith("hairjax train: error: ")
        return line

    return run
