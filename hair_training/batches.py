"""Running over faces in batches, with a progress bar."""

from collections.abc import Callable

from tqdm import tqdm


def with_progress(title: str) -> Callable:
    """A `mapper` for `hairjax.crops.map_batches`."""
    return lambda function, starts: map(function, tqdm(starts, title, disable=None))
