"""How often the 95% intervals hold the true value, and how often a report claims what is not so.

    python benchmarks/coverage.py

Simulated subjects differ in image quality, in how many images they have and in how often they wear
a beard. The truth is the value for the whole population, from a very large sample of it.
"""

import argparse
import collections
import dataclasses

import numpy as np
import pandas as pd
from tqdm import tqdm

from hairjax import scoring

WIDTH = 32
THRESHOLD = 0.45
BEARD = 0.35
PAIRS = ["CS-CS", "CS-FH", "FH-FH", "all"]
MODELS = ["one", "other"]
FAIRNESS = ["fdr", "garbe", "inequity_rate", "fmr_max_over_geomean", "fnmr_max_over_geomean"]

# How many of LFW's people have each number of images. Above 10, some stand for a range.
LFW_SIZES = {1: 4069, 2: 779, 3: 291, 4: 187, 5: 112, 6: 55, 7: 39, 8: 33, 9: 26, 10: 15}
LFW_SIZES |= {12: 47, 17: 34, 23: 28, 37: 22, 55: 5, 74: 2, 109: 1, 121: 1, 144: 1, 236: 1, 530: 1}


def simulate(
    rng: np.random.Generator, subjects: int, is_skewed: bool = False, beard: float = BEARD
) -> tuple[dict, np.ndarray, np.ndarray]:
    """Three matchers' embeddings of the same images, with each image's subject and hair.

    `twin` is as good as `one`, and `other` is worse.
    """
    sizes = 1 + rng.geometric(1 / 4, subjects)
    if is_skewed:
        sizes = rng.choice(np.repeat(list(LFW_SIZES), list(LFW_SIZES.values())), subjects)
    subject = np.repeat(np.arange(subjects), sizes)
    is_bearded = rng.random(len(subject)) < rng.beta(2, 2, subjects)[subject]
    difficulty = rng.lognormal(np.log(0.6), 0.25, subjects)[subject, None]
    face = rng.normal(size=(subjects, WIDTH))[subject] + beard * is_bearded[:, None]
    noise, more = difficulty * rng.normal(size=(2, len(subject), WIDTH))
    blends = {"one": (1, 0), "other": (0.9, 0.55), "twin": (0.8, 0.6)}
    models = {name: face + x * noise + y * more for name, (x, y) in blends.items()}
    return models, subject, np.where(is_bearded, "FH", "CS")


@dataclasses.dataclass(frozen=True)
class Truth:
    """Each by model and pair type. All groups are alike."""

    dprime: pd.Series
    within: pd.Series
    fmr: pd.Series
    fnmr: pd.Series


def population(rng: np.random.Generator, subjects: int, repeats: int) -> dict[bool, Truth]:
    """For the even and the skewed numbers of images, which differ only in `within`."""
    tallies, dprime, within = 0, [], collections.defaultdict(list)
    for _ in tqdm(range(repeats), desc="population", disable=None):
        for is_skewed in (True, False):
            models, subject, hair = simulate(rng, subjects, is_skewed)
            result = scoring.audit({m: models[m] for m in MODELS}, subject, hair, dprime_only=True)
            within[is_skewed].append(result.within.set_index(["model", "pair"])["difference"])
        dprime.append(result.dprime.set_index(["model", "pair"])["dprime"])
        tallies += np.array([_errors(rng, models[name], subject, hair) for name in MODELS])
    rates = (tallies[:, :, 0] / tallies[:, :, 1]).swapaxes(0, 1).reshape(2, -1)
    fmr, fnmr = (pd.Series(each, dprime[0].index) for each in rates)
    return {
        is_skewed: Truth(sum(dprime) / repeats, sum(own) / repeats, fmr, fnmr)
        for is_skewed, own in within.items()
    }


def _errors(
    rng: np.random.Generator, embeddings: np.ndarray, subject: np.ndarray, hair: np.ndarray
) -> np.ndarray:
    """Errors and pairs of each type, in a sample of the impostor pairs and in all genuine ones."""
    unit = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)
    is_bearded, tallies = (hair == "FH").astype(int), np.zeros((2, 2, 4))
    for kind, sides in enumerate([(0, 0), (0, 1), (1, 1)]):
        left, right = (
            unit[rng.permutation(np.flatnonzero((is_bearded == side) & (subject % 2 == half)))]
            for half, side in enumerate(sides)
        )
        for start in range(0, min(len(left), len(right)), 500):
            scores = left[start : start + 500] @ right[start : start + 500].T
            tallies[0, :, kind] += np.count_nonzero(scores >= THRESHOLD), scores.size
    for lag in range(1, np.bincount(subject).max()):
        first = np.flatnonzero(subject[lag:] == subject[:-lag])
        is_miss = np.vecdot(unit[first], unit[first + lag]) < THRESHOLD
        types = is_bearded[first] + is_bearded[first + lag]
        tallies[1] += [np.bincount(types, weights, 4) for weights in (is_miss, None)]
    # Half of all impostor pairs are mixed.
    tallies[0, :, 3] = (tallies[0, 0, :3] / tallies[0, 1, :3]) @ [0.25, 0.5, 0.25], 1
    tallies[1, :, 3] = tallies[1].sum(1)
    return tallies


def intervals(result: scoring.Audit, truth: Truth) -> pd.DataFrame:
    """A row for each interval: its `kind`, its `cell`, its ends and the `true` value."""
    rows = []

    def true(name: str, row: dict, prefix: str = "") -> float:
        return getattr(truth, name)[row[f"{prefix}model"], row[f"{prefix}pair"]]

    def add(kind: str, row: dict, value: float, prefix: str = "") -> None:
        cell = row["pair"] + row.get("other_pair", "")
        rows.append((kind, cell, row[f"{prefix}low"], row[f"{prefix}high"], value))

    for row in result.dprime.to_dict("records"):
        add("d′", row, true("dprime", row), "dprime_")
    for row in result.gaps.to_dict("records"):
        gap = true("dprime", row) - true("dprime", row, "other_")
        add(f"d′ between {row['comparison']}", row, gap)
    for row in result.within.to_dict("records"):
        add("Within a person", row, true("within", row))
    for row in result.rates.to_dict("records"):
        for name in ("fmr", "fnmr"):
            add(name.upper(), row, true(name, row), f"{name}_")
    for row in result.ratios.to_dict("records"):
        ratio = true(row["metric"], row) / true(row["metric"], row, "other_")
        add(f"{row['metric'].upper()} between {row['comparison']}", row, ratio)
    for row in result.between_groups.to_dict("records"):
        if row["group"] < row["other_group"]:
            row["pair"] = "all"
            add("FMR of pairs across groups", row, true("fmr", row), "fmr_")
    for row in result.fairness.to_dict("records"):
        pairs = [row["pair"]] * 2 if row["pair"] else PAIRS[:3] * (1 if row["group"] else 2)
        metrics = scoring.fairness_metrics(
            truth.fmr[row["model"]][pairs], truth.fnmr[row["model"]][pairs]
        )
        for name in FAIRNESS if row["n_cells"] == len(pairs) else ():
            value = round(metrics[name], 12)
            add(f"Fairness across {row['across']}", row | {"pair": name}, value, f"{name}_")
    return pd.DataFrame(rows, columns=["kind", "cell", "low", "high", "true"])


def trial(seed: list[int], subjects: int, is_skewed: bool, truth: Truth) -> pd.DataFrame:
    """Two matchers on two groups, each of so many subjects."""
    models, subject, hair = simulate(np.random.default_rng(seed), 2 * subjects, is_skewed)
    models, group = {name: models[name] for name in MODELS}, subject % 2
    result = scoring.audit(models, subject, hair, group, threshold=THRESHOLD, between_groups=True)
    return intervals(result, truth)


def claims_falsely(seed: list[int], subjects: int, is_skewed: bool, wide: bool) -> bool:
    """Where hair does nothing, at the default FMR. `wide` adds an equal matcher and group."""
    rng = np.random.default_rng(seed)
    models, subject, hair = simulate(rng, subjects * (1 + wide), is_skewed, beard=0)
    models = {name: models[name] for name in ["one", "twin"][: 1 + wide]}
    result = scoring.audit(models, subject, hair, subject % (1 + wide))
    return any(t["distinguishable"].any() for t in (result.gaps, result.ratios, result.within))


def coverage(found: pd.DataFrame) -> pd.Series:
    """The percentage over all cells, the lowest and highest cell's, and the share given."""
    given = found.dropna(subset=["low", "high"])
    holds = 100 * given["true"].between(given["low"], given["high"])
    by_cell = holds.groupby([given["kind"], given["cell"]]).mean()
    said = {}
    for kind, total in found["kind"].value_counts(sort=False).items():
        own = holds[given["kind"] == kind]
        said[kind] = "none given"
        if len(own):
            ends = f"{by_cell[kind].min():.0f}–{by_cell[kind].max():.0f}"
            share = f", {len(own) / total:.0%} given" * (len(own) < 0.95 * total)
            said[kind] = f"{own.mean():.1f} ({ends}){share}"
    return pd.Series(said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[50, 400, 1500])
    parser.add_argument("--trials", type=int, nargs="+", default=[300, 200, 100], help="for each")
    arguments = parser.parse_args()

    for is_skewed, truth in population(np.random.default_rng(0), 100_000, 8).items():
        table = {}
        for subjects, trials in zip(arguments.subjects, arguments.trials, strict=True):
            seeds = [[subjects, is_skewed, number] for number in range(trials)]
            found = [trial(s, subjects, is_skewed, truth) for s in tqdm(seeds, disable=None)]
            table[subjects] = coverage(pd.concat(found, ignore_index=True))
            for wide, name in enumerate(["one matcher", "two matchers and groups"]):
                claims = [claims_falsely(s, subjects, is_skewed, bool(wide)) for s in seeds]
                table[subjects][f"False claims, {name}"] = f"{100 * np.mean(claims):.1f}"
        print(f"\nPercent, with {'LFW’s' if is_skewed else 'even'} numbers of images")
        print(pd.DataFrame(table).to_string(), flush=True)


if __name__ == "__main__":
    main()
