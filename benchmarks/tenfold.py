"""Time and peak memory of each command on LFW, and on ten copies of it under new names.

python -m benchmarks.tenfold LFW [COMMAND ...]

LFW is a dataset folder that also holds `dlib_embeddings.npy`, and unaligned photos in `raw/`.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.gpu import OURS
from benchmarks.harness import Case, Row, compare

STUDY = """
from hairjax.config import Config, Data, Eval, Model, Optim
from hairjax.studies import Row, Study, Table

base = Config(
    data=Data(path="synthetic"),
    model=Model(depth=10, widths=(4, 4, 4, 4), embedding_size=8),
    optim=Optim(batch_size=8, steps=2),
    eval=Eval(path="synthetic", where=("group=A",), dprime_only=True),
)
config = Study([Table("seeds", [Row("Baseline", base, seeds={runs})])])
"""


def prepare(lfw: Path, folder: Path, copies: int) -> list[str | Path]:
    _link_people(lfw / "raw", folder / "photos", copies)
    return [folder / "photos", "--out", folder / "out"]


def train(lfw: Path, folder: Path, copies: int) -> list[str | Path]:
    _link_people(lfw / "images", folder / "faces", copies)
    flags = ["--config", "lfw_small", "--eval.path", "None", "--run.stop_after", "5"]
    return [*flags, "--data.path", folder / "faces", "--workdir", folder / "out"]


def evaluate(lfw: Path, folder: Path, copies: int) -> list[str | Path]:
    table = pd.read_csv(lfw / "manifest.csv", dtype=str, keep_default_na=False).drop(columns="row")
    renamed = [
        table.assign(path=f"{copy}/" + table["path"], subject=f"{copy}_" + table["subject"])
        for copy in range(copies)
    ]
    pd.concat(renamed).to_csv(folder / "faces.csv", index=False)
    # Each copy has its dimensions in another order, so that its people are strangers to the rest.
    values, rng = np.load(lfw / "dlib_embeddings.npy"), np.random.default_rng(0)
    centre = values.mean(axis=0)
    shuffled = [centre + rng.permutation(values - centre, axis=1) for _ in range(copies)]
    np.save(folder / "E.npy", np.concatenate(shuffled))
    return ["--data", folder / "faces.csv", "--embeddings", folder / "E.npy", "--out", folder / "a"]


def study(lfw: Path, folder: Path, copies: int) -> list[str | Path]:
    (folder / "seeds.py").write_text(STUDY.format(runs=2 * copies))
    return ["--config", folder / "seeds.py", "--workdir", folder / "out"]


COMMANDS: dict[str, Callable[[Path, Path, int], list[str | Path]]] = {
    arguments_of.__name__: arguments_of for arguments_of in (prepare, train, evaluate, study)
}


def _link_people(source: Path, target: Path, copies: int) -> None:
    target.mkdir()
    for person in source.iterdir():
        for copy in range(copies):
            (target / f"{copy}_{person.name}").symlink_to(person)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="the default is all four")
    arguments = parser.parse_args()
    for name in arguments.commands or COMMANDS:
        for copies in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                words = COMMANDS[name](arguments.lfw.resolve(), Path(folder), copies)
                case = Case(OURS + "one_command", (name, *map(str, words)))
                compare(Row(f"hairjax {name}, × {copies}", {"hairjax": case}))


if __name__ == "__main__":
    main()
