"""Precision and recall of a model's CS and FH labels, and its accuracy on sex."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats

from hair_training.batches import with_progress
from hair_training.labels import read_labels
from hairjax.annotate.hair import HairModel
from hairjax.crops import map_batches
from hairjax.data import Dataset
from hairjax.data.hair_rule import hair_labels


def share(hits: pd.Series) -> str:
    """The share of hits, with its counts and 95% Wilson interval."""
    if hits.empty:
        return "no cases"
    low, high = scipy.stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.mean():.3f} ({hits.sum()}/{len(hits)}; {low:.2f} to {high:.2f})"


def scores(truth: pd.Series, found: pd.Series) -> dict[str, str]:
    """Precision and recall of each class. A face that is neither counts against precision."""
    result = {}
    for name in ("CS", "FH"):
        result[f"{name} precision"] = share(truth[found == name] == name)
        result[f"{name} recall"] = share(found[truth == name] == name)
    return result


def measure(model: HairModel, dataset: Dataset, labels: Path) -> str:
    """A report on the labelled men, in all and by the labels' `skin` column, and on sex."""
    table = read_labels(labels, dataset.manifest)
    *attributes, male = map_batches(
        lambda rows: model.predict(dataset.images(rows))[:4],
        np.arange(len(dataset)),
        size=64,
        mapper=with_progress("Predicting"),
    )
    rule = table[["no_beard", "no_mustache", "shadow"]]
    table["truth"], table["found"] = hair_labels(*rule.to_numpy().T), hair_labels(*attributes)
    men = table[table["male"] != 0]
    known = men[rule.notna().all(axis=1)[men.index]]
    clear = known[known["shadow"] == 0]
    subsets = {"clear cases": clear, "with stubble": known}
    if "skin" in table:
        subsets |= {f"clear, {skin} skin": rows for skin, rows in clear.groupby("skin")}
    results = {name: scores(rows["truth"], rows["found"]) for name, rows in subsets.items()}
    lines = [pd.DataFrame(results).T.to_string(), ""]
    if "style" in table:
        lines += [pd.crosstab(men["style"], men["found"].replace("", "neither")).to_string(), ""]

    table["votes_male"] = male >= 0.5
    people = table.groupby(dataset.manifest["subject"])[["male", "votes_male"]].mean()
    for unit, rows in {"images": table, "people": people}.items():
        is_right = (rows["votes_male"] >= 0.5) == rows["male"]
        for sex, name in enumerate(["women", "men"]):
            lines.append(f"Sex right, {name}, {unit}: {share(is_right[rows['male'] == sex])}")
    lines.append(f"Women's images found CS: {share(table['found'][table['male'] == 0] == 'CS')}")
    return "\n".join(lines)
