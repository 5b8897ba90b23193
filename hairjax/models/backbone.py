"""The IR backbones of AdaFace, and insightface's variant of them."""

import dataclasses
import functools
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hairjax.crops import CROP
from hairjax.models.convolution import precision_for
from hairjax.models.layers import STARTING_VALUES, BatchNorm, Conv, Slopes, kaiming_fan_out
from hairjax.pixels import Pixels, scale_pixels

BLOCKS_BY_DEPTH: dict[int, tuple[int, ...]] = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 14, 3),
    101: (3, 13, 30, 3),
    200: (6, 26, 60, 6),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that decides the shapes of a backbone's variables."""

    blocks: tuple[int, ...] = BLOCKS_BY_DEPTH[50]
    widths: tuple[int, ...] = (64, 128, 256, 512)
    embedding_size: int = 512
    family: Literal["adaface", "insightface"] = "adaface"
    """insightface has a convolution in the first shortcut, and an affine last BatchNorm."""
    pixels: Pixels = "signed"
    """The range that the first convolution takes."""

    @property
    def name(self) -> str:
        depths = {blocks: depth for depth, blocks in BLOCKS_BY_DEPTH.items()}
        name = f"IR-{depths.get(self.blocks, 2 * sum(self.blocks) + 2)}"
        if self.widths == Architecture.widths:
            return name
        return f"{name} (widths {'/'.join(map(str, self.widths))})"

    @property
    def feature_shape(self) -> tuple[int, int, int]:
        """The last feature map, which dropout and the embedding layer see."""
        side = CROP // 2 ** len(self.blocks)
        return side, side, self.widths[-1]


class Block(nn.Module):
    """An improved residual block: BatchNorm comes first, and nothing follows the sum."""

    width: int
    stride: int
    project: bool
    norm: Any

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> Float[Array, "n h2 w2 width"]:
        y = self.norm(name="norm_in")(x)
        y = Conv(self.width, name="conv1")(y)
        y = self.norm(name="norm1")(y, Slopes(name="prelu")(self.width))
        y = self.norm(name="norm2")(Conv(self.width, stride=self.stride, name="conv2")(y))
        shortcut = x[:, :: self.stride, :: self.stride]
        if self.project:
            shortcut = Conv(self.width, size=1, name="shortcut_conv")(shortcut)
            shortcut = self.norm(name="shortcut_norm")(shortcut)
        return y + shortcut


class Backbone(nn.Module):
    """Aligned RGB faces to raw embeddings.

    Attributes:
        dtype: the precision of the trunk. Variables and the embedding stay in float32.
        axis_name: the pmap axis over which BatchNorm pools its statistics.
    """

    architecture: Architecture
    dtype: Any = jnp.float32
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self,
        images: UInt8[Array, "n 112 112 3"],
        train: bool = False,
        dropout_scale: Float[Array, "n h w c"] | None = None,
    ) -> Float[Array, "n d"]:
        """`dropout_scale` is drawn by the caller, who knows each image's place in the batch."""
        architecture = self.architecture
        is_insightface = architecture.family == "insightface"
        norm = functools.partial(BatchNorm, train=train, axis_name=self.axis_name)

        x = scale_pixels(images.astype(jnp.float32), architecture.pixels).astype(self.dtype)
        x = Conv(architecture.widths[0], name="stem_conv")(x)
        x = norm(name="stem_norm")(x, Slopes(name="stem_prelu")(x.shape[-1]))
        layout = [
            (width, index == 0)
            for width, count in zip(architecture.widths, architecture.blocks, strict=True)
            for index in range(count)
        ]
        for number, (width, opens_stage) in enumerate(layout):
            project = x.shape[-1] != width or (opens_stage and is_insightface)
            x = Block(width, 2 if opens_stage else 1, project, norm, name=f"block_{number}")(x)

        x = norm(name="output_norm")(x).astype(jnp.float32)
        if dropout_scale is not None:
            x = x * dropout_scale
        # Flattened as (row, column, channel). PyTorch's weights go by channel first.
        dense = nn.Dense(
            architecture.embedding_size,
            kernel_init=kaiming_fan_out,
            precision=precision_for(self.dtype),
            name="dense",
        )
        return norm(affine=is_insightface, name="embedding_norm")(dense(x.reshape(len(x), -1)))


def variable_shapes(backbone: nn.Module) -> dict[str, Any]:
    return jax.tree.map(np.shape, _abstract_variables(backbone))


def _abstract_variables(backbone: nn.Module) -> dict[str, Any]:
    return jax.eval_shape(functools.partial(random_variables, backbone), jax.random.key(0))


def random_variables(backbone: nn.Module, key: Array) -> dict[str, Any]:
    return dict(backbone.init(key, jnp.zeros((2, CROP, CROP, 3), jnp.uint8), False))


def initial_variables(architecture: Architecture, rng: np.random.RandomState) -> dict[str, Any]:
    """`random_variables`, but in NumPy: compiling its random draws takes many seconds."""

    def draw(path: tuple, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key != "kernel":
            return np.full(leaf.shape, STARTING_VALUES[path[-1].key], np.float32)
        fan_out = leaf.size / leaf.shape[-2]
        return rng.normal(0, np.sqrt(2 / fan_out), leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, _abstract_variables(Backbone(architecture)))
