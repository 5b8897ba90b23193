"""Every GPU check in one run, with no network: parity, then each row, with and without candidates.

python -m benchmarks.gpu [--reference FOLDER] [--data DATASET] [--tiny] [PART ...]
"""

import argparse
import os
import subprocess
import sys

from benchmarks.harness import Case, Row, compare

OURS, THEIRS = "benchmarks.hairjax_cases:", "benchmarks.torch_cases:"
USUAL = ("parity", "audit", "step", "large-step", "command")
PARTS = (*USUAL, "head")
AUDIT_CANDIDATES = ("no autotuning", "packing by runs", "tensor-core scores")


def with_candidates(ours: Case, *names: str) -> dict[str, Case]:
    """Each is switched on in addition to those before it."""
    trials = {f"  + {name}": names[:count] for count, name in enumerate(names, 1)}
    return {"hairjax": ours} | {k: ours._replace(candidates=on) for k, on in trials.items()}


def step_row(network: str, batch_size: int, steps: int, modes: tuple[str | None, ...]) -> Row:
    arguments = (network, batch_size, steps)
    cases = with_candidates(Case(OURS + "training_step", arguments, True), "wide BatchNorm sums")
    for mode in modes:
        name = f"torch.compile, {mode}" if mode else "PyTorch, eager"
        cases[name] = Case(THEIRS + "training_step", (*arguments, mode))
    return Row(f"Training step, {network}, batch {batch_size}", cases, "images/s")


def embedding_row(network: str, count: int) -> Row:
    cases = with_candidates(Case(OURS + "embedding", (network, count)), "tensor-core float32")
    cases["PyTorch in float32"] = Case(THEIRS + "embedding", (network, count))
    return Row(f"Embedding, {network}", cases, "images/s")


def head_row(network: str, batch_size: int) -> Row:
    cases = {
        f"head.sample_rate {rate}": Case(OURS + "training_step", (network, batch_size, 5, rate))
        for rate in (0.1, 1.0)
    }
    return Row(f"Training step, {network}, batch {batch_size}", cases, "images/s")


def command_rows(data: str, is_tiny: bool) -> list[Row]:
    tiny = "--model.depth 10 --model.widths 8 8 16 16 --model.embedding_size 8 --optim.batch_size 8"
    command = (16, 8, tuple(tiny.split())) if is_tiny else (10_572, 600, ())
    train = {"hairjax": Case(OURS + "train_command", (data, "casia_aug", *command))}
    rows = [Row("hairjax train --config casia_aug, from image files", train, "images/s")]
    if "HAIRJAX_MODELS" in os.environ and not is_tiny:  # Else it would need the network.
        rows.append(Row("prepare --aligned", {"hairjax": Case(OURS + "prepare", (4,))}, "images/s"))
    return rows


def audit_row(images: int, *candidates: str) -> Row:
    ours = Case(OURS + "audit", (images, ("AAM", "CM"), None))
    cases = with_candidates(ours, *candidates)
    cases["tiled PyTorch, no intervals"] = Case(THEIRS + "audit", (images, ("AAM", "CM")))
    return Row(f"Full audit, {images:,} × 512", cases)


def check_parity(reference: str | None) -> None:
    """A candidate that fails must not ship, but only hairjax as it stands stops the run."""
    command = [sys.executable, "-m", "benchmarks.parity"]
    command += ["--reference", reference] if reference else []
    with subprocess.Popen([*command, "--candidates"], stdout=subprocess.PIPE, text=True) as trial:
        subprocess.run(command, check=True)
        print(f"With every candidate: {trial.communicate()[0]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--reference", help="the original implementations' values")
    parser.add_argument("--data", default="synthetic", help="a dataset with landmarks")
    parser.add_argument("--tiny", action="store_true", help="sizes that try this script on a CPU")
    arguments = parser.parse_args()
    parts, is_tiny = arguments.parts or USUAL, arguments.tiny
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    # Several processes hold the card at once, and JAX's first would otherwise take most of it.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    modes = ("default", "reduce-overhead")

    if "parity" in parts:
        check_parity(arguments.reference)
    if "audit" in parts:
        compare(audit_row(800 if is_tiny else 51_166, *AUDIT_CANDIDATES))
        if not is_tiny:
            compare(audit_row(500_000, *AUDIT_CANDIDATES), warm_up_together=True)
    if "step" in parts:
        step = step_row("tiny", 8, 2, (None,)) if is_tiny else step_row("ir50", 128, 30, modes)
        embedding = embedding_row(*(("tiny", 8) if is_tiny else ("ir50", 2048)))
        compare(step, embedding, warm_up_together=True)
    if "large-step" in parts and not is_tiny:
        compare(step_row("ir50", 512, 5, modes[1:]), warm_up_together=True)
    if "command" in parts:
        compare(*command_rows(arguments.data, is_tiny))
    if "head" in parts:
        size = ("tiny", 8) if is_tiny else ("ir50, 2M classes", 128)
        compare(head_row(*size), warm_up_together=True)


if __name__ == "__main__":
    main()
