"""A cast of invented people, written as an ordinary dataset folder."""

import functools
from collections.abc import Callable
from pathlib import Path

import cv2
import filelock
import numpy as np
import pandas as pd
from tqdm import tqdm

from hairjax.data.layout import DESCRIPTION, FORMAT_VERSION, MANIFESTS, write_description
from hairjax.data.side_files import pack_masks
from hairjax.data.synthetic.casts import Role, demo_cast, plain_cast
from hairjax.data.synthetic.drawing import draw_portrait
from hairjax.data.tables import write_table
from hairjax.errors import HairjaxError
from hairjax.files import atomic, cache_folder, read_record

BUILT_IN: dict[str, tuple[str, Callable[[], list[Role]]]] = {
    "synthetic": ("synthetic-1", functools.partial(plain_cast, 168, 14, 0)),
    "synthetic-demo": ("synthetic-demo-1", demo_cast),
}
"""By name, each set's folder in the cache and its cast. A changed drawing needs a new folder."""

_HAIR_LABELS = {"shaven": "CS", "beard": "FH"}


def default_synthetic(name: str = "synthetic") -> Path:
    """The folder of some built-in faces, drawn into the user's cache on first use."""
    folder, cast = cache_folder() / BUILT_IN[name][0], BUILT_IN[name][1]
    if not (folder / MANIFESTS[0]).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            if not (folder / MANIFESTS[0]).exists():
                _write(folder, cast(), seed=0)
    return folder


def write_synthetic(
    folder: Path | str, subjects: int = 168, images_per_subject: int = 14, seed: int = 0
) -> Path:
    """Draw a dataset with landmarks, hair masks and every manifest column. Returns its folder.

    People alternate between the groups A and B. Three in four are men, and one in three is in
    `split=test`; every 24 people hold these shares exactly. A man's images alternate between CS
    and FH, and every seventh has only a mustache or stubble, which is neither.
    """
    if min(subjects, images_per_subject) < 1:
        raise HairjaxError("subjects and images_per_subject must be at least 1")
    return _write(Path(folder), plain_cast(subjects, images_per_subject, seed), seed)


def _write(folder: Path, cast: list[Role], seed: int) -> Path:
    _claim(folder, sum(len(role.styles) for role in cast), seed)
    rows: list[tuple[str | int, ...]] = []
    landmarks, masks = [], []
    for role in tqdm(cast, desc="Drawing faces", delay=1, leave=False, disable=None):
        subject, group, split, person, styles, rng = role
        (folder / "images" / subject).mkdir(parents=True, exist_ok=True)
        for shot, style in enumerate(styles):
            portrait = draw_portrait(rng, person, style)
            path = f"images/{subject}/{subject}_{shot + 1:04d}.jpg"
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(portrait.image, cv2.COLOR_RGB2BGR))
            (folder / path).write_bytes(jpeg.tobytes())
            sex, hair = ("M", _HAIR_LABELS.get(style, "")) if person.is_male else ("F", "")
            rows.append((path, subject, sex, group, hair, split, len(rows)))
            landmarks.append(portrait.landmarks.astype(np.float32))
            masks.append(pack_masks(portrait.mask))
    for name, values in (("landmarks.npy", landmarks), ("masks.npy", masks)):
        with atomic(folder / name) as scratch:
            np.save(scratch, np.stack(values))
    columns = ["path", "subject", "sex", "group", "hair", "split", "row"]
    write_table(pd.DataFrame(rows, columns=columns), folder / MANIFESTS[0])  # Last: marks it done.
    return folder


def _claim(folder: Path, rows: int, seed: int) -> None:
    """Mark the folder as synthetic and unfinished. Anything else in it is never overwritten."""
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        description = folder / DESCRIPTION
        if not description.exists() or "drawn_with_seed" not in read_record(
            description, FORMAT_VERSION
        ):
            raise HairjaxError(f"{folder} holds other files: draw the faces into an empty folder")
    (folder / MANIFESTS[0]).unlink(missing_ok=True)
    write_description(folder, rows, synthetic=True, drawn_with_seed=seed)
