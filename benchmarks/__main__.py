"""Time hairjax beside its baselines on this machine's CPU.

python -m benchmarks [--data DATASET] [--lfw FOLDER] [--model FILE] [--size small|large] [PART ...]
"""

import argparse
import os
from collections.abc import Iterator

from benchmarks import onnx_matchers
from benchmarks.gpu import OURS, THEIRS, audit_row
from benchmarks.harness import Case, Row, compare

FEATURES = ("onnx", "search", "scores", "counterfactual", "mitigate")
PARTS = (
    *("dprime", "counts", "audit", "loader", "ir50", "lfw_small", "embedding", "commands"),
    *FEATURES,
)
_TABLES = "benchmarks.search_and_scores:"


def rows(part: str, is_large: bool, data: str, lfw: str | None) -> Iterator[Row]:
    images = 21_075 if is_large else 3_000
    if part == "dprime":
        cases = _pair("dprime", (images,), "tiled PyTorch, d′ alone")
        yield Row(f"d′ with intervals, {images:,} × 512", cases)
    elif part == "counts":
        cases = {
            "hairjax, d′ and gaps included": Case(OURS + "audit", (images, ("CM",), 0.2)),
            "the bare product in PyTorch": Case(THEIRS + "bare_product", (images, ("CM",))),
        }
        yield Row(f"Histograms and error counts, {images:,} × 512", cases)
    elif part == "audit":
        yield audit_row(51_166 if is_large else 3_000)
    elif part == "loader":
        probability = 1.0 if is_large else 0.2
        cases = _pair("pasting_loader", (data, probability, 20), "DataLoader and OpenCV")
        yield Row(f"Loader with pasted hair, p = {probability}", cases, "images/s")
    elif part in ("ir50", "lfw_small"):
        size = {"ir50": (4, 16), "lfw_small": (32, 128)}[part][is_large]
        arguments = (part, size, 1)
        cases = _pair("training_step", arguments, "PyTorch")
        tuned = Case(THEIRS + "training_step", arguments, keeps_memory=True)
        cases["PyTorch, hairjax's malloc settings"] = tuned
        yield Row(f"Training step, {part}, batch {size}", cases, "images/s")
    elif part == "embedding":
        arguments = ("ir50", 48 if is_large else 8)
        cases = _pair("embedding", arguments, "PyTorch")
        cases["ONNX Runtime"] = Case(THEIRS + "onnx_embedding", arguments)
        yield Row(f"IR-50 embedding, {arguments[1]} images", cases, "images/s")
    elif not is_large:
        for name in ("train", "evaluate", "prepare", "study", "mitigate", "export"):
            yield Row(
                f"hairjax {name} --help", {"hairjax": Case(OURS + "command", (name, "--help"))}
            )
    elif lfw:
        embeddings = f"{lfw}/dlib_embeddings.npy"
        words = ("evaluate", "--data", lfw, "--embeddings", embeddings, "--out", "{scratch}/audit")
        yield Row("hairjax evaluate, LFW's embeddings", {"hairjax": Case(OURS + "command", words)})
        run = Case(OURS + "train_command", (lfw, "lfw_small", 4_038, 24, ()))
        yield Row("hairjax train --config lfw_small", {"hairjax": run}, "images/s")


def feature_rows(part: str, is_large: bool, data: str, model: str | None) -> Iterator[Row]:
    """A command's first run is cold. Its later ones reuse what that compiled."""
    if part == "search":
        size = 50_000 if is_large else 8_000
        cases = {"hairjax": "searching", "the bare product in JAX": "bare_product"}
        pair = {name: Case(_TABLES + function, (size,)) for name, function in cases.items()}
        yield Row(f"1:N search, {size:,} × {size:,} × 512", pair)
    elif part == "scores":
        size = 10**8 if is_large else 10**6
        yield Row(
            f"A table of {size:,} scores", {"hairjax": Case(_TABLES + "score_table", (size,))}
        )
    elif part == "onnx" and is_large:
        yield from onnx_matchers.rows([model] if model else [])
    elif part != "onnx" and model:
        command = ["evaluate", "--counterfactual"] if part == "counterfactual" else ["mitigate"]
        words = [*command, "--data", data, "--model", model, "--color", "rgb", "--pixels", "signed"]
        words += ["--per-subject", "6" if is_large else "2", "--out", "{scratch}/out"]
        yield Row(
            f"hairjax {' '.join(words[:-2])}", {"hairjax": Case(OURS + "command", tuple(words))}
        )


def _pair(function: str, arguments: tuple, baseline: str) -> dict[str, Case]:
    return {
        "hairjax": Case(
            OURS + function, arguments, function in ("training_step", "pasting_loader")
        ),
        baseline: Case(THEIRS + function, arguments),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--data", default="synthetic", help="a dataset with landmarks and masks")
    parser.add_argument("--lfw", help="aligned LFW with dlib_embeddings.npy, for the commands")
    parser.add_argument("--model", help="an ONNX matcher, for the rows that need one")
    parser.add_argument("--size", choices=("small", "large"), help="the default is both")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for part in arguments.parts or PARTS:
        for size in [arguments.size] if arguments.size else ("small", "large"):
            make, extra = (
                (feature_rows, arguments.model) if part in FEATURES else (rows, arguments.lfw)
            )
            for row in make(part, size == "large", arguments.data, extra):
                compare(row)


if __name__ == "__main__":
    main()
