"""Cases for 1:N search and for tables of scores."""

import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import hairjax
from benchmarks.harness import Work
from hairjax import devices
from hairjax.scoring import search
from hairjax.scoring.faces import check_faces, product
from hairjax.scoring.labels import encode_labels

WIDTH = 512
_SCRATCH = tempfile.TemporaryDirectory()


def gallery_and_probes(size: int) -> tuple[np.ndarray, ...]:
    """Embeddings, subject and hair of `size` enrolled people, then of as many probes."""
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((2 * size, WIDTH), np.float32)
    embeddings[size : size + size // 2] *= 3  # Half of the probes are enrolled.
    embeddings[size : size + size // 2] += embeddings[: size // 2]
    subject = np.arange(2 * size)
    subject[size : size + size // 2] -= size
    return embeddings, subject, rng.choice(["CS", "FH"], 2 * size)


def searching(size: int) -> Work:
    devices.setup()
    embeddings, subject, hair = gallery_and_probes(size)
    labels, is_gallery = encode_labels(subject, hair), np.arange(2 * size) < size

    def run() -> None:
        roles = search.by_role(labels, is_gallery, ~is_gallery)
        searches = search.plan_searches(labels, *roles, search.DEFAULT_FPIR, are_roles_given=True)
        search.search(check_faces(embeddings, labels), searches, "model")

    return Work(run, repeats=1)


def bare_product(size: int) -> Work:
    """The same pairs in tiles of the same size, with nothing done to them."""
    devices.setup()
    embeddings, tile = gallery_and_probes(size)[0], 1024 if devices.is_cpu() else 8192
    multiply = jax.jit(lambda x, y: product(x, y.T))

    def run() -> None:
        gallery, probes = (
            jax.device_put(np.split(side, range(tile, size, tile)))
            for side in np.split(embeddings, 2)
        )
        for probe in probes:
            for entries in gallery:
                scores = multiply(probe, entries)
            scores.block_until_ready()

    return Work(run, repeats=1)


def write_pairs(path: Path, rows: int) -> None:
    """All pairs of about √(2 × rows) images, with the names and labels of each in every row."""
    rng, images = np.random.default_rng(0), int(np.sqrt(2 * rows)) + 2
    person = np.arange(images) // 5
    table = pd.DataFrame({"path": [f"s{who}/{image}.jpg" for image, who in enumerate(person)]})
    table["hair"] = rng.choice(["CS", "FH"], images)
    labels = pa.table({name: pa.array(table[name].tolist()) for name in table})
    names = ["path1", "hair1", "path2", "hair2", "score"]
    schema = pa.schema(zip(names, [*[pa.string()] * 4, pa.float64()], strict=True))
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for image in range(1, images):
            others = np.arange(image)
            scores = rng.normal(0.5 * (person[others] == person[image]), 0.1).round(6)
            sides = [*labels.take(np.full(image, image)).columns, *labels[:image].columns]
            writer.write_table(pa.table([*sides, scores], schema=schema))


def score_table(rows: int) -> Work:
    path = Path(_SCRATCH.name, "pairs.csv")
    write_pairs(path, rows)

    def run() -> None:
        assert hairjax.evaluate(scores=path, all_men=True).rates["n_impostor"].max() > rows // 2

    return Work(run, warm_ups=0, repeats=1)
