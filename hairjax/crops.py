"""The aligned face that every network takes, and running a function over many of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import UInt8

from hairjax.errors import HairjaxError

CROP = 112

Crops = UInt8[np.ndarray, "n 112 112 3"]


def as_crops(images: Any) -> Crops:
    images = np.asarray(images)
    if images.dtype != np.uint8 or images.shape[1:] != (CROP, CROP, 3):
        raise HairjaxError(
            f"images are {images.dtype} of shape {images.shape}: give aligned RGB faces as "
            f"uint8 of shape (N, {CROP}, {CROP}, 3)"
        )
    return images


def map_batches(
    function: Callable, *arrays: np.ndarray, size: int, pad: bool = True, mapper: Callable = map
) -> Any:
    """Apply `function` to `size` rows of `arrays` at a time, and join its results on the host.

    The last batch is padded, since each new shape would compile again. `mapper` may be a pool's.
    """

    import jax  # Opening a dataset needs the crop's size, and should not wait for this.

    def one(start: int) -> Any:
        batch = [array[start : start + size] for array in arrays]
        count = len(batch[0])
        if count < size and (pad or not count):
            batch = [np.resize(array, (size, *array.shape[1:])) for array in batch]
        return jax.tree.map(lambda result: np.asarray(result)[:count], function(*batch))

    results = mapper(one, range(0, max(len(arrays[0]), 1), size))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
