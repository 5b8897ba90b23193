"""DINOv2 (Oquab et al., 2023) as a pure function of its Hugging Face checkpoint."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float

from hairjax.devices import trunk_dtype
from hairjax.errors import HairjaxError

PATCH = 14
_HEAD_WIDTH = 64
_MEAN, _DEVIATION = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)

Weights = dict[str, dict[str, Array]]


def read_dinov2(path: Path, grid: int) -> Weights:
    """Read `model.safetensors`, for images of `grid` × `grid` patches. Layers are stacked."""
    try:
        tensors = safetensors.numpy.load_file(path)
        table = tensors["embeddings.position_embeddings"][0]
    except (OSError, safetensors.SafetensorError, KeyError):
        raise HairjaxError(
            f"{path} is not a DINOv2 checkpoint: give model.safetensors of facebook/dinov2-small"
        ) from None
    depth = sum(name.endswith("norm1.bias") for name in tensors)
    prefix = "encoder.layer.0."
    names = [name.removeprefix(prefix) for name in tensors if name.startswith(prefix)]
    layers = {n: np.stack([tensors[f"encoder.layer.{i}.{n}"] for i in range(depth)]) for n in names}
    first, positions = np.split(table, [1])
    side, width = round(len(positions) ** 0.5), positions.shape[-1]
    # OpenCV's cubic kernel is PyTorch's; JAX's is not.
    planes = positions.T.reshape(width, side, side)
    positions = np.stack(
        [cv2.resize(p, (grid, grid), interpolation=cv2.INTER_CUBIC) for p in planes], -1
    )
    projection = "embeddings.patch_embeddings.projection"
    embedding = {
        "class": tensors["embeddings.cls_token"][0] + first,
        "kernel": tensors[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
        "positions": positions.reshape(-1, width) + tensors[f"{projection}.bias"],
    }
    return jax.device_put({"embedding": embedding, "layers": layers})


def _normalize(x: Float[Array, "... c"]) -> Float[Array, "... c"]:
    return jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-6)


def encode(
    weights: Weights,
    images: Float[Array, "n h w 3"],
    depths: Sequence[int | None] = (None,),
    first_row: int = 0,
) -> Float[Array, "n tokens c"]:
    """The class token, then the patches row by row, normalised, after each of `depths` layers.

    Images are RGB from 0 to 255, and are enlarged to the grid that the weights were read for.
    Patches above `first_row` are left out, which saves their time.
    """
    dtype = trunk_dtype("auto")
    embedding, count = weights["embedding"], len(images)
    grid = round(len(embedding["positions"]) ** 0.5)
    pixels = (images.astype(jnp.float32) - _MEAN) / _DEVIATION
    pixels = jax.image.resize(pixels, (count, grid * PATCH, grid * PATCH, 3), "cubic")
    patches = pixels.reshape(count, grid, PATCH, grid, PATCH * 3).swapaxes(2, 3)
    tokens = patches.reshape(count, grid * grid, -1) @ embedding["kernel"] + embedding["positions"]
    tokens = tokens[:, first_row * grid :]
    tokens = jnp.concatenate([jnp.tile(embedding["class"], (count, 1, 1)), tokens], axis=1)

    def block(x: Array, layer: dict[str, Array]) -> tuple[Array, None]:
        def dense(x: Array, name: str) -> Array:
            weight, bias = (layer[f"{name}.{part}"].astype(dtype) for part in ("weight", "bias"))
            return x.astype(dtype) @ weight.T + bias

        y = _normalize(x) * layer["norm1.weight"] + layer["norm1.bias"]
        query, key, value = (
            dense(y, f"attention.attention.{name}").reshape(*x.shape[:2], -1, _HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = jax.nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += dense(y, "attention.output.dense") * layer["layer_scale1.lambda1"]
        y = _normalize(x) * layer["norm2.weight"] + layer["norm2.bias"]
        y = dense(jax.nn.gelu(dense(y, "mlp.fc1")), "mlp.fc2")
        return x + y * layer["layer_scale2.lambda1"], None

    found = []
    for start, stop in itertools.pairwise([0, *depths]):
        layers = {name: stack[start:stop] for name, stack in weights["layers"].items()}
        tokens, _ = jax.lax.scan(block, tokens, layers)
        found.append(_normalize(tokens))
    return jnp.concatenate(found, axis=-1)
