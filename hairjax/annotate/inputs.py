"""All that `prepare` reads, gathered and checked before the work starts."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from hairjax.annotate.corrections import has_scores, with_review_columns
from hairjax.annotate.given import Given
from hairjax.annotate.hair import HairModel, load_hair_model
from hairjax.data import Dataset
from hairjax.data.fingerprints import earlier_spellings
from hairjax.data.reviews import PREPARED, REVIEWED, is_reviewed
from hairjax.data.user_labels import MASK_SUFFIXES, find_files, read_hair_predictions
from hairjax.errors import HairjaxError

LABELS = ("hair", "sex", "landmarks", "masks")
_BUILT_IN_KEY = "fa9acf6432dd706f"
"""Stands for the built-in model of every release, so that an upgrade leaves a folder finished."""


@dataclasses.dataclass(frozen=True)
class Options:
    """How to prepare a source.

    Attributes:
        aligned: the images are aligned 112×112 faces already, and stay where they are.
        relabel: which of the source's own labels to replace, out of `LABELS`.
        hair_predictions: the FH37K classifier's output, whose `hair_scale` must be declared.
        hair_threshold: the probability from which an attribute is on.
        masks: a folder of facial-hair masks, named as the images are.
        landmarks: a folder of `.pts` files. Those beside the images are found without it.
        hair_model: weights to use in place of the built-in ones.
        corrections: the file that `review.html` saved.
        assume_aligned: `aligned`, and with no check that they are.
    """

    aligned: bool = False
    relabel: Sequence[str] = ()
    hair_predictions: Path | None = None
    hair_scale: Literal["logits", "probabilities"] | None = None
    hair_threshold: float = 0.7
    masks: Path | None = None
    landmarks: Path | None = None
    hair_model: Path | None = None
    corrections: Path | None = None
    assume_aligned: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "aligned", self.aligned or self.assume_aligned)
        if not set(self.relabel) <= set(LABELS):
            raise HairjaxError(f"--relabel is {self.relabel!r}: list some of {', '.join(LABELS)}")
        if (self.hair_predictions is None) != (self.hair_scale is None):
            raise HairjaxError(
                "--hair-predictions and --hair-scale go together: the FH37K classifier's raw "
                "scores need --hair-scale logits, and its 0/1 output --hair-scale probabilities"
            )
        if not 0 < self.hair_threshold < 1:
            raise HairjaxError(f"--hair-threshold is {self.hair_threshold}: give a probability")


@dataclasses.dataclass(frozen=True)
class PrepareInputs:
    """What decides the prepared dataset.

    Attributes:
        earlier: if `prepare` made the source, its `hair` and review columns before any relabelling.
    """

    given: Given
    predictions: pd.DataFrame | None
    earlier: pd.DataFrame | None
    hair_model: HairModel
    options: Options

    @functools.cached_property
    def key(self) -> str:
        """A hash of all the rest, the images' bytes included. Folders store it."""
        return self._key_with(self.given.dataset.manifest)

    def has_key(self, stored: str | None) -> bool:
        spellings = earlier_spellings(self.given.dataset.manifest)
        return any(stored == self._key_with(manifest) for manifest in spellings)

    def _key_with(self, manifest: pd.DataFrame) -> str:
        dataset, options = self.given.dataset, self.options
        digest = hashlib.sha256(dataset.readable_hashes.tobytes())
        place = dataset.root if options.aligned else None  # The manifest will point there.
        model = self.hair_model.fingerprint if options.hair_model else _BUILT_IN_KEY
        digest.update(repr((place, options.hair_threshold, model)).encode())
        earlier = self.earlier if PREPARED in manifest else None
        reviewed = None if earlier is None else earlier[is_reviewed(earlier)]
        for table in (manifest, self.predictions, reviewed):
            if table is not None:
                digest.update(repr(list(table)).encode())
                digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
        for side_file in dataset.side_files.values():
            for block in side_file.blocks():
                digest.update(block.tobytes())
        for position, path in (*self.given.pts_files.items(), *self.given.mask_files.items()):
            digest.update(b"%d " % position + path.read_bytes())
        return digest.hexdigest()


def gather(dataset: Dataset, options: Options) -> PrepareInputs:
    if dataset.has_embeddings:
        raise HairjaxError(f"{dataset.source} lists features, not images: evaluate it as it is")
    earlier = None
    if has_scores(dataset.manifest) or PREPARED in dataset.manifest:
        earlier = with_review_columns(dataset)[["hair", PREPARED, REVIEWED]]
    dataset = dataclasses.replace(
        dataset,
        manifest=dataset.manifest.drop(
            columns=list({"hair", "sex"} & {*options.relabel}), errors="ignore"
        ),
        side_files={k: file for k, file in dataset.side_files.items() if k not in options.relabel},
    )
    manifest = dataset.manifest
    hair_model, predictions = hair_model_of(options), None
    if options.hair_predictions and options.hair_scale:
        predictions = read_hair_predictions(options.hair_predictions, manifest, options.hair_scale)
    pts_files = {} if "landmarks" in options.relabel else _pts_beside(dataset)
    pts_files |= _files_in(options.landmarks, manifest, (".pts",))
    given = Given(dataset, pts_files, _files_in(options.masks, manifest, MASK_SUFFIXES))
    return PrepareInputs(given, predictions, earlier, hair_model, options)


def hair_model_of(options: Options) -> HairModel:
    return load_hair_model(options.hair_model)


def _pts_beside(dataset: Dataset) -> dict[int, Path]:
    names = dataset.manifest["path"].str.replace(r"\.[^./#]*$", ".pts", regex=True)
    places = (
        (row, dataset.store.locate(name)) for row, name in names[names.str.endswith(".pts")].items()
    )
    return {row: Path(place) for row, place in places if os.access(place, os.F_OK)}


def _files_in(
    folder: Path | None, manifest: pd.DataFrame, suffixes: Sequence[str]
) -> dict[int, Path]:
    found = [] if folder is None else find_files(folder, manifest, suffixes)
    return {position: path for position, path in enumerate(found) if path}
