"""A matcher, whatever file it came from."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float32, UInt8
from tqdm import tqdm

from hairjax import devices
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.models.backbone import IMAGE_SIZE, Architecture, Backbone
from hairjax.models.layers import with_prepared_kernels

Images = UInt8[np.ndarray, "n 112 112 3"]
Embeddings = Float32[np.ndarray, "n d"]

CPU_BATCH = 8
"""Few enough images that a layer's activations stay in the processor's cache."""
CPU_LANES = min(8, os.cpu_count() or 1)
"""Batches worked on at once. One alone leaves cores idle, as most of its operations are small."""
ACCELERATOR_BATCH = 128


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A face matcher. Make one with `load_model`.

    Attributes:
        name: a short label for tables.
        description: one line on the architecture and its origin.
        fingerprint: a hash of all that decides the embeddings.
        forward: embeds images as they are, with no flip.
        trained_subjects: the people it was trained on, where that is known.
        notes: what a report on this model must say.
    """

    name: str
    description: str
    fingerprint: str
    forward: Callable[[Images], Embeddings] = dataclasses.field(repr=False)
    trained_subjects: frozenset[str] | None = dataclasses.field(default=None, repr=False)
    notes: tuple[str, ...] = ()

    def embed(self, images: Images, flip: bool = True) -> Embeddings:
        """Raw embeddings of aligned RGB faces. With `flip`, those of their mirrors are added."""
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.shape[1:] != (IMAGE_SIZE, IMAGE_SIZE, 3):
            raise HairjaxError(
                f"images are {images.dtype} of shape {images.shape}: give aligned RGB faces as "
                f"uint8 of shape (N, {IMAGE_SIZE}, {IMAGE_SIZE}, 3)"
            )
        embeddings = self.forward(images)
        return embeddings + self.forward(images[:, :, ::-1]) if flip else embeddings


def embed_dataset(model: Model, dataset: Dataset, flip: bool = True) -> Embeddings:
    """Embed every image, decoding the next block while the model works on this one."""
    size = 128 if devices.is_cpu() else 1024 * jax.local_device_count()
    blocks = np.split(np.arange(len(dataset)), range(size, len(dataset), size))
    embeddings = np.empty((0, 0), np.float32)
    progress = tqdm(
        desc=f"Embedding with {model.name}", total=len(dataset), unit=" images", delay=1
    )
    with progress, ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(dataset.images, blocks[0])
        for block, following in zip(blocks, [*blocks[1:], blocks[0][:0]], strict=True):
            images, ahead = ahead.result(), reader.submit(dataset.images, following)
            values = model.embed(images, flip)
            if block is blocks[0]:
                embeddings = np.empty((len(dataset), values.shape[1]), np.float32)
            embeddings[block] = values
            progress.update(len(block))
    return embeddings


def backbone_forward(
    architecture: Architecture, variables: dict[str, Any]
) -> Callable[[Images], Embeddings]:
    """Run a backbone in full float32, so that a GPU's embeddings are a CPU's."""
    targets = jax.local_devices()
    size = CPU_BATCH if devices.is_cpu() else ACCELERATOR_BATCH
    lanes = CPU_LANES if devices.is_cpu() else 2 * len(targets)

    @functools.cache
    def copies() -> list[dict[str, Any]]:
        if devices.is_cpu():
            return [with_prepared_kernels(jax.device_put(variables, targets[0]))]
        return [jax.device_put(variables, device) for device in targets]

    def embed_batch(placed: dict[str, Any], batch: Images) -> Embeddings:
        # A last batch is padded, since each new shape would compile again.
        padded = np.pad(batch, [(0, size - len(batch)), (0, 0), (0, 0), (0, 0)])
        return np.asarray(_apply(architecture, placed, padded))[: len(batch)]

    def forward(images: Images) -> Embeddings:
        batches = np.split(images, range(size, len(images), size))
        with ThreadPoolExecutor(lanes) as pool:
            return np.concatenate([*pool.map(embed_batch, itertools.cycle(copies()), batches)])

    return forward


@functools.partial(jax.jit, static_argnums=0)
def _apply(architecture: Architecture, variables: dict[str, Any], images: Images) -> Array:
    return Backbone(architecture).apply(variables, images)  # type: ignore[return-value]
