"""How often the 95% intervals hold the true value, in simulated test sets.

    python benchmarks/coverage.py

Subjects differ in image quality, in how many images they have and in how often they wear a beard.
The truth is the value for the whole population, from a very large sample of it.
"""

import argparse
import collections

import numpy as np
import pandas as pd
from tqdm import tqdm

from hairjax import scoring

WIDTH = 32
THRESHOLD = 0.45


def simulate(rng: np.random.Generator, subjects: int) -> tuple[dict, np.ndarray, np.ndarray]:
    """Two matchers' embeddings of the same images, with each image's subject and hair."""
    subject = np.repeat(np.arange(subjects), 1 + rng.geometric(1 / 4, subjects))
    is_bearded = rng.random(len(subject)) < rng.beta(2, 2, subjects)[subject]
    difficulty = rng.lognormal(np.log(0.6), 0.25, subjects)[subject, None]
    face = rng.normal(size=(subjects, WIDTH))[subject] + 0.35 * is_bearded[:, None]
    noise = difficulty * rng.normal(size=(2, len(subject), WIDTH))
    models = {"one": face + noise[0], "other": face + 0.9 * noise[0] + 0.55 * noise[1]}
    return models, subject, np.where(is_bearded, "FH", "CS")


def intervals(rng: np.random.Generator, subjects: int, rates: bool) -> dict[str, np.ndarray]:
    """For each kind of statistic, rows of its value, low end and high end."""
    models, subject, hair = simulate(rng, subjects)
    result = scoring.audit(models, subject, hair, dprime_only=True)
    gaps, ends = result.gaps[result.gaps["model"] == "one"], ["difference", "low", "high"]
    found = {
        "d′": result.dprime[["dprime", "dprime_low", "dprime_high"]][:4],
        "gap between pair types": gaps[gaps["comparison"] == "pair types"][ends],
        "gap between models": gaps[gaps["comparison"] == "models"][ends],
    }
    if rates:
        table = scoring.audit(models["one"], subject, hair, threshold=THRESHOLD).rates
        found |= {r.upper(): table[[r, f"{r}_low", f"{r}_high"]] for r in ("fmr", "fnmr")}
    return {name: rows.to_numpy() for name, rows in found.items()}


def population_rates(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Error rates of randomly drawn pairs: a million subjects have too many to score them all."""
    tallies = np.zeros((2, 2, 3))
    for _ in range(10):
        models, subject, hair = simulate(rng, 100_000)
        unit = models["one"] / np.linalg.norm(models["one"], axis=1, keepdims=True)
        is_bearded = (hair == "FH").astype(int)
        for lag in range(1, 61):
            types, same = is_bearded[lag:] + is_bearded[:-lag], subject[lag:] == subject[:-lag]
            is_error = (np.vecdot(unit[lag:], unit[:-lag]) >= THRESHOLD) != same
            # Near neighbours from two subjects would favour subjects with few images.
            for tally, chosen in zip(tallies, (~same & (lag > 40), same), strict=True):
                tally += [np.bincount(types[chosen], w, 3) for w in (is_error[chosen], None)]
    errors, pairs = np.concatenate([tallies, tallies.sum(2, keepdims=True)], 2).swapaxes(0, 1)
    return dict(zip(("FMR", "FNMR"), errors / pairs, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[50, 400, 1500])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--rate-trials", type=int, default=500, help="those with all pairs scored")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    large = [intervals(rng, 100_000, rates=False) for _ in range(5)]
    truth = {name: np.mean([each[name][:, 0] for each in large], 0) for name in large[0]}
    truth |= population_rates(rng)
    table = {}
    for subjects in arguments.subjects:
        hits = collections.defaultdict(list)
        for trial in tqdm(range(arguments.trials), desc=f"{subjects} subjects", disable=None):
            rng = np.random.default_rng([subjects, trial])
            for name, rows in intervals(rng, subjects, trial < arguments.rate_trials).items():
                hits[name].append((rows[:, 1] <= truth[name]) & (truth[name] <= rows[:, 2]))
        shares = {name: 100 * np.mean(each, 0) for name, each in hits.items()}
        table[f"{subjects} subjects"] = {
            name: f"{s.mean():.1f} ({s.min():.1f}–{s.max():.1f})" for name, s in shares.items()
        }
    print("Coverage in percent: the mean over cells, then the lowest and the highest cell")
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main()
