"""The paper's rule for calling a face clean-shaven (CS), facial hair (FH), or neither."""

import numpy as np
from jaxtyping import Bool, Shaped
from numpy.typing import ArrayLike

from hairjax.errors import HairjaxError

PAPER_THRESHOLD = 0.7


def hair_labels(
    no_beard: ArrayLike,
    no_mustache: ArrayLike,
    shadow: ArrayLike,
    threshold: float = PAPER_THRESHOLD,
) -> Shaped[np.ndarray, " n"]:
    """Turn three probabilities per image into "CS", "FH" or "".

    An attribute is on at `threshold` or above. CS has no-beard and no-mustache on; FH has those
    two and five o'clock shadow all off. An image with a NaN, which says
    "cannot tell", is neither.
    """
    # In float32 throughout: a float32 0.7, widened, falls just short of a float64 0.7.
    scores = np.asarray([no_beard, no_mustache, shadow], np.float32)
    if ((scores < 0) | (scores > 1)).any():
        raise HairjaxError("facial-hair scores lie outside 0 to 1: give probabilities, not logits")
    on, off = scores >= np.float32(threshold), scores < np.float32(threshold)
    is_known = ~np.isnan(scores).any(axis=0)
    return np.select([on[0] & on[1] & is_known, off.all(axis=0)], ["CS", "FH"], "")


def shows_hair(
    no_beard: ArrayLike, no_mustache: ArrayLike, threshold: float = PAPER_THRESHOLD
) -> Bool[np.ndarray, " n"]:
    """Whether the rule sees any beard or mustache. With a NaN it sees none."""
    return np.asarray([no_beard, no_mustache], np.float32).min(axis=0) < np.float32(threshold)
