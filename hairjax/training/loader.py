"""Batches for the step: read and decoded on the host, then augmented on the devices."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator

import grain
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from tqdm import tqdm

from hairjax import augment, devices
from hairjax.config import Config
from hairjax.cpus import cores
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.training.examples import Examples, HostBatch
from hairjax.training.step import Batch, View

THREADS = min(4, cores())
"""Decoding releases Python's lock, but the work around it does not, so more threads gain little."""


@dataclasses.dataclass(frozen=True)
class Order:
    """Which images make up each batch: a new shuffle every epoch, less its last partial batch."""

    images: int
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        return self.images // self.batch_size

    def positions(self, step: int) -> Int[np.ndarray, " batch"]:
        epoch, batch = divmod(step, self.steps_per_epoch)
        start = batch * self.batch_size
        return _shuffle(self.images, self.seed, epoch)[start : start + self.batch_size]

    def used_positions(self, steps: int) -> Int[np.ndarray, " n"]:
        """The images that a run of this length may read."""
        if steps >= self.steps_per_epoch:
            return np.arange(self.images)
        return np.sort(np.concatenate([self.positions(step) for step in range(steps)]))


@functools.lru_cache(maxsize=2)
def _shuffle(images: int, seed: int, epoch: int) -> Int[np.ndarray, " images"]:
    # Grain's own shuffle is a 4-round cipher, which spreads a batch unevenly over a large set.
    return np.random.RandomState([seed, epoch]).permutation(images).astype(np.int32)


def host_batches(
    examples: Examples, order: Order, steps: range, workers: int = 0
) -> Generator[HostBatch]:
    """This host's share of the batch of each step, read ahead in threads or in processes."""
    share = devices.local_share(order.batch_size)
    return _read_ahead(lambda step: examples.read(order.positions(step)[share]), steps, workers)


def device_batches(
    batches: Iterable[HostBatch],
    steps: range,
    config: Config,
    donors: augment.Donors | None,
    key: Array,
) -> Iterator[Batch]:
    """The loader's last stage: move each batch to the devices, and augment it there."""
    own = config.code.augment
    pipelines, chances = zip(*(augment.make_pipeline(v, own) for v in config.views), strict=True)
    shared = devices.replicate((key, chances, donors))
    for step, batch in zip(steps, batches, strict=True):
        yield compiled_augment(pipelines)((*shared, np.int32(step)), devices.split(batch))


@functools.cache
def compiled_augment(
    pipelines: tuple[augment.Pipeline, ...],
) -> Callable[[tuple, HostBatch], Batch]:
    def on_device(shared: tuple, batch: HostBatch) -> Batch:
        (key, chances, donors, step), views = shared, []
        for number, pipeline in enumerate(pipelines):
            stream = jax.random.fold_in(key, 2**31 - number) if number else key  # No step's.
            keys = devices.image_keys(stream, step, len(batch.labels))
            eligible, unannotated = batch.eligible[:, number], batch.unannotated[:, number]
            images, has_new_hair = augment.augment(
                pipeline, chances[number], keys, batch.faces, eligible, donors
            )
            views.append(View(images, jnp.stack([eligible, has_new_hair, unannotated], axis=-1)))
        return Batch(tuple(views), batch.labels)

    return devices.map_batch(on_device)


def check_images(dataset: Dataset, used: Int[np.ndarray, " n"]) -> None:
    """Decode the images that a run will use, before it starts.

    A bad file found later could not be mended without changing the dataset, and so losing the run.
    """
    size = 256
    counts = _read_ahead(
        lambda start: len(dataset.images(used[start : start + size])), range(0, len(used), size), 0
    )
    with tqdm(desc="Checking images", total=len(used), unit=" images", delay=2) as progress:
        for count in counts:
            progress.update(count)


def _read_ahead(read: Callable, numbers: range, workers: int) -> Generator:
    # Grain's default would buffer 500 whole batches in each worker.
    threads = 0 if workers else THREADS
    items = grain.MapDataset.source(numbers).map(read)
    stream = items.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    if workers:
        stream = stream.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
    with contextlib.closing(iter(stream)) as iterator:
        try:
            yield from iterator
        except RuntimeError as error:
            if "terminated unexpectedly" not in str(error):
                raise
            raise HairjaxError(
                "a loader process died, perhaps for want of memory: run the same command again "
                "with fewer --run.workers"
            ) from error
