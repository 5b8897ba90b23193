"""From labelled faces to a model file."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hair_training.covers import make_covers
from hair_training.faces import LabelledFaces
from hair_training.fitting import fit, initial_variables
from hair_training.masks import fit_probe, with_masks
from hair_training.pastes import make_pastes
from hairjax.annotate.hair.model import save_hair_model
from hairjax.files import exclusive

# Training draws facial hair more often than it occurs, and the rule reads doubt about everything
# as FH. These additions to the logits were chosen on the validation faces.
_LOGIT_SHIFTS = np.array([1.5, 1.2, 0, -0.5, 0.8], np.float32)


def train(
    sets: Sequence[LabelledFaces],
    *,
    resnet: Path,
    dinov2: Path,
    out: Path,
    steps: int,
    batch_size: int,
) -> None:
    """Write `weights.safetensors` in `out`."""
    variables = initial_variables(resnet)
    faces = functools.reduce(LabelledFaces.joined, sets)
    count = len(faces.images)
    with exclusive(out):
        faces = with_masks(fit_probe(dinov2, faces), faces)
        faces = faces.joined(make_pastes(faces, count // 2, batch_size))
        faces = faces.joined(make_covers(faces, count // 4))
        variables = fit(variables, faces, steps, batch_size)
        head = variables["params"]["attributes"]
        head["bias"] = head["bias"] + _LOGIT_SHIFTS
        save_hair_model(out / "weights.safetensors", variables)
