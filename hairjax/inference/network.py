"""Running a Flax backbone on every local device."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array

from hairjax import devices
from hairjax.cpus import cores
from hairjax.crops import Crops, map_batches
from hairjax.inference.matcher import Forward
from hairjax.models import convolution
from hairjax.models.layers import Conv

CPU_BATCH = 8
"""Few enough images that a layer's activations stay in the processor's cache."""
CPU_LANES = min(8, cores())
"""Batches worked on at once. One alone leaves cores idle, as most of its operations are small."""
ACCELERATOR_BATCH = 128


def backbone_forward(backbone: nn.Module, variables: dict[str, Any]) -> Forward:
    """Run a backbone in full float32, so that a GPU's embeddings are a CPU's."""
    is_cpu, targets = devices.is_cpu(), jax.local_devices()

    @functools.cache
    def copies() -> list[tuple]:
        if is_cpu:  # Wide kernels then take five times the memory.
            placed = jax.device_put(variables, targets[0])
            return [(placed, jax.tree.map(convolution.prepare, placed["params"]))]
        return [(jax.device_put(variables, device), None) for device in targets]

    def forward(images: Crops) -> Any:
        turns = itertools.cycle(copies())
        with ThreadPoolExecutor(CPU_LANES if is_cpu else 2 * len(targets)) as pool:
            size = CPU_BATCH if is_cpu else ACCELERATOR_BATCH
            return map_batches(
                lambda x: _apply(backbone, *next(turns), x), images, size=size, mapper=pool.map
            )

    return forward


@functools.partial(jax.jit, static_argnums=0)
def _apply(backbone: nn.Module, variables: Any, prepared: Any, images: Array) -> Any:
    def use_prepared(call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if prepared and isinstance(layer, Conv) and layer.stride == 1:
            kernel = functools.reduce(dict.get, layer.path, prepared)["kernel"]
            if kernel is not None and context.method_name == "__call__":
                return convolution.convolve_prepared(*args, kernel)
        return call(*args, **kwargs)

    with nn.intercept_methods(use_prepared), jax.default_matmul_precision("highest"):
        return backbone.apply(variables, images, False)
