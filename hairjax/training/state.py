"""All that changes in training, and its form in a checkpoint."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import serialization, traverse_util
from jaxtyping import Array, Float, Int

from hairjax.errors import HairjaxError
from hairjax.runs.checkpoints import Checkpoints


class State(NamedTuple):
    """`params` has a `backbone` and the classifier's `kernel`."""

    step: Int[Array, ""]
    params: dict[str, Any]
    optimizer: optax.OptState
    batch_stats: dict[str, Any]
    norm_stats: Float[Array, " 2"]

    def stored(self) -> dict[str, Any]:
        return serialization.to_state_dict(self)


def restore(checkpoints: Checkpoints, like: State) -> State:
    """The latest state, which must have the shapes of `like`."""
    stored = checkpoints.restore()
    if "velocity" in stored:  # Format 1 kept SGD's momentum by itself.
        trace, count = stored.pop("velocity"), stored["step"]
        moved = optax.tree.set(like.optimizer, trace=trace, count=count)
        stored["optimizer"] = serialization.to_state_dict(moved)
    expected, found = (
        traverse_util.flatten_dict(jax.tree.map(np.shape, tree), sep="/")
        for tree in (like.stored(), stored)
    )
    for name in expected | found:
        if expected.get(name) != found.get(name):
            raise HairjaxError(
                f"the checkpoint has {name} of shape {found.get(name)} where this run needs "
                f"{expected.get(name)}, so it is of another network, optimiser or class count: "
                "choose another --workdir"
            )
    return serialization.from_state_dict(like, stored)
