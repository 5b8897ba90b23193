"""Joining the user's labels with the model's, and counting them."""

import numpy as np
import pandas as pd

from hairjax.data.hair_rule import hair_labels
from hairjax.data.majority import majority

HAIR_SCORES = ("no_beard", "no_mustache", "shadow")
SCORES = (*HAIR_SCORES, "male")
# Stored datasets are known by these words to have the model's labels.
HAIR_NOTE = "Hair is model-labelled by hairjax, and some labels are wrong."
SEX_NOTE = "Where the source gave no sex, it is apparent sex, model-labelled by hairjax."


def stated(manifest: pd.DataFrame, column: str) -> pd.Series:
    """A text column, empty throughout if the manifest lacks it."""
    return manifest[column] if column in manifest else pd.Series("", manifest.index, "str")


def sex_by_subject(manifest: pd.DataFrame, male: pd.Series) -> pd.Series:
    """Fill the gaps in `sex` from the subject's other rows, else by a majority of `male`."""
    sex, (person, _) = stated(manifest, "sex"), pd.factorize(manifest["subject"])
    # Where the images are split evenly, their mean probability decides.
    mean = male.groupby(person).transform("mean")
    for votes in (sex, _apparent_sex(male), _apparent_sex(mean)):
        sex = sex.mask(sex == "", majority(person, votes).to_numpy()[person])
    return sex


def _apparent_sex(male: pd.Series) -> np.ndarray:
    return np.select([male > 0.5, male < 0.5], ["M", "F"], "")


def by_rule(scores: pd.DataFrame, threshold: float) -> np.ndarray:
    no_beard, no_mustache, shadow = (scores[name] for name in HAIR_SCORES)
    return hair_labels(no_beard, no_mustache, shadow, threshold)


def hair_by_image(
    manifest: pd.DataFrame, ours: pd.DataFrame, theirs: pd.DataFrame | None, threshold: float
) -> tuple[pd.Series, np.ndarray]:
    """Each image's label, and whether it came from `ours`.

    The user's predictions come first, then the manifest's column, where empty means neither.
    Our model labels no woman, whom an audit would otherwise count as a clean-shaven man.
    """
    hair = stated(manifest, "hair")
    is_ours = np.full(len(hair), (hair == "").all()) & (manifest["sex"] != "F").to_numpy()
    hair = hair.mask(is_ours, by_rule(ours, threshold))
    if theirs is None:
        return hair, is_ours
    is_listed = theirs.notna().all(axis=1).to_numpy()
    return hair.mask(is_listed, by_rule(theirs, threshold)), is_ours & ~is_listed


def count_by_group(kept: pd.DataFrame, skipped: pd.DataFrame) -> pd.DataFrame:
    """Subjects and images per group. The hair counts leave out women, as an audit does."""
    rows = pd.concat([kept.assign(images=True), skipped.assign(images=False)], ignore_index=True)
    groups, is_kept = stated(rows, "group"), rows["images"]
    counted = is_kept & (rows["sex"] != "F")
    flags = {
        "subjects": is_kept & ~pd.concat([groups, rows["subject"]], axis=1).duplicated(),
        "images": is_kept,
        "male": is_kept & (rows["sex"] == "M"),
        "female": is_kept & (rows["sex"] == "F"),
        **{hair or "neither": counted & (rows["hair"] == hair) for hair in ("CS", "FH", "")},
        "skipped": ~is_kept,
    }
    names = groups.replace("", "all" if (groups == "").all() else "(none)").rename("group")
    return pd.DataFrame(flags).groupby(names).sum().reset_index()
