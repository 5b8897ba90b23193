"""hairjax's embedding with an ONNX matcher, beside plain ONNX Runtime loops."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import Case, Row, Work
from benchmarks.inputs import NETWORKS, random_batch

_HERE = "benchmarks.onnx_matchers:"


def through_hairjax(path: str, count: int) -> Work:
    import hairjax

    model, images = hairjax.load_model(path, "rgb", "signed"), random_batch(count, 1)[0]

    def run() -> None:
        model.embed(images, flip=False)

    return Work(run, count, repeats=7)


def plain_loop(path: str, count: int, lanes: int) -> Work:
    """`lanes` Python threads, which share the cores among them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options, images = onnxruntime.SessionOptions(), random_batch(count, 1)[0]
    options.intra_op_num_threads = (os.cpu_count() or 1) // lanes
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    (entry,) = session.get_inputs()
    size = entry.shape[0] if isinstance(entry.shape[0], int) else 8

    def embed(start: int) -> np.ndarray:
        batch = cv2.dnn.blobFromImages(images[start : start + size], 1 / 127.5, mean=[127.5] * 3)
        return session.run(None, {entry.name: batch})[0]

    def run() -> None:
        with ThreadPoolExecutor(lanes) as pool:
            np.concatenate([*(pool.map if lanes > 1 else map)(embed, range(0, count, size))])

    return Work(run, count, repeats=7)


def exported_ir50(folder: str) -> str:
    """With random weights and a free batch size."""
    import hairjax
    from hairjax.inference.network import backbone_forward
    from hairjax.inference.published.weights import Weights
    from hairjax.models.backbone import Backbone, initial_variables

    architecture = NETWORKS["ir50"][0]
    weights = Weights(architecture, initial_variables(architecture, np.random.RandomState(0)), "")
    forward = backbone_forward(Backbone(architecture), weights.variables)
    model = hairjax.inference.Matcher("ir50", "", None, forward, network=weights)
    return str(hairjax.export(model, Path(folder, "ir50.onnx")))


def rows(paths: Sequence[str]) -> Iterator[Row]:
    """A row for each of `paths`, which take 112×112 planes, and one for IR-50."""
    with tempfile.TemporaryDirectory() as folder:
        for path in [*paths, exported_ir50(folder)]:
            count = 32 if Path(path).stat().st_size > 5e7 else 256
            cases = {
                "hairjax": Case(_HERE + "through_hairjax", (path, count)),
                "ONNX Runtime, a thread per core": Case(_HERE + "plain_loop", (path, count, 1)),
                "the same, a batch per core": Case(
                    _HERE + "plain_loop", (path, count, os.cpu_count() or 1)
                ),
            }
            yield Row(f"Embedding with {Path(path).name}, {count} images", cases, "images/s")
