"""Files that hold many images, by the suffix that a manifest's `path` gives them."""

from pathlib import Path

from hairjax.data.images import Container
from hairjax.errors import HairjaxError


def open_container(path: Path) -> Container:
    raise HairjaxError(f"{path} is not a container of images: mend the manifest's path")
