"""Facial-hair augmentation: fill a region of the face with a donor's pixels or with noise."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment import regions, warp
from hairjax.config import Fill, Region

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


def needs_donors(region: Region, fill: Fill) -> bool:
    return "donor" in (region, fill)


def needs_landmarks(region: Region, fill: Fill) -> bool:
    return region != "own" or fill == "donor"


def needs_masks(region: Region) -> bool:
    return region == "own"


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
    paste = jax.vmap(functools.partial(_paste_one, donors=donors, region=region, fill=fill))

    def all_at_once() -> UInt8[Array, "n size size 3"]:
        return paste(keys, faces, chosen)

    def chosen_in_chunks() -> UInt8[Array, "n size size 3"]:
        order = jnp.argsort(~chosen)

        def paste_chunk(number: Array, images: Array) -> Array:
            # The last chunk may overlap the one before. It then writes the same pixels again.
            rows = jax.lax.dynamic_slice_in_dim(order, number * chunk, chunk)
            part = jax.tree.map(lambda x: x[rows], (keys, faces, chosen))
            return images.at[rows].set(paste(*part), unique_indices=True)

        chunk = min(CPU_CHUNK, len(chosen))
        return jax.lax.fori_loop(0, (chosen.sum() + chunk - 1) // chunk, paste_chunk, faces.images)

    # A CPU gains by skipping faces. A GPU would wait on the host at each turn of the loop.
    return jax.lax.platform_dependent(cpu=chosen_in_chunks, default=all_at_once)


def donor_images(keys: Array, donors: Donors) -> UInt8[np.ndarray, "n size size 3"]:
    """The donors that `paste_hair` draws with these keys."""
    indices = jax.vmap(_donor_index, (0, None))(keys, len(donors.packed))
    return np.asarray(donors.packed)[indices, ..., None].view(np.uint8)[..., :3]


@jax.jit
def _donor_index(key: Array, count: int) -> Int[Array, ""]:
    return jax.random.randint(jax.random.fold_in(key, 0), (), 0, count)


def _paste_one(
    key: Array, face: Faces, chosen: Array, donors: Donors | None, region: Region, fill: Fill
) -> UInt8[Array, "size size 3"]:
    size = len(face.images)
    mask = face.masks
    if needs_landmarks(region, fill):
        assert face.landmarks is not None
        if needs_donors(region, fill):
            assert donors is not None
            index = _donor_index(key, len(donors.packed))
            x, y = warp.source_coordinates(
                donors.landmarks[index], face.landmarks, donors.triangles, size
            )
            pixels, donor_mask = warp.sample(donors.packed, index, x, y)
        if region == "donor":
            mask = donor_mask
        elif region == "mustache":
            mask = regions.mustache_mask(face.landmarks, size)
        elif region == "mustache_beard":
            mask = regions.mustache_beard_mask(face.landmarks, size)
    if fill == "noise":
        words = jax.random.bits(jax.random.fold_in(key, 1), (size, size), jnp.uint32)
        pixels = jnp.stack([(words >> shift).astype(jnp.uint8) for shift in (0, 8, 16)], axis=-1)
    assert mask is not None
    return jnp.where((mask & chosen)[..., None], pixels, face.images)
