"""Everything about devices and the pmap axis."""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hairjax import compilation_cache
from hairjax.errors import HairjaxError
from hairjax.files import cache_folder

AXIS = "batch"
Tree = TypeVar("Tree")

logger = logging.getLogger(__name__)


@functools.cache
def setup() -> None:
    """Keep compiled programs between processes, and point out an NVIDIA GPU that JAX cannot use."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        compilation_cache.tidy(folder := cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    chose_cpu = jax.config.values["jax_platforms"] or os.environ.get("CUDA_VISIBLE_DEVICES") in (
        "",
        "-1",
    )
    if Path("/dev/nvidiactl").exists() and is_cpu() and not chose_cpu:
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX runs on its CPU. Install hairjax with the "
            "extra cuda13 (driver 580 or later) or cuda12: pip install '.[cuda13]'"
        )


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def describe() -> str:
    return f"{jax.device_count()} × {jax.devices()[0].device_kind}"


def trunk_dtype(precision: str) -> Any:
    """Resolve `model.precision`. NVIDIA cards before compute capability 8 lack bfloat16."""
    if precision != "auto":
        return jnp.dtype(precision)
    capability = getattr(jax.local_devices()[0], "compute_capability", "")
    is_old_card = capability.partition(".")[0] in ("5", "6", "7")
    return jnp.dtype("float32" if is_cpu() or is_old_card else "bfloat16")


def local_share(batch_size: int) -> slice:
    """The positions of the global batch that this host's devices take."""
    if batch_size % jax.device_count():
        raise HairjaxError(
            f"optim.batch_size {batch_size} does not divide among {jax.device_count()} devices: "
            "change it, or use fewer devices"
        )
    size = batch_size // jax.process_count()
    return slice(jax.process_index() * size, (jax.process_index() + 1) * size)


def replicate(tree: Tree) -> Tree:
    """Put a copy on each local device. Unreplicated state makes the step compile twice."""
    return jax.device_put(tree, _sharding(jax.local_devices()))


def distribute(tree: Tree) -> Tree:
    """Put each index of the leading axis on its local device, as pmap takes it."""
    return jax.device_put(tree, _sharding(jax.local_devices(), AXIS))


def column_sharding() -> jax.NamedSharding:
    """A matrix whose columns are split among the devices of all hosts, in pmap's order."""
    hosts = range(jax.process_count())
    return _sharding([d for host in hosts for d in jax.local_devices(host)], None, AXIS)


def as_columns(shards: Float[Array, "devices size d"]) -> Float[Array, "d all"]:
    """A copy of every host's shards as one matrix. Nothing leaves its device."""
    pieces = [piece.data[0].T for piece in shards.addressable_shards]
    shape = shards.shape[2], shards.shape[1] * jax.device_count()
    return jax.make_array_from_single_device_arrays(shape, column_sharding(), pieces)


def as_shards(columns: Float[Array, "d all"]) -> Float[Array, "devices size d"]:
    pieces = [piece.data.T[None] for piece in columns.addressable_shards]
    shape, sharding = (len(pieces), *pieces[0].shape[1:]), _sharding(jax.local_devices(), AXIS)
    return jax.make_array_from_single_device_arrays(shape, sharding, pieces)


def _sharding(among: list, *axes: str | None) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(np.array(among), (AXIS,)), jax.P(*axes))


def split(tree: Tree) -> Tree:
    """Give a host's share of the batch its leading device axis."""
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), tree)


def map_batch(function: Callable, out_axes: Any = 0) -> Callable:
    """Compile `function(shared, batch) -> batch` over the devices."""
    return jax.pmap(function, AXIS, in_axes=(None, 0), out_axes=out_axes)


def map_step(function: Callable, state_axes: Any) -> Callable:
    """Compile `function(state, shared, batch) -> (state, metrics)`, donating the state.

    Nothing checks that outputs with no axis are the same on all devices: `function` pools them.
    """
    axes: Any = {"in_axes": (state_axes, None, 0), "out_axes": (state_axes, None)}
    return jax.pmap(function, AXIS, donate_argnums=0, **axes)


def image_keys(key: Array, step: Int[Array, ""], count: int) -> Array:
    """A key for each of a device's images, from its step and its place in the global batch."""
    positions = jax.lax.axis_index(AXIS) * count + jnp.arange(count)
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(key, step), positions)
