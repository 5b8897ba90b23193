"""The piecewise affine warp of Algorithm 1, which carries a donor's landmarks onto a target's."""

import jax.numpy as jnp
import numpy as np
import scipy.spatial
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment.regions import row_crossings

OUTLINE = np.array([*range(0, 17, 2), 24, 19])
"""Every other point of the jaw, and the middle of each brow."""
REACH = 3.0
"""How far the mesh extends, in face sizes, so that it covers beards that hang below the jaw."""


def mesh_points(landmarks: Float[Array, "68 2"]) -> Float[Array, "points 2"]:
    """The landmarks, then a ring of anchors that moves with the face."""
    centre = landmarks[OUTLINE].mean(axis=0)
    return jnp.concatenate([landmarks, centre + REACH * (landmarks[OUTLINE] - centre)])


def triangulate(landmarks: Float[np.ndarray, "68 2"]) -> Int[np.ndarray, "triangles 3"]:
    """The mesh of a typical face, largest triangle first.

    A turned head folds the mesh. Later triangles are drawn over earlier ones, so in this order
    the mouth and nose stay on top of the cheeks, and the cheeks on top of the background.
    """
    points = np.asarray(mesh_points(jnp.asarray(landmarks)))
    triangles = scipy.spatial.Delaunay(points).simplices
    areas = np.abs(np.linalg.det(points[triangles[:, 1:]] - points[triangles[:, :1]]))
    return triangles[np.argsort(-areas, kind="stable")].astype(np.int32)


def source_coordinates(
    source: Float[Array, "68 2"],
    target: Float[Array, "68 2"],
    triangles: Int[Array, "triangles 3"],
    size: int,
) -> tuple[Float[Array, "size size"], Float[Array, "size size"]]:
    """For each pixel of the target, the x and y that it takes from the source; NaN off the mesh."""
    target_corners = mesh_points(target)[triangles]
    maps = _affine_maps(target_corners, mesh_points(source)[triangles])
    maps = jnp.concatenate([jnp.full((1, 2, 3), jnp.nan), maps])
    maps = maps.at[_triangle_numbers(target_corners, size)].get(mode="promise_in_bounds")
    x, y = jnp.arange(size), jnp.arange(size)[:, None]
    source_x, source_y = (
        maps[..., axis, 0] * x + maps[..., axis, 1] * y + maps[..., axis, 2] for axis in (0, 1)
    )
    return source_x, source_y


def pack(
    images: UInt8[np.ndarray, "n size size 3"], masks: Bool[np.ndarray, "n size size"]
) -> UInt32[np.ndarray, "n size size"]:
    """Colour and mask in one word a pixel, so that one look-up fetches both."""
    channels = np.concatenate([images, masks[..., None] * np.uint8(255)], axis=-1)
    return np.ascontiguousarray(channels).view("<u4")[..., 0]


def sample(
    packed: UInt32[Array, "n size size"],
    index: Int[Array, ""],
    x: Float[Array, "size size"],
    y: Float[Array, "size size"],
) -> tuple[UInt8[Array, "size size 3"], Bool[Array, "size size"]]:
    """Bilinear samples of one packed image. Beyond its edge, the mask is off."""
    size = packed.shape[-1]
    is_inside = (jnp.minimum(x, y) >= -0.5) & (jnp.maximum(x, y) <= size - 0.5)
    x, y = (jnp.clip(jnp.nan_to_num(v), 0, size - 1) for v in (x, y))
    left, top = (jnp.minimum(v.astype(jnp.int32), size - 2) for v in (x, y))
    across, down = x - left, y - top
    start = (index * size + top) * size + left
    words = [
        packed.reshape(-1).at[start + offset].get(mode="promise_in_bounds")
        for offset in (0, 1, size, size + 1)
    ]

    def channel(number: int) -> Float[Array, "size size"]:
        a, b, c, d = (((word >> 8 * number) & 255).astype(jnp.float32) for word in words)
        upper, lower = a + across * (b - a), c + across * (d - c)
        return upper + down * (lower - upper)

    pixels = jnp.stack([(channel(number) + 0.5).astype(jnp.uint8) for number in range(3)], -1)
    return pixels, is_inside & (channel(3) > 127.5)


def _triangle_numbers(corners: Float[Array, "triangles 3 2"], size: int) -> Int[Array, "size size"]:
    """The last triangle that covers each pixel, counted from 1; 0 where none does."""
    a, b, c = jnp.moveaxis(row_crossings(corners, size), 1, 0)
    first, past = (
        jnp.clip(jnp.nan_to_num(jnp.ceil(edge)), 0, size).astype(jnp.uint8)[..., None]
        for edge in (jnp.fmin(jnp.fmin(a, b), c), jnp.fmax(jnp.fmax(a, b), c))
    )
    # This is the one step that visits every pixel for every triangle, so it works on bytes.
    x = jnp.arange(size, dtype=jnp.uint8)
    numbers = jnp.arange(1, len(corners) + 1, dtype=jnp.uint8)[:, None, None]
    return jnp.where((first <= x) & (x < past), numbers, 0).max(axis=0).astype(jnp.int32)


def _affine_maps(
    origin: Float[Array, "triangles 3 2"], image: Float[Array, "triangles 3 2"]
) -> Float[Array, "triangles 2 3"]:
    """The matrix that takes (x, y, 1) in each `origin` triangle to its point in `image`."""
    (ux, uy), (vx, vy) = (jnp.split(origin[:, k] - origin[:, 0], 2, axis=-1) for k in (1, 2))
    u, v = image[:, 1] - image[:, 0], image[:, 2] - image[:, 0]
    area = ux * vy - uy * vx
    per_x, per_y = (u * vy - v * uy) / area, (v * ux - u * vx) / area
    offset = image[:, 0] - per_x * origin[:, 0, :1] - per_y * origin[:, 0, 1:]
    return jnp.stack([per_x, per_y, offset], axis=-1)
