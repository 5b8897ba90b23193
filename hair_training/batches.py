"""Running over faces in batches of one size, so that each function compiles once."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from tqdm import tqdm


def map_batches(function: Callable, *arrays: np.ndarray, size: int, title: str) -> Any:
    """Apply `function` to the rows of `arrays`, and join its results in host memory."""
    count = len(arrays[0])
    batches = np.resize(np.arange(count), (-(-count // size), size))
    results = [
        jax.device_get(function(*(array[rows] for array in arrays)))
        for rows in tqdm(batches, title, disable=None)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
