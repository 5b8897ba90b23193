"""A correction of a matcher's embeddings, and the file that holds it."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import Float

from hairjax.errors import HairjaxError
from hairjax.files import atomic, damaged, refuse_newer

FORMAT_VERSION = 1
FILE = "correction.safetensors"

_VERSION_KEY = "hairjax_correction_format"
_DESCRIBED = ("matcher", "matcher_fingerprint", "flip", "recommended")


@dataclasses.dataclass(frozen=True, eq=False)
class Correction:
    """`embeddings / ‖embeddings‖ @ matrix + offset`, to be compared by cosine.

    Attributes:
        matcher: the name of what it was fitted for.
        matcher_fingerprint: that model's; empty if only its embeddings were given.
        flip: whether they had the test-time flip; None if that is unknown.
        recommended: whether it helped, and did no harm, on held-out people.
        people: the `Seen.names` of the subjects that it was fitted on, which are hashes.
    """

    matrix: Float[np.ndarray, "width corrected"] = dataclasses.field(repr=False)
    offset: Float[np.ndarray, " corrected"] = dataclasses.field(repr=False)
    matcher: str = ""
    matcher_fingerprint: str = ""
    flip: bool | None = None
    recommended: bool = True
    people: np.ndarray = dataclasses.field(
        default_factory=lambda: np.zeros(0, np.uint64), repr=False
    )

    def __post_init__(self) -> None:
        for name in ("matrix", "offset"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float32))

    @property
    def width(self) -> int:
        return len(self.matrix)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.matrix.tobytes() + self.offset.tobytes()).hexdigest()

    def __call__(self, embeddings: Any) -> Float[np.ndarray, "*n corrected"]:
        values = np.asarray(embeddings)
        if values.shape[-1:] != (self.width,):
            raise HairjaxError(
                f"the correction takes embeddings of width {self.width}, and these have shape "
                f"{values.shape}: use the matcher that it was fitted for",
                "wrong_width",
            )
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        # In float64, since the squares of large or tiny float32 numbers are out of its range.
        norms = np.sqrt(np.einsum("...d,...d", values, values, dtype=np.float64))[..., None]
        if not (np.isfinite(norms) & (norms > 0)).all():
            raise HairjaxError("an embedding is all zeros or not finite: leave it out")
        return (values / norms.astype(values.dtype)) @ self.matrix + self.offset

    def save(self, folder: str | Path) -> Path:
        tensors = {"matrix": self.matrix, "offset": self.offset, "people": self.people}
        about = json.dumps({name: getattr(self, name) for name in _DESCRIBED})
        stored = safetensors.numpy.save(
            tensors, {_VERSION_KEY: str(FORMAT_VERSION), "about": about}
        )
        with atomic(Path(folder, FILE)) as scratch:
            scratch.write_bytes(stored)
        return Path(folder, FILE)


def load_correction(folder: str | Path) -> Correction:
    """Open what `hairjax mitigate --out` wrote, by its folder or its file."""
    path = Path(folder, FILE) if Path(folder).is_dir() else Path(folder)
    if not path.is_file():
        raise HairjaxError(f"{folder} holds no correction: give what `mitigate --out` wrote")
    unusable = damaged(path, "restore it, or run `hairjax mitigate` again")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            refuse_newer(path, int(metadata[_VERSION_KEY]), FORMAT_VERSION)
            matrix, offset, people = map(file.get_tensor, ("matrix", "offset", "people"))
        about = json.loads(metadata["about"])
        correction = Correction(matrix, offset, people=people, **{n: about[n] for n in _DESCRIBED})
    except HairjaxError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise unusable from None
    if (
        matrix.ndim != 2
        or offset.shape != matrix.shape[1:]
        or not np.isfinite(matrix + offset).all()
    ):
        raise unusable
    return correction
