"""The piecewise affine warp of Algorithm 1, which carries a donor's landmarks onto a target's.

Each look-up is in a small `lax.map`, which makes XLA work out the places beforehand. It would
otherwise fuse that arithmetic into the look-up, and a CPU would do it a pixel at a time.
"""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.spatial
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment.regions import row_crossings

OUTLINE = np.array([*range(0, 17, 2), 24, 19])
"""Every other point of the jaw, and the middle of each brow."""
MASK_BITS = np.uint32(255 << 24)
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
    numbers = _triangle_numbers(target_corners, size)

    def along(rows: Float[Array, "3 triangles"]) -> Float[Array, "size size"]:
        per_x, per_y, offset = (_look_up(row, numbers) for row in rows)
        return per_x * jnp.arange(size) + per_y * jnp.arange(size)[:, None] + offset

    source_x, source_y = jax.lax.map(along, maps.transpose(1, 2, 0))
    return source_x, source_y


def pack(
    images: UInt8[np.ndarray, "n size size 3"], masks: Bool[np.ndarray, "n size size"]
) -> UInt32[np.ndarray, "n size size"]:
    """Colour and mask in one word a pixel, so that one look-up fetches both."""
    channels = np.concatenate([images, masks[..., None] * np.uint8(255)], axis=-1)
    return np.ascontiguousarray(channels).view("<u4")[..., 0]


def unpack(
    packed: UInt32[Array, "*shape"],
) -> tuple[UInt8[Array, "*shape 3"], Bool[Array, "*shape"]]:
    channels = jax.lax.bitcast_convert_type(packed, jnp.uint8)
    return channels[..., :3], channels[..., 3] > 127


def sample(
    packed: UInt32[Array, "n size size"],
    index: Int[Array, ""],
    x: Float[Array, "size size"],
    y: Float[Array, "size size"],
) -> UInt32[Array, "size size"]:
    """Packed bilinear samples of one packed image. Beyond its edge, the mask is off."""
    size = packed.shape[-1]
    is_inside = (jnp.minimum(x, y) >= -0.5) & (jnp.maximum(x, y) <= size - 0.5)
    x, y = (jnp.clip(jnp.nan_to_num(v), 0, size - 1) for v in (x, y))
    left, top = (jnp.minimum(v.astype(jnp.int32), size - 2) for v in (x, y))
    across, down = x - left, y - top
    start = (index * size + top) * size + left
    offsets = np.array([0, 1, size, size + 1], np.int32)
    a, b, c, d = jax.lax.map(lambda offset: _look_up(packed.reshape(-1), start + offset), offsets)

    def channel(shift: int) -> UInt32[Array, "size size"]:
        p, q, r, s = (
            (w >> shift & 255).astype(jnp.int32).astype(jnp.float32) for w in (a, b, c, d)
        )
        upper, lower = p + across * (q - p), r + across * (s - r)
        return (upper + down * (lower - upper) + 0.5).astype(jnp.int32).astype(jnp.uint32) << shift

    return channel(0) | channel(8) | channel(16) | jnp.where(is_inside, channel(24), 0)


def _triangle_numbers(
    corners: Float[Array, "triangles 3 2"], size: int
) -> UInt8[Array, "size size"]:
    """The last triangle that covers each pixel, counted from 1; 0 where none does."""
    a, b, c = jnp.moveaxis(row_crossings(corners, size), 1, 0)
    # In bytes, a CPU tests 32 pixels at once.
    assert max(len(corners), size) < 256
    left, right = (
        jnp.clip(jnp.nan_to_num(jnp.ceil(x)), 0, size).astype(jnp.uint8)
        for x in (jnp.fmin(jnp.fmin(a, b), c), jnp.fmax(jnp.fmax(a, b), c))
    )

    def paint(columns: Array, triangle: tuple[Array, Array, Array]) -> tuple[Array, None]:
        number, start, width = triangle
        x = jnp.arange(size, dtype=jnp.uint8)[:, None]
        return jnp.where(x - start < width, number, columns), None  # Left of `start`, it wraps.

    def paint_all(unroll: bool) -> UInt8[Array, "size size"]:
        triangles = jnp.arange(1, len(corners) + 1, dtype=jnp.uint8), left, right - left
        return jax.lax.scan(paint, jnp.zeros((size, size), jnp.uint8), triangles, unroll=unroll)[0]

    # A GPU would launch a kernel for each turn of the loop.
    return jax.lax.platform_dependent(
        cpu=lambda: paint_all(unroll=False), default=lambda: paint_all(unroll=True)
    ).T


def _look_up(table: Array, places: Array) -> Array:
    return table.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
