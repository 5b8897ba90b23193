"""From labelled faces to a model file."""

from pathlib import Path

from hair_training.faces import read_faces
from hair_training.fitting import fit, initial_variables
from hair_training.masks import fit_probe, with_masks
from hair_training.pastes import make_pastes
from hairjax.annotate.hair.model import save_hair_model
from hairjax.data import Dataset
from hairjax.files import exclusive


def train(
    dataset: Dataset,
    labels: Path,
    *,
    resnet: Path,
    dinov2: Path,
    masks: Path | None,
    out: Path,
    steps: int,
    batch_size: int,
) -> None:
    """Write `weights.safetensors` in `out`."""
    variables = initial_variables(resnet)
    faces = read_faces(dataset, labels, masks)
    with exclusive(out):
        faces = with_masks(fit_probe(dinov2, faces, batch_size), faces, batch_size)
        faces = faces.joined(make_pastes(faces, len(dataset), batch_size))
        save_hair_model(out / "weights.safetensors", fit(variables, faces, steps, batch_size))
