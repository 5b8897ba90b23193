"""A matcher, whatever it came from."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from hairjax import devices
from hairjax.crops import Crops, as_crops, map_batches
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.notes import Note
from hairjax.runs.seen import Seen

Embeddings = Float[np.ndarray, "n d"]
Forward = Callable[[Crops], Embeddings]

_FUNCTION_BATCH = 128


@dataclasses.dataclass(frozen=True, eq=False)
class Matcher:
    """A face matcher. Make one with `load_model`.

    Attributes:
        name: a short label for tables.
        description: one line on the architecture and its origin.
        fingerprint: a hash of all that decides the embeddings. A function has none.
        forward: embeds images as they are, with no flip.
        trained_on: the people it was trained on, where that is known.
        notes: what a report on it must say, with its name as the field `model`.
        sha256: that of its file, if it is one file.
        network: what `export` writes, if it can.
        stride: `forward` wastes no work on a multiple of this many images.
    """

    name: str
    description: str
    fingerprint: str | None
    forward: Forward = dataclasses.field(repr=False)
    trained_on: Seen | None = dataclasses.field(default=None, repr=False)
    notes: tuple[Note, ...] = ()
    sha256: str | None = None
    network: Any = dataclasses.field(default=None, repr=False)
    stride: int = 1

    def embed(self, images: Crops, flip: bool = True) -> Embeddings:
        """Raw embeddings of aligned RGB faces. With `flip`, those of their mirrors are added."""
        embeddings = self.forward(images := as_crops(images))
        return embeddings + self.forward(images[:, :, ::-1]) if flip else embeddings


def as_matcher(given: Any) -> Matcher:
    """A user's function from images to embeddings, or their object with such an `embed`."""
    if isinstance(given, Matcher):
        return given
    # A network's layer may be called `embed` too, and that is no method.
    has_method = inspect.isroutine(getattr(given, "embed", None)) or not callable(given)
    function = getattr(given, "embed", None) if has_method else given
    name = getattr(given, "__name__", type(given).__name__).strip("<>")
    if not callable(function):
        raise HairjaxError(f"a {name} is no matcher: give a path, or a function of the images")

    def embed_batch(images: Crops) -> Embeddings:
        # A copy, since PyTorch refuses a mirrored view, and a function may write to its input.
        values = np.array(function(images.copy()))
        if values.ndim != 2 or len(values) != len(images) or values.dtype.kind in "OSU":
            raise HairjaxError(
                f"{name} returned {values.dtype} of shape {values.shape} for {len(images)} images: "
                "return a row of numbers for each image"
            )
        return values if values.dtype == np.float64 else values.astype(np.float32)

    def forward(images: Crops) -> Embeddings:
        return map_batches(embed_batch, images, size=_FUNCTION_BATCH, pad=False)

    return Matcher(name, "a Python function", None, forward)


def embed_dataset(
    model: Any,
    dataset: Dataset,
    flip: bool = True,
    on_block: Callable[[np.ndarray, Embeddings], None] | None = None,
) -> Embeddings:
    """Embed every image, decoding the next block while the model works on this one.

    `on_block` is given the positions and the embeddings of each block as it is done.
    """
    model, size = as_matcher(model), 128 if devices.is_cpu() else 1024 * jax.local_device_count()
    size = math.ceil(size / model.stride) * model.stride
    blocks = np.split(np.arange(len(dataset)), range(size, len(dataset), size))
    progress = tqdm(
        desc=f"Embedding with {model.name}", total=len(dataset), unit=" images", delay=1
    )
    with progress, ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(dataset.images, blocks[0])
        for block, following in zip(blocks, [*blocks[1:], blocks[0][:0]], strict=True):
            images, ahead = ahead.result(), reader.submit(dataset.images, following)
            values = model.embed(images, flip)
            if block is blocks[0]:
                embeddings = np.empty((len(dataset), values.shape[1]), values.dtype)
            embeddings[block] = values
            if on_block:
                on_block(block, values)
            progress.update(len(block))
    return embeddings
