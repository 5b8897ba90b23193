"""Time and peak memory of audits at the largest sizes, each in a process of its own.

    python benchmarks/scale.py [morph] [million] [million-giant]

Time includes compilation. Memory is the whole process's, with the embeddings in it.
"""

import multiprocessing
import resource
import sys
import time

import numpy as np

WIDTH = 512
CASES = {
    # Images in each group, images of the largest subject, and whether to score every pair.
    "morph": ((30_091, 21_075), 0, True),
    "million": ((1_000_000,), 0, False),
    "million-giant": ((1_000_000,), 50_000, False),
}


def simulate(groups: tuple[int, ...], giant: int) -> tuple[np.ndarray, ...]:
    """Embeddings, subject, hair and group, with four images of a subject on average."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(groups)), groups)
    subject = len(groups) * rng.integers(np.array(groups)[group] // 4) + group
    subject[:giant] = 0
    faces = rng.standard_normal((4096, WIDTH), np.float32)
    embeddings = rng.standard_normal((len(group), WIDTH), np.float32)
    for start in range(0, len(group), 4096):  # Two of 4,096 faces make one, with no large array.
        who = subject[start : start + 4096]
        embeddings[start : start + 4096] += faces[who % 4096] * faces[who // 4096]
    return embeddings, subject, rng.choice(["CS", "FH"], len(group), p=[0.3, 0.7]), group


def measure(name: str) -> None:
    from hairjax import scoring

    groups, giant, all_pairs = CASES[name]
    embeddings, *labels = simulate(groups, giant)
    wall, cpu = time.perf_counter(), time.process_time()
    table = scoring.audit(embeddings, *labels, dprime_only=not all_pairs).dprime
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    pairs = table[table["pair"] == "all"][["n_genuine", "n_impostor"]].to_numpy().sum()
    print(
        f"{name}: {len(embeddings):,} × {WIDTH}, {pairs:,} pairs, "
        f"{'full audit' if all_pairs else 'd′ with intervals'}: {wall:.1f} s ({cpu:.1f} s of CPU), "
        f"peak {peak / 1e9:.2f} GB, {peak / embeddings.nbytes:.1f} times the embeddings",
        flush=True,
    )


def main() -> None:
    for name in sys.argv[1:] or CASES:
        if name not in CASES:
            sys.exit(f"choose from {', '.join(CASES)}")
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
