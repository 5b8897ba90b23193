"""Facial-hair augmentation: fill a region of the face with a donor's pixels or hair, or noise."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment import blend, regions, warp
from hairjax.config import Augment, Fill, Region
from hairjax.crops import map_batches

CPU_CHUNK = 8
POSE_CANDIDATES = 8
"""A blended paste takes the nearest in pose of this many random donors."""

_hair_layers = jax.jit(jax.vmap(blend.hair_layer))


class Faces(NamedTuple):
    """Aligned faces, with the annotations that the augmentation in use reads."""

    images: UInt8[Array, "n size size 3"]
    landmarks: Float[Array, "n 68 2"] | None = None
    masks: Bool[Array, "n size size"] | None = None


class Donors(NamedTuple):
    """Bearded faces whose hair is pasted onto others. `layers` are for the blended paste."""

    packed: UInt32[Array, "donors size size"]
    landmarks: Float[Array, "donors 68 2"]
    triangles: Int[Array, "triangles 3"]
    layers: UInt32[Array, "donors size size"] | None = None


def make_donors(
    images: UInt8[np.ndarray, "n size size 3"],
    landmarks: Float[np.ndarray, "n 68 2"],
    masks: Bool[np.ndarray, "n size size"],
    blended: bool = False,
) -> Donors:
    triangles = warp.triangulate(landmarks.mean(axis=0))
    layers = hair_layers(images, landmarks, masks) if blended else None
    parts = warp.pack(images, masks), landmarks, triangles, layers
    return Donors(*jax.tree.map(jnp.asarray, parts))


def hair_layers(
    images: UInt8[np.ndarray, "n size size 3"],
    landmarks: Float[np.ndarray, "n 68 2"],
    masks: Bool[np.ndarray, "n size size"],
) -> UInt32[np.ndarray, "n size size"]:
    return map_batches(_hair_layers, images, landmarks, masks, size=CPU_CHUNK)


def paste_hair(
    keys: Array,
    faces: Faces,
    chosen: Bool[Array, " n"],
    donors: Donors | None,
    region: Region,
    fill: Fill,
) -> UInt8[Array, "n size size 3"]:
    """Replace the region of each chosen face, and leave every other pixel as it is.

    Args:
        keys: one per face, for its donor and its noise.
        faces: the batch. Annotations of faces that are not chosen may be NaN.
        chosen: which faces to change.
        donors: needed if `region` is "donor", or `fill` is not "noise".
        region: the pixels to replace.
        fill: what replaces them.
    """
    # Outside `jit` these may be NumPy arrays, which the loop's traced indices cannot index.
    faces, chosen, donors = jax.tree.map(jnp.asarray, (faces, chosen, donors))
    draw = jax.vmap(functools.partial(_overlay, donors=donors, region=region, fill=fill))

    def all_at_once() -> UInt32[Array, "n size size"]:
        return draw(keys, faces)

    def chosen_in_chunks() -> UInt32[Array, "n size size"]:
        order, chunk = jnp.argsort(~chosen), min(CPU_CHUNK, len(chosen))

        def draw_chunk(number: Array, overlays: Array) -> Array:
            # The last chunk may overlap the one before. It then writes the same pixels again.
            rows = jax.lax.dynamic_slice_in_dim(order, number * chunk, chunk)
            part = jax.tree.map(lambda x: x[rows], (keys, faces))
            return overlays.at[rows].set(draw(*part), unique_indices=True)

        blank = jnp.zeros(faces.images.shape[:3], jnp.uint32)
        return jax.lax.fori_loop(0, (chosen.sum() + chunk - 1) // chunk, draw_chunk, blank)

    # A CPU gains by skipping faces. A GPU would wait on the host at each turn of the loop.
    overlays = jax.lax.platform_dependent(cpu=chosen_in_chunks, default=all_at_once)
    if fill == "blended":
        return jax.vmap(blend.wear)(faces.images, jnp.where(chosen[:, None, None], overlays, 0))
    pixels, masks = warp.unpack(overlays)
    return jnp.where((masks & chosen[:, None, None])[..., None], pixels, faces.images)


def donor_images(
    keys: Array, donors: Donors, posed: Float[Array, "n 68 2"] | None = None
) -> UInt8[np.ndarray, "n size size 3"]:
    """The donors that `paste_hair` draws with these keys. A blended paste needs `posed`."""
    indices = jax.vmap(_donor_index, (0, None, 0))(keys, donors.landmarks, posed)
    return np.asarray(warp.unpack(jnp.asarray(np.asarray(donors.packed)[indices]))[0])


@jax.jit
def _donor_index(
    key: Array, donors: Float[Array, "donors 68 2"], posed: Float[Array, "68 2"] | None
) -> Int[Array, ""]:
    shape = () if posed is None else (POSE_CANDIDATES,)
    drawn = jax.random.randint(jax.random.fold_in(key, 0), shape, 0, len(donors))
    return drawn if posed is None else drawn[blend.pose_distance(donors[drawn], posed).argmin()]


def _overlay(
    key: Array, face: Faces, donors: Donors | None, region: Region, fill: Fill
) -> UInt32[Array, "size size"]:
    """The fill and the region of one face, packed as `warp.pack` does."""
    size, mask = len(face.images), face.masks
    settings = Augment(1.0, region, fill)
    if settings.needs_landmarks:
        assert face.landmarks is not None
        if settings.needs_donors:
            assert donors is not None
            posed = face.landmarks if fill == "blended" else None
            index = _donor_index(key, donors.landmarks, posed)
            source = donors.landmarks[index]
            x, y = warp.source_coordinates(source, face.landmarks, donors.triangles, size)
            if fill == "blended":
                assert donors.layers is not None
                words = blend.warp_layer(donors.layers, index, x, y)
            else:
                words = warp.sample(donors.packed, index, x, y)
        if region == "donor":
            mask = words >> 24 > (0 if fill == "blended" else 127)
        elif region == "mustache":
            mask = regions.mustache_mask(face.landmarks, size)
        elif region == "mustache_beard":
            mask = regions.mustache_beard_mask(face.landmarks, size)
    if fill == "noise":
        words = jax.random.bits(jax.random.fold_in(key, 1), (size, size), jnp.uint32)
    assert mask is not None
    return jnp.where(mask, words if fill == "blended" else words | warp.MASK_BITS, 0)
