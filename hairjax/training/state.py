"""All that changes in training, and its form in a checkpoint."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import serialization
from jaxtyping import Array, Float, Int

from hairjax import devices
from hairjax.errors import HairjaxError
from hairjax.runs.checkpoints import Checkpoints, path_name
from hairjax.training.classifier import Split

Shards = dict[str, Any]


class State(NamedTuple):
    """`params` has a `backbone` and the classifier's `kernel`.

    A split classifier's kernel, and what the optimiser keeps for each of its weights, are None in
    their places. They are in `shards`, by their paths, with a leading device axis.
    """

    step: Int[Array, ""]
    params: dict[str, Any]
    optimizer: optax.OptState
    batch_stats: dict[str, Any]
    norm_stats: Float[Array, " 2"]
    shards: Shards | None = None

    def joined(self, convert: Callable = lambda shard: shard) -> "State":
        """With each shard, converted, in its place."""
        shards = {path: convert(shard) for path, shard in (self.shards or {}).items()}
        return jax.tree.map_with_path(
            lambda path, leaf: shards.get(path_name(path), leaf),
            self._replace(shards=None),
            is_leaf=lambda leaf: leaf is None,
        )

    def parted(self, convert: Callable = lambda leaf: leaf) -> "State":
        """The reverse of `joined`."""
        shape, shards = self.params["kernel"].shape, {}

        def moved(path: Any, leaf: Any) -> Any:
            name = path_name(path)
            if not _is_per_class(name, np.shape(leaf), shape):
                return leaf
            shards[name] = convert(leaf)
            return None

        return jax.tree.map_with_path(moved, self)._replace(shards=shards)

    def placed(self) -> "State":
        """On the devices, where the shards are already."""
        return devices.replicate(self._replace(shards=None))._replace(shards=self.shards)

    def stored(self, split: Split | None = None) -> dict[str, Any]:
        """The same layout for any number of devices, but for `padding` columns of zeros."""
        fields = _as_dict(self.joined(devices.as_columns))
        if split and (padding := split.size * split.parts - split.classes):
            fields["padding"] = np.array(padding)
        return fields


AXES = State._make([None] * 5 + [0])
"""Which parts of the state have a device axis."""


def restore(checkpoints: Checkpoints, like: State, split: Split | None = None) -> State:
    """The latest state, which must have the shapes of `like`. The shards of `like` are freed."""
    if split:
        jax.tree.map(lambda shard: shard.delete(), like.shards)
        like = like.joined(lambda s: jax.ShapeDtypeStruct((s.shape[2], split.classes), s.dtype))
    shapes, classes = checkpoints.shapes(), like.params["kernel"].shape[1]
    width, columns = kernel = shapes["params/kernel"]
    if "padding" in shapes:
        columns -= int(checkpoints.restore(["padding"])["padding"])
    per_class = {name for name, shape in shapes.items() if _is_per_class(name, shape, kernel)}
    found = shapes | dict.fromkeys(per_class, (width, columns))
    expected = {path_name(p): np.shape(x) for p, x in jax.tree.leaves_with_path(_as_dict(like))}
    is_format_1 = "velocity/kernel" in shapes  # It kept SGD's momentum by itself.
    for name in expected | found:
        if expected.get(name) != found.get(name) and not name.startswith(
            ("padding", "velocity", "optimizer") if is_format_1 else "padding"
        ):
            raise HairjaxError(
                f"the checkpoint has {name} of shape {found.get(name)} where this run needs "
                f"{expected.get(name)}, so it is of another network, optimiser or class count: "
                "choose another --workdir"
            )

    if split:
        shape, sharding = (width, split.size * split.parts), devices.column_sharding()
        placed = jax.ShapeDtypeStruct(shape, np.float32, sharding=sharding)
        stored = checkpoints.restore(placed=dict.fromkeys(per_class, placed))
    else:
        stored = jax.tree.map_with_path(
            lambda path, leaf: leaf[:, :classes] if path_name(path) in per_class else leaf,
            checkpoints.restore(),
        )
    stored.pop("padding", None)
    if is_format_1:
        moved = optax.tree.set(like.optimizer, trace=stored.pop("velocity"), count=stored["step"])
        stored["optimizer"] = serialization.to_state_dict(moved)
    state = serialization.from_state_dict(like, stored | {"shards": None})
    return state.parted(devices.as_shards) if split else state


def _is_per_class(name: str, shape: tuple[int, ...], kernel_shape: tuple[int, ...]) -> bool:
    return shape == kernel_shape and not {"backbone", "batch_stats"} & set(name.split("/"))


def _as_dict(state: State) -> dict[str, Any]:
    fields = serialization.to_state_dict(state)
    del fields["shards"]
    return fields
