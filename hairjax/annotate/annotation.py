"""The long step of `prepare`: a crop, landmarks, scores and a mask for every image."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from hairjax.annotate.faces import Face, FaceFinder
from hairjax.annotate.hair import HairModel
from hairjax.annotate.inputs import PrepareInputs
from hairjax.annotate.labels import SCORES
from hairjax.annotate.parts import Part, work_in_parts
from hairjax.annotate.sheets import encode_png
from hairjax.crops import CROP
from hairjax.data import Dataset
from hairjax.data.copies import group_copies
from hairjax.data.pairs import file_stems
from hairjax.data.side_files import KINDS, NO_MASK, pack_masks
from hairjax.data.skipped import COPY_REASON
from hairjax.errors import HairjaxError


def annotate(inputs: PrepareInputs, crop_paths: pd.Series | None, folder: Path) -> None:
    """Save parts in `folder`, and under it the crops at `crop_paths`."""
    paths = inputs.given.dataset.manifest["path"]
    find_face = FaceFinder(inputs.given, inputs.options.aligned)
    originals = _originals(inputs.given.dataset)

    def face_or_reason(position: int) -> Face | str:
        if (original := originals[position]) != position:
            return COPY_REASON + paths.iat[original]
        try:
            face = find_face(position)
        except HairjaxError as error:
            if error.kind == "missing_package":
                raise
            return str(error)
        if crop_paths is not None:
            path = folder / crop_paths.iat[position]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_png(face.crop))
        return face

    summarize = functools.partial(_summarize, inputs.hair_model)
    work_in_parts(folder, len(paths), face_or_reason, summarize, "Annotating")


def name_crops(manifest: pd.DataFrame) -> pd.Series:
    """`images/SUBJECT/STEM.png`, made safe for any file system, and distinct even without case."""

    def safe(names: pd.Series) -> pd.Series:
        return names.str.slice(0, 60).str.replace(
            r'^[.-]|[\x00-\x1f/\\:*?"<>|#~]|[. ]$', "_", regex=True
        )

    paths = manifest["path"].str.replace(r"\.(\w+)#", r"_\1_", regex=True)
    names = "images/" + safe(manifest["subject"]) + "/" + safe(file_stems(paths))
    is_taken = names.str.normalize("NFC").str.lower().duplicated()
    return names.mask(is_taken, names + "~" + manifest.index.astype("str")) + ".png"


def _originals(dataset: Dataset) -> Int[np.ndarray, " images"]:
    """The first of each image's subject to have its bytes. Listed pairs need all their images."""
    hashes, everyone = dataset.readable_hashes, np.arange(len(dataset))
    if dataset.pairs is not None:
        return everyone
    return np.where(
        hashes == b"", everyone, group_copies(hashes, dataset.manifest["subject"]).original
    )


def _summarize(model: HairModel, faces: Sequence[Face | str]) -> Part:
    part = {
        "reason": np.array([face if isinstance(face, str) else "" for face in faces]),
        "candidates": np.zeros(len(faces), np.int16),
        "scores": np.full((len(faces), len(SCORES)), np.nan, np.float32),
        "landmarks": np.full((len(faces), *KINDS["landmarks"][0]), np.nan, np.float32),
        "masks": np.full((len(faces), *KINDS["masks"][0]), NO_MASK, np.uint8),
        "mask_is_ours": np.zeros(len(faces), bool),
    }
    found = {row: face for row, face in enumerate(faces) if isinstance(face, Face)}
    # Where no face shows, the model's answer would be noise.
    shown = [row for row, face in found.items() if face.landmarks is not None]
    crops = np.array([found[row].crop for row in shown], np.uint8).reshape(-1, CROP, CROP, 3)
    predicted = model.predict(crops, every_mask=True)
    part["scores"][shown] = np.transpose([getattr(predicted, name) for name in SCORES])
    part["masks"][shown], part["mask_is_ours"][shown] = pack_masks(predicted.mask), True
    for row, face in found.items():
        part["candidates"][row] = face.candidates
        if face.landmarks is not None:
            part["landmarks"][row] = face.landmarks
        if face.mask is not None:
            part["masks"][row], part["mask_is_ours"][row] = pack_masks(face.mask[None])[0], False
    return part
