"""Precision and recall of a model's CS and FH labels, its accuracy on sex, and its masks' IoU."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import scipy.stats

from hair_training.batches import with_progress
from hair_training.labels import read_labels
from hairjax.annotate.hair import HairModel
from hairjax.crops import CROP, map_batches
from hairjax.data import Dataset
from hairjax.data.hair_rule import hair_labels
from hairjax.errors import HairjaxError

_LARGE_BEARD = 0.03  # Of the crop.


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


def _by_group(table: pd.DataFrame, figures: Callable[[pd.DataFrame], dict[str, str]]) -> str:
    """A row of figures for all faces, then one for each group."""
    groups = {"all": table, **dict(list(table[table["group"] != ""].groupby("group")))}
    return pd.DataFrame({name: figures(rows) for name, rows in groups.items()}).T.to_string()


def _sex_figures(rows: pd.DataFrame) -> dict[str, str]:
    is_right, male = (rows["votes_male"] >= 0.5) == rows["male"], rows["male"]
    parts = {"all": male.notna(), "women": male == 0, "men": male == 1}
    return {name: share(is_right[part]) for name, part in parts.items()}


def measure(model: HairModel, dataset: Dataset, labels: Path) -> str:
    """A report on the labelled men and on sex, by the labels' `skin` or the dataset's `group`."""
    table, manifest = read_labels(labels, dataset.manifest), dataset.manifest
    *attributes, male = map_batches(
        lambda rows: model.predict(dataset.images(rows))[:4],
        np.arange(len(dataset)),
        size=64,
        mapper=with_progress("Predicting"),
    )
    rule = table[["no_beard", "no_mustache", "shadow"]]
    table["truth"], table["found"] = hair_labels(*rule.to_numpy().T), hair_labels(*attributes)
    table["answer"] = (
        table["found"].replace("", "neither").mask(np.isnan(attributes[0]), "cannot tell")
    )
    table["group"] = table["skin"].fillna("") if "skin" in table else manifest.get("group", "")
    table["votes_male"] = male >= 0.5

    men = table[table["male"] != 0]
    known = men[rule.notna().all(axis=1)[men.index]]
    clear = known[known["shadow"] == 0]
    people = table.groupby(manifest["subject"]).agg(
        {"male": "mean", "votes_male": "mean", "group": "first"}
    )
    sections = {
        "Clear cases": _by_group(clear, lambda rows: scores(rows["truth"], rows["found"])),
        "With stubble": _by_group(known, lambda rows: scores(rows["truth"], rows["found"])),
        "Answers": pd.crosstab(men.get("style", men["truth"]), men["answer"]).to_string(),
        "Sex right, by majority over a person's images": _by_group(people, _sex_figures),
    }
    return "\n\n".join(f"{title}\n{text}" for title, text in sections.items())


def measure_masks(model: HairModel, dataset: Dataset) -> str:
    """A report on the faces whose own mask, taken as the truth, shows a large beard."""
    rows = np.flatnonzero(dataset.hair_area > 0)
    # Exact masks follow single strands, which the model does not try to.
    closed = [
        cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
        for mask in dataset.masks(rows)
    ]
    truth = np.reshape(closed, (-1, CROP, CROP)) > 0
    is_large = truth.mean(axis=(1, 2)) > _LARGE_BEARD
    if not is_large.any():
        raise HairjaxError(f"{dataset.source} has no mask of a large beard: give prepare --masks")
    truth, found = truth[is_large], model.predict(dataset.images(rows[is_large]))
    overlaps = (truth & found.mask).sum(axis=(1, 2)) / (truth | found.mask).sum(axis=(1, 2))
    labels = pd.Series(hair_labels(*found[:3]))
    return (
        f"Found CS: {share(labels == 'CS')}\nFound FH: {share(labels == 'FH')}\n"
        f"Cannot tell: {share(pd.Series(found.cannot_tell))}\nMean IoU: {overlaps.mean():.3f}"
    )
