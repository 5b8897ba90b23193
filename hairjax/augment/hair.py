"""Facial-hair augmentation: fill a region of the face with a donor's pixels or with noise."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment import regions, warp
from hairjax.config import Augment, Fill, Region

CPU_CHUNK = 8


class Faces(NamedTuple):
    """Aligned faces, with the annotations that the augmentation in use reads."""

    images: UInt8[Array, "n size size 3"]
    landmarks: Float[Array, "n 68 2"] | None = None
    masks: Bool[Array, "n size size"] | None = None


class Donors(NamedTuple):
    """Bearded faces whose hair is pasted onto others."""

    packed: UInt32[Array, "donors size size"]
    landmarks: Float[Array, "donors 68 2"]
    triangles: Int[Array, "triangles 3"]


def make_donors(
    images: UInt8[np.ndarray, "n size size 3"],
    landmarks: Float[np.ndarray, "n 68 2"],
    masks: Bool[np.ndarray, "n size size"],
) -> Donors:
    triangles = warp.triangulate(landmarks.mean(axis=0))
    return Donors(*map(jnp.asarray, (warp.pack(images, masks), landmarks, triangles)))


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
        donors: needed if `region` or `fill` is "donor".
        region: the pixels to replace.
        fill: what replaces them.
    """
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
    pixels, masks = warp.unpack(overlays)
    return jnp.where((masks & chosen[:, None, None])[..., None], pixels, faces.images)


def donor_images(keys: Array, donors: Donors) -> UInt8[np.ndarray, "n size size 3"]:
    """The donors that `paste_hair` draws with these keys."""
    indices = jax.vmap(_donor_index, (0, None))(keys, len(donors.packed))
    return np.asarray(warp.unpack(jnp.asarray(np.asarray(donors.packed)[indices]))[0])


@jax.jit
def _donor_index(key: Array, count: int) -> Int[Array, ""]:
    return jax.random.randint(jax.random.fold_in(key, 0), (), 0, count)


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
            index = _donor_index(key, len(donors.packed))
            source = donors.landmarks[index]
            x, y = warp.source_coordinates(source, face.landmarks, donors.triangles, size)
            words = warp.sample(donors.packed, index, x, y)
        if region == "donor":
            mask = words >> 24 > 127
        elif region == "mustache":
            mask = regions.mustache_mask(face.landmarks, size)
        elif region == "mustache_beard":
            mask = regions.mustache_beard_mask(face.landmarks, size)
    if fill == "noise":
        words = jax.random.bits(jax.random.fold_in(key, 1), (size, size), jnp.uint32)
    assert mask is not None
    return jnp.where(mask, words | warp.MASK_BITS, 0)
