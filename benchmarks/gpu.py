"""Every GPU check in one run, with no network: parity, then the training and audit benchmarks.

python -m benchmarks.gpu [--reference FOLDER] [--data DATASET] [--tiny] [PART ...]
"""

import argparse
import os
import subprocess
import sys

from benchmarks.harness import Case, Row, compare

OURS, THEIRS = "benchmarks.hairjax_cases:", "benchmarks.torch_cases:"
PARTS = ("parity", "step", "command", "audit")


def step_row(network: str, batch_size: int, steps: int, modes: dict[str, str | None]) -> Row:
    arguments = (network, batch_size, steps)
    cases = {"hairjax": Case(OURS + "training_step", arguments, True)}
    cases |= {name: Case(THEIRS + "training_step", (*arguments, m)) for name, m in modes.items()}
    return Row(f"Training step, {network}, batch {batch_size}", cases, "images/s")


def command_row(data: str, is_tiny: bool) -> Row:
    tiny = "--model.depth 10 --model.widths 8 8 16 16 --model.embedding_size 8 --optim.batch_size 8"
    command = (16, 8, tuple(tiny.split())) if is_tiny else (10_572, 800, ())
    bare = ("tiny", 8, 2) if is_tiny else ("ir50", 128, 30)
    cases = {
        "hairjax train": Case(OURS + "train_command", (data, "casia_aug", *command)),
        "hairjax's bare step": Case(OURS + "training_step", bare, True),
    }
    return Row("The casia_aug config, from image files", cases, "images/s")


def audit_row(images: int) -> Row:
    cases = {
        "hairjax": Case(OURS + "audit", (images, ("AAM", "CM"), None)),
        "tiled PyTorch, no intervals": Case(THEIRS + "audit", (images, ("AAM", "CM"))),
    }
    return Row(f"Full audit, {images:,} × 512", cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--reference", help="the original implementations' values")
    parser.add_argument("--data", default="synthetic", help="a dataset with landmarks")
    parser.add_argument("--tiny", action="store_true", help="sizes that try this script on a CPU")
    arguments = parser.parse_args()
    parts, is_tiny = arguments.parts or PARTS, arguments.tiny
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    # Several processes hold the card at once, and JAX's first would otherwise take most of it.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    if "parity" in parts:
        reference = [arguments.reference] if arguments.reference else []
        subprocess.run([sys.executable, "-m", "benchmarks.parity", *reference], check=True)
    if "step" in parts:
        eager = {"PyTorch, eager": None}
        compiled = eager | {"torch.compile": "default"}
        graphed = compiled | {"torch.compile, CUDA graphs": "reduce-overhead"}
        sizes = [("ir50", 128, 30, graphed), ("ir50", 512, 10, compiled)]
        for size in [("tiny", 8, 2, eager)] if is_tiny else sizes:
            compare(step_row(*size), warm_up_together=True)
    if "command" in parts:
        compare(command_row(arguments.data, is_tiny))
    if "audit" in parts:
        compare(audit_row(800 if is_tiny else 51_166), warm_up_together=True)


if __name__ == "__main__":
    main()
