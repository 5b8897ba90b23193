"""From labelled faces to a model file."""

from pathlib import Path

import numpy as np
import pandas as pd

from hair_training.faces import read_faces
from hair_training.labels import TARGETS
from hair_training.masks import fit_probe, with_masks
from hair_training.pastes import make_pastes
from hair_training.student import train_student
from hair_training.teacher import teacher_labels, train_teacher
from hairjax.annotate.hair.model import save_hair_model
from hairjax.data import Dataset
from hairjax.data.tables import write_table
from hairjax.files import exclusive


def train(
    dataset: Dataset,
    labels: Path,
    backbone: Path,
    out: Path,
    *,
    masks: Path | None,
    teacher_steps: int,
    student_steps: int,
    batch_size: int,
) -> None:
    """Write `weights.safetensors`, and `teacher.csv` to choose the next faces to label by."""
    faces = read_faces(dataset, labels, masks)
    with exclusive(out):
        probe = fit_probe(backbone, faces, batch_size)
        faces = with_masks(probe, faces, batch_size)
        pastes = make_pastes(faces, len(dataset), batch_size)
        teacher = train_teacher(backbone, faces.joined(pastes), teacher_steps, batch_size)

        predicted = teacher_labels(teacher, faces.images, batch_size)
        table = pd.DataFrame(predicted.round(3), columns=TARGETS)
        write_table(dataset.manifest[["path"]].join(table), out / "teacher.csv")
        faces = faces._replace(targets=np.where(np.isnan(faces.targets), predicted, faces.targets))
        faces = with_masks(probe, faces, batch_size)

        student = train_student(teacher, faces.joined(pastes), student_steps, batch_size)
        save_hair_model(out / "weights.safetensors", student)
