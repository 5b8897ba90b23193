"""Damaged files are read, or refused in one line. HAIRJAX_FUZZ_ROUNDS makes the runs longer."""

import os
import pickle
import random

import numpy as np
import pandas as pd
import pytest

from hairjax import HairjaxError
from hairjax.data import open_dataset
from hairjax.data.pairs import read_pairs
from hairjax.data.user_labels import read_pts
from tests.data.helpers import MAGIC, put, write_records

ROUNDS = int(os.environ.get("HAIRJAX_FUZZ_ROUNDS", "200"))
TOKENS = [MAGIC, bytes(4), b"\xff" * 4, b"\n", b"\t", b'"', b"-", b"nan", b"9" * 30, "²٣".encode()]
RECORDS = [(1, 0, b"ab"), (2, [1, 1], MAGIC * 2 + b"c"), (0, [3, 4], b""), (3, [1, 3], b"")]


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        new = rng.choice([b"", rng.randbytes(1), rng.choice(TOKENS), content[other : other + 9]])
        content[at : at + rng.choice([0, len(new), len(new), 1, len(content)])] = new
    return bytes(content)


def read_dataset(path):
    dataset = open_dataset(path)
    if path.suffix != ".csv":
        assert dataset.fingerprint(1) and len(dataset.content_hashes) == len(dataset) > 0


def read_pair_list(path):
    pairs = read_pairs(path, pd.DataFrame({"path": ["A_0001.jpg", "A_0002.jpg", "B_0001.jpg"]}))
    assert {*pairs.first, *pairs.second} <= {0, 1, 2}


def read_points(path):
    assert np.isfinite(read_pts(path)).sum() == 136


def pickled(protocol):
    return pickle.dumps(([np.uint8([[1], [2]]), b"abc"], np.array([True])), protocol)


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("a.rec", None, read_dataset),
        ("a.idx", None, read_dataset),
        *((f"protocol{number}.bin", pickled(number), read_dataset) for number in (0, 2, 5)),
        ("a.csv", 'path,subject,hair,row\né,"a,b",CS,0\nb,c,,1\n'.encode(), read_dataset),
        ("a.pts", b"version: 1\nn_points: 68\n{\n" + b"1.5 20\n" * 68 + b"}\n", read_points),
        ("pairs.txt", b"1\t1\nA\t1\t2\nA\t1\tB\t1\n", read_pair_list),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_never_crashes_a_parser(tmp_path, name, content, read):
    write_records(tmp_path / "a.rec", RECORDS)
    path, rng, refusals = tmp_path / name, random.Random(name), []
    content = content or path.read_bytes()
    read(put(path, content))
    for _ in range(ROUNDS):
        try:
            read(put(path, damaged(rng, content)))
        except HairjaxError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS
    assert all(str(tmp_path) in line and "\n" not in line for line in refusals)
