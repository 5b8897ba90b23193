"""Finding beards and shams in a dataset, and pasting them on others' photos."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32
from scipy.optimize import linear_sum_assignment
from tqdm import tqdm

from hairjax.annotate.hair import load_hair_model
from hairjax.augment import blend, warp
from hairjax.augment.hair import CPU_CHUNK, hair_layers
from hairjax.crops import CROP, Crops, map_batches
from hairjax.data import Dataset
from hairjax.data.hair_rule import hair_labels
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher

MOST_DONORS = 64
FEWEST_DONORS = 4
FARTHEST_POSE = 7.0
"""In pixels. From a donor farther off, as for a face in profile, hair lands beside the face."""
PREPARE = "`hairjax prepare SOURCE --aligned` adds landmarks and hair labels"

_MOST_EXAMINED = 600
_CANDIDATES_PER_DONOR = 4
_SPARED = 1 / 6  # The share of the test set's clean-shaven men who may be taken as donors.
_NEAREST = 4
_BLOCK = 128

Rows = Int[np.ndarray, " photos"]


@dataclasses.dataclass(frozen=True)
class Donors:
    """One photo's hair from each of some men, the most visible first."""

    people: np.ndarray
    layers: UInt32[np.ndarray, "donors 112 112"]
    landmarks: Float[np.ndarray, "donors 68 2"]
    outlines: Bool[np.ndarray, "donors 112 112"]

    def __len__(self) -> int:
        return len(self.people)

    def take(self, which: np.ndarray | slice) -> "Donors":
        return Donors(*(getattr(self, field.name)[which] for field in dataclasses.fields(self)))

    @functools.cached_property
    def triangles(self) -> Int[np.ndarray, "triangles 3"]:
        return warp.triangulate(self.landmarks.mean(axis=0))


def find_beards(source: Dataset, needed: pd.Series) -> Donors:
    """The plainest beards. `needed` counts the photos that a test would lose with each man."""
    photos = _candidates(source, "FH", needed, _CANDIDATES_PER_DONOR * MOST_DONORS)
    area = source.hair_area[photos.index]
    if np.isnan(area).all():  # Labels from elsewhere come with no masks.
        photos = photos.sort_values("turn", kind="stable")[:_MOST_EXAMINED]
        found = load_hair_model().predict(source.images(photos.index))
        is_bearded = hair_labels(found.no_beard, found.no_mustache, found.shadow) == "FH"
        masks = dict(zip(photos.index, found.mask, strict=True))
        area = found.mask.mean(axis=(1, 2)) * is_bearded
    else:
        masks = {}
    photos = photos.assign(area=area).query("area > 0")
    photos = photos.sort_values("area", ascending=False, kind="stable").drop_duplicates("subject")
    photos = photos[: _CANDIDATES_PER_DONOR * MOST_DONORS]
    if len(photos) < FEWEST_DONORS:
        raise _too_few(source, len(photos), "bearded")
    rows = photos.index
    outlines = np.stack([masks[row] for row in rows]) if masks else source.masks(rows)
    donors = _lift(source, photos, outlines)
    count = max(len(donors) // _CANDIDATES_PER_DONOR, min(len(donors), 4 * FEWEST_DONORS))
    return donors.take(np.argsort(-blend.visibility(donors.layers), kind="stable")[:count])


def find_shams(beards: Donors, source: Dataset, needed: pd.Series) -> Donors:
    """For each beard in turn, whatever its outline holds on a clean-shaven man in that pose."""
    others = source.select(~source.manifest["subject"].isin(beards.people).to_numpy(bool))
    photos = _candidates(others, "CS", needed, 8 * len(beards)).drop_duplicates("subject")
    photos = photos[:_MOST_EXAMINED]
    if len(photos) < FEWEST_DONORS:
        raise _too_few(source, len(photos), "clean-shaven")
    beards, landmarks = beards.take(slice(len(photos))), others.landmarks(photos.index)
    _, nearest = linear_sum_assignment(blend.pose_distance(beards.landmarks[:, None], landmarks))
    outlines = map_batches(
        functools.partial(_move_outlines, beards.triangles),
        beards.outlines * warp.MASK_BITS,
        beards.landmarks,
        landmarks[nearest],
        size=CPU_CHUNK,
    )
    return _lift(others, photos.iloc[nearest], outlines)


def assign_donors(
    dataset: Dataset, rows: Rows, donors: Donors, allowed: Bool[np.ndarray, "photos donors"]
) -> Rows:
    """For each photo, one of the few allowed donors nearest in pose; -1 if none is near."""
    chosen, rng = [np.zeros(0, int)], np.random.RandomState(0)
    for block in _blocks(len(rows)):
        distance = blend.pose_distance(dataset.landmarks(rows[block])[:, None], donors.landmarks)
        distance = np.where(allowed[block], distance, np.inf)
        near = np.minimum((distance <= FARTHEST_POSE).sum(axis=1), _NEAREST)
        drawn = (rng.random_sample(len(block)) * near).astype(int)
        ranked = np.argsort(distance, axis=1, kind="stable")
        chosen.append(np.where(near > 0, ranked[np.arange(len(block)), drawn], -1))
    return np.concatenate(chosen)


def paste(dataset: Dataset, rows: Rows, donors: Donors, which: Rows) -> Crops:
    given = donors.layers[which], donors.landmarks[which]
    faces = dataset.images(rows), dataset.landmarks(rows)
    return map_batches(functools.partial(_paste, donors.triangles), *given, *faces, size=CPU_CHUNK)


def embed_pasted(
    matchers: Mapping[str, Matcher],
    flip: bool,
    dataset: Dataset,
    rows: Rows,
    donors: Donors,
    which: Rows,
    task: str = "Pasting beards",
) -> dict[str, Float[np.ndarray, "photos d"]]:
    """These never pass through the cache, which knows a photo by its unaltered bytes."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in matchers}
    with tqdm(desc=task, total=len(rows), unit=" images", delay=1) as progress:
        for block in _blocks(len(rows)):
            images = paste(dataset, rows[block], donors, which[block])
            for name, matcher in matchers.items():
                parts[name].append(matcher.embed(images, flip))
            progress.update(len(block))
    return {name: np.concatenate(each) for name, each in parts.items()}


def _candidates(source: Dataset, style: str, needed: pd.Series, enough: int) -> pd.DataFrame:
    """Men's photos of one style by position, from those men whom the test can best spare."""
    table = source.manifest.reset_index(drop=True).reindex(columns=["subject", "hair", "sex"])
    photos = table[(table["hair"] == style) & (table["sex"] != "F") & source.has_landmarks]
    photos = photos.assign(turn=photos.groupby("subject").cumcount())
    cost = needed.reindex(photos["subject"].unique(), fill_value=0).sort_values(kind="stable")
    free = int((cost == 0).sum())
    spared = min(max(enough - free, 0), max(int(_SPARED * len(needed)), FEWEST_DONORS))
    return photos[photos["subject"].isin(cost.index[: free + spared])]


def _lift(source: Dataset, photos: pd.DataFrame, outlines: np.ndarray) -> Donors:
    landmarks = source.landmarks(photos.index)
    layers = hair_layers(source.images(photos.index), landmarks, outlines)
    return Donors(photos["subject"].to_numpy(object), layers, landmarks, outlines)


def _too_few(source: Dataset, found: int, style: str) -> HairjaxError:
    return HairjaxError(
        f"pasting takes {FEWEST_DONORS} {style} men with landmarks as donors, and {source.source} "
        f"has {found} to spare: give --donors a dataset with more ({PREPARE})",
        "too_few_donors",
    )


def _blocks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0))
def _move_outlines(triangles: Array, outline: Array, source: Array, target: Array) -> Array:
    x, y = warp.source_coordinates(source, target, triangles, CROP)
    return warp.unpack(blend.warp_layer(outline[None], np.int32(0), x, y))[1]  # type: ignore[arg-type]


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0, 0))
def _paste(
    triangles: Array, layer: Array, source: Array, image: Array, target: Array
) -> UInt8[Array, "112 112 3"]:
    x, y = warp.source_coordinates(source, target, triangles, CROP)
    return blend.wear(image, blend.warp_layer(layer[None], np.int32(0), x, y))  # type: ignore[arg-type]
