"""The pretrained detector and face mesh: from `$HAIRJAX_MODELS`, else downloaded once."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from hairjax.errors import HairjaxError
from hairjax.files import cache_folder

HOST = "https://raw.githubusercontent.com"


class HelperModel(NamedTuple):
    """A file at one commit of its maker's GitHub repository."""

    repository: str
    commit: str
    path: str
    sha256: str


DETECTOR = HelperModel(
    "ShiqiYu/libfacedetection.train",
    "0047ac24afb1a50a0c6105001c89d1b5b805dbf1",
    "onnx/yunet_n_dynamic.onnx",
    "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
)
MESH = HelperModel(
    "google-ai-edge/mediapipe",
    "33d683c67100ef3db37d9752fcf65d30bea440c4",
    "mediapipe/modules/face_landmark/face_landmark.tflite",
    "c603fa6149219a3e9487dc9abd7a0c24474c77263273d24868378cdf40aa26d1",
)


def fetch(model: HelperModel) -> Path:
    """The model's file, checked against its hash."""
    name, url = Path(model.path).name, f"{HOST}/{model.repository}/{model.commit}/{model.path}"
    folder = os.environ.get("HAIRJAX_MODELS")
    if folder and (path := Path(folder).expanduser() / name).exists():
        if hashlib.sha256(path.read_bytes()).hexdigest() != model.sha256:
            raise HairjaxError(f"{path} is damaged or is another version: replace it with {url}")
        return path

    import pooch

    try:
        return Path(pooch.retrieve(url, model.sha256, name, cache_folder() / "models"))
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "wrong hash"
        raise HairjaxError(
            f"could not download {name} ({cause}): save {url} in a folder, and set "
            "HAIRJAX_MODELS to that folder"
        ) from error
