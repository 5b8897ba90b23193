"""Pasted examples: one person's beard or mustache on another's clean-shaven face.

They part facial hair from identity and skin tone, and supply the rare beard without a mustache.
Some are dyed, since grey and fair beards are rare too. Some paste a clean chin in a beard's
outline, so that the seam itself tells nothing.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from hair_training.batches import with_progress
from hair_training.faces import LabelledFaces
from hair_training.filters import blur, resample
from hair_training.labels import CHEEKS, MALE, NO_BEARD, NO_MUSTACHE, SHADOW
from hair_training.seeds import around_mustache
from hairjax.augment.warp import source_coordinates, triangulate
from hairjax.crops import CROP, map_batches

_LEAST_MUSTACHE, _LEAST_BEARD = 80, 220  # In pixels, for a pasted part to count as one.
_DYES = np.array([[215, 212, 205], [150, 146, 142], [200, 165, 115], [170, 100, 55], [125, 92, 62]])
_DYED_SHARE = 0.3


def _dyed(
    pixels: Float[Array, "112 112 3"], dye: Float[Array, " 3"], key: Array
) -> Float[Array, "112 112 3"]:
    """One colour, with the pixels' own fine texture and some upright strands."""
    grey = pixels.mean(axis=-1, keepdims=True) + 10
    strands = jax.image.resize(jax.random.normal(key, (CROP // 3, CROP, 1)), grey.shape, "linear")
    return dye * grey / blur(grey, 3.0) * (1 + 0.06 * strands)


def _paste(
    images: UInt8[Array, "2 112 112 3"],
    landmarks: Float[Array, "3 68 2"],
    region: Bool[Array, "112 112"],
    tone: Float[Array, ""],
    dye: Float[Array, " 3"],
    seed: Array,
    triangles: Array,
) -> tuple[UInt8[Array, "112 112 3"], Bool[Array, "112 112"]]:
    """Paste the second image onto the first, within a region drawn on the third landmarks.

    A `dye` of zeros leaves the hair its colour.
    """

    def onto_target(x: Array, points: Array) -> Array:
        across, down = source_coordinates(points, landmarks[0], triangles, CROP)
        return resample(x.astype(jnp.float32), jnp.nan_to_num(across), jnp.nan_to_num(down))

    both = jnp.stack([images[1], jnp.tile(region[..., None], 3)])
    pixels, hair = jax.vmap(onto_target)(both, landmarks[1:])
    target, hair = images[0].astype(jnp.float32), hair[..., :1]
    cheeks = np.s_[60:72, 34:78]
    gain = (target[cheeks].mean((0, 1)) + 4) / (pixels[cheeks].mean((0, 1)) + 4)
    # The rim takes the target's skin tone. The core may keep its own, so white hair stays white.
    pixels *= gain ** (1 - tone * blur(hair, 2.0) ** 3)
    light = jnp.sqrt(target[cheeks].mean() / 150)
    pixels += dye.any() * 0.85 * (_dyed(pixels, light * dye, jax.random.key(seed)) - pixels)
    pasted = target + jnp.minimum(1.4 * blur(hair, 1.6), 1) * (pixels - target)
    return jnp.clip(pasted + 0.5, 0, 255).astype(jnp.uint8), hair[..., 0] > 0.5


def make_pastes(faces: LabelledFaces, count: int, batch_size: int) -> LabelledFaces:
    """Up to `count` pasted faces, which together weigh a fifth as much as the real ones."""
    random = np.random.default_rng(0)

    def draw(weights: np.ndarray) -> np.ndarray:
        """Faces in rough order of head turn, so that those which are paired look the same way."""
        rows = random.choice(len(weights), count, p=weights / weights.sum())
        nose, left, right = faces.landmarks[rows][:, [33, 2, 14], 0].T
        return rows[np.argsort(nose - (left + right) / 2 + random.normal(0, 1, count))]

    clean = faces.weights * faces.is_clean * np.where(faces.targets[:, MALE] == 0, 0.3, 1)
    targets, decoys = draw(clean), draw(clean)
    # By area, or most pastes would be mustaches, which are common enough.
    donors = draw(faces.weights * faces.is_grown * faces.masks.sum(axis=(1, 2)))
    is_decoy = random.random(count) < 0.3
    sources = np.where(is_decoy, decoys, donors)

    upper = np.stack([around_mustache(points) for points in faces.landmarks[donors]])
    parts = random.choice(["mustache", "beard", "both"], count, p=[0.1, 0.3, 0.6])
    labels = faces.targets[donors]
    has_mustache = (labels[:, NO_MUSTACHE] < 0.5) & (parts != "beard")
    has_beard = (labels[:, NO_BEARD] < 0.5) & (parts != "mustache")
    kept = np.where(upper, has_mustache[:, None, None], has_beard[:, None, None])
    regions = faces.masks[donors] & kept

    triangles = triangulate(np.median(faces.landmarks, axis=0))
    paste = jax.jit(jax.vmap(lambda *arguments: _paste(*arguments, triangles)))  # type: ignore
    dyes = random.choice(_DYES, count) * random.uniform(0.75, 1.1, (count, 1))
    dyes[is_decoy | (random.random(count) > _DYED_SHARE)] = 0
    trios = np.column_stack([targets, sources, donors])
    images, masks = map_batches(
        lambda rows, *rest: paste(faces.images[rows[:, :2]], faces.landmarks[rows], *rest),
        trios,
        regions,
        random.random(count, np.float32) * ~is_decoy,
        dyes.astype(np.float32),
        np.arange(count),
        size=batch_size,
        mapper=with_progress("Pastes"),
    )

    # A part that is missing from the donor's mask, or falls off the crop, would be mislabelled.
    upper = np.stack([around_mustache(points) for points in faces.landmarks[targets]])
    shows_mustache = np.count_nonzero(masks & upper, axis=(1, 2)) >= _LEAST_MUSTACHE
    shows_beard = np.count_nonzero(masks & ~upper, axis=(1, 2)) >= _LEAST_BEARD
    is_sound = (
        (has_beard | has_mustache) & (shows_mustache >= has_mustache) & (shows_beard >= has_beard)
    )
    labels[:, NO_MUSTACHE], labels[:, NO_BEARD] = ~has_mustache | is_decoy, ~has_beard | is_decoy
    labels[labels[:, NO_BEARD] == 1, CHEEKS] = 0
    labels[:, SHADOW] = 0
    labels[:, MALE] = np.where(faces.targets[targets, MALE] == 1, 1, np.nan)
    masks &= ~is_decoy[:, None, None]
    weights = np.full(count, 0.2 * faces.weights.sum() / max(is_sound.sum(), 1))
    pastes = images, faces.landmarks[targets], labels, masks, np.ones(count, bool), weights
    return LabelledFaces(*pastes).select(is_sound)
