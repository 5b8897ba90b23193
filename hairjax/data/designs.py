"""Hair-controlled training sets (the paper's Section 4), as functions from manifest to manifest.

Every draw sorts people or images by a seeded hash of their names. So a choice depends neither on
the order of the rows nor on any library's random streams, and drawing from a saved pool gives
what drawing from its source gives. Each result is sorted by subject and path, and keeps the index
of the manifest it came from.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, UInt64

from hairjax.columns import text_array
from hairjax.config import Design
from hairjax.data.dataset import Dataset
from hairjax.data.majority import majority
from hairjax.errors import HairjaxError


def apply_design(dataset: Dataset, design: Design, seed: int) -> Dataset:
    """The training set that `design` describes. `seed` draws it from the design's pool."""
    if design.kind == "none":
        return dataset
    check_design(design)
    pool = design_pool(dataset, design)
    draw = across_subjects if design.kind == "across" else within_subjects
    return pool.select(draw(pool.manifest, design.clean_shaven, seed).index.to_numpy())


def design_pool(dataset: Dataset, design: Design) -> Dataset:
    """The images that all levels and seeds of a design are drawn from."""
    sizes = design.men, design.women, design.images
    try:
        pool = choose_pool(dataset.manifest, *sizes, seed=design.pool_seed)
    except HairjaxError as error:
        raise HairjaxError(f"{dataset.source}: {error}") from None
    return dataset.select(pool.index.to_numpy())


def check_design(design: Design) -> None:
    """Refuse a level that no data could meet."""
    field = "men" if design.kind == "across" else "images"
    if design.kind != "none" and design.clean_shaven > getattr(design, field):
        raise HairjaxError(
            f"design.clean_shaven is {design.clean_shaven:,}: in the {design.kind} design it must "
            f"be at most design.{field}, which is {getattr(design, field):,}"
        )


def choose_pool(
    manifest: pd.DataFrame, men: int = 5000, women: int = 5000, images: int = 12, seed: int = 0
) -> pd.DataFrame:
    """`men` with `images` CS and `images` FH images each, and `women` with `images` each.

    A subject has the sex that most of their rows state, and only those rows are used.
    """
    for column in ("sex", "hair"):
        if column not in manifest:
            raise HairjaxError(
                f"a design needs the column {column!r}: add it, or run hairjax prepare"
            )
    subjects = text_array(manifest["subject"]).dictionary_encode()
    person, names = subjects.indices.to_numpy(), subjects.dictionary

    def count(rows: Bool[np.ndarray, " N"]) -> Int[np.ndarray, " people"]:
        return np.bincount(person[rows], minlength=len(names))

    def draw(supply: Int[np.ndarray, " people"], wanted: int, noun: str) -> np.ndarray:
        eligible = np.flatnonzero(supply >= images)
        if len(eligible) < wanted:
            raise HairjaxError(_shortage(supply, wanted, images, noun))
        order = np.argsort(_lots(names.take(eligible).to_pylist(), f"pool {seed}"), kind="stable")
        is_drawn = np.zeros(len(names), bool)
        is_drawn[eligible[order[:wanted]]] = True
        return is_drawn[person]

    male, female = _equals(manifest, "sex", "M"), _equals(manifest, "sex", "F")
    shaven, hairy = male & _equals(manifest, "hair", "CS"), male & _equals(manifest, "hair", "FH")
    sex = majority(person, manifest["sex"]).to_numpy()
    is_man = draw(np.minimum(count(shaven), count(hairy)) * (sex == "M"), men, "men")
    is_woman = draw(count(female) * (sex == "F"), women, "women")
    parts = shaven & is_man, hairy & is_man, female & is_woman
    return _joined(_first(manifest[rows], images, f"pool {seed}") for rows in parts)


def across_subjects(pool: pd.DataFrame, clean_shaven: int, seed: int) -> pd.DataFrame:
    """`clean_shaven` men keep their CS images, the others their FH images. All women stay."""
    is_man = _equals(pool, "sex", "M")
    men = np.array(sorted(pool["subject"][is_man].unique()), object)
    shaven = men[np.argsort(_lots(men, f"across {seed}"), kind="stable")[:clean_shaven]]
    wants_shaven = pool["subject"].isin(shaven).to_numpy(bool)
    return _joined([pool[~is_man | (wants_shaven == _equals(pool, "hair", "CS"))]])


def within_subjects(pool: pd.DataFrame, clean_shaven: int, seed: int) -> pd.DataFrame:
    """Each man keeps half of his images, `clean_shaven` of them CS. All women stay."""
    is_man, is_shaven = _equals(pool, "sex", "M"), _equals(pool, "hair", "CS")
    shaven, hairy = pool[is_man & is_shaven], pool[is_man & ~is_shaven]
    images = len(shaven) // shaven["subject"].nunique()
    stream = f"within {seed}"
    kept = _first(shaven, clean_shaven, stream), _first(hairy, images - clean_shaven, stream)
    return _joined([*kept, pool[~is_man]])


def _equals(manifest: pd.DataFrame, column: str, value: str) -> Bool[np.ndarray, " N"]:
    return (manifest[column] == value).to_numpy(bool)


def _lots(names: Iterable[str], stream: str) -> UInt64[np.ndarray, " n"]:
    """A random number for each name, which depends on the name and the stream alone."""
    digests = (hashlib.sha256(f"{stream}\0{name}".encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


def _first(rows: pd.DataFrame, count: int, stream: str) -> pd.DataFrame:
    """`count` random images of each subject."""
    # The file's name, not its path, so that a draw survives moving the images.
    pairs = zip(rows["subject"].tolist(), rows["path"].tolist(), strict=True)
    lots = _lots((f"{subject}/{path.rpartition('/')[2]}" for subject, path in pairs), stream)
    order = rows[["path"]].reset_index(drop=True).assign(lot=lots).sort_values(["lot", "path"])
    return rows.take(order.index).groupby("subject", sort=False).head(count)


def _joined(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).sort_values(["subject", "path"])


def _shortage(supply: Int[np.ndarray, " people"], wanted: int, images: int, noun: str) -> str:
    """Say how many people qualify, and which sizes would work."""
    kind = f"{images} CS and {images} FH images" if noun == "men" else f"{images} images"
    ranked = np.sort(supply[supply > 0])[::-1]
    levels = sorted({int(level) for level in np.minimum(ranked[:wanted], images)}, reverse=True)
    shown = levels if len(levels) <= 4 else [*levels[:3], levels[-1]]
    sizes = "; ".join(f"{min(wanted, np.sum(ranked >= n)):,} with {n}" for n in shown)
    advice = f"these values of design.{noun} with design.images would work: {sizes}"
    if not levels:
        advice = "check the columns sex and hair" if noun == "men" else "set design.women to 0"
    found = np.sum(supply >= images)
    return f"{found:,} {noun} have {kind}, and the design needs {wanted:,}: {advice}"
