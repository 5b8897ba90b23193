"""The blended paste, which carries a donor's hair and leaves his skin, light and chin behind.

A bearded photo is read as bare skin seen through hair: `photo = (1 - opacity) * skin + sheen`.
Dark hair only hides skin. Grey hair hides it too, which shows as a loss of the skin's colour, and
adds a colourless sheen. Opacity and sheen make a layer, and the recipient supplies the skin.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from hairjax.augment import warp
from hairjax.augment.regions import polygon_mask

_LOWER_FACE = np.array([*range(1, 16), 29])
_LIPS = np.arange(48, 60)
_NOSTRILS = np.arange(30, 36)
_POSE = np.array([2, 4, 8, 12, 14, 30, 33, 48, 51, 54, 57, 62, 66])
"""Jaw, nose and lips. In aligned crops, their places tell a head's turn and tilt, and a smile."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TYPICAL_SKIN = 150.0
_BLACK = 2.0  # Added to pixels, so that their ratios are finite.

# These were chosen on LFW's training people.
_SKIN_SHADE, _HAIR_SHADE = 0.12, 0.45
"""A patch that hides less skin than the first is the donor's own shading, and is left behind."""
_GREY_GAIN = 1.3
"""Hair keeps some of the light's colour, so a loss of colour understates its opacity."""
_COLOURLESS = 0.003
"""Skin with less squared colour than this, as in a monochrome photo, cannot reveal grey hair."""
_THICKENING = 1.2
"""Makes up for the thin hair that is lost with the shading."""
_TINT = 0.4
"""How much of the recipient's colour cast the sheen takes."""


def hair_layer(
    image: UInt8[Array, "size size 3"],
    landmarks: Float[Array, "68 2"],
    mask: Bool[Array, "size size"],
) -> UInt32[Array, "size size"]:
    """The hair within `mask`: its sheen as the colour of `warp.pack`, its opacity as the mask."""
    face, lips, nostrils = (
        polygon_mask(landmarks[corners], len(image)) for corners in (_LOWER_FACE, _LIPS, _NOSTRILS)
    )
    pixels, outline = image + jnp.float32(_BLACK), _blur(mask, 2)
    bare = _ramp(_blur(face, 2), 0.7, 0.95) * _ramp(outline, 0.2, 0.02)
    bare = bare * _ramp(_blur(lips | nostrils, 1.5), 0.3, 0.05) + 1e-6
    skin = _spread(pixels, bare)

    brightness = _luma(pixels) / _luma(skin)
    colour, skin_colour = (x / _luma(x)[..., None] - 1 for x in (_blur(pixels, 1), skin))
    kept, whole = ((x * skin_colour).sum(axis=-1) + _COLOURLESS for x in (colour, skin_colour))
    showing = jnp.minimum(brightness * jnp.clip(1 - _GREY_GAIN * (1 - kept / whole), 0, 1), 1)

    weight = _ramp(_blur(1 - showing, 1.5), _SKIN_SHADE, _HAIR_SHADE) * _ramp(outline, 0.05, 0.9)
    # Far beyond the jaw, a collar would pass for hair.
    weight *= _ramp(_blur(lips, 0.8), 0.8, 0.3) * _ramp(_blur(face, 4), 0.15, 0.5)
    opacity = 1 - showing**_THICKENING
    sheen = (brightness - showing) * _luma(skin) / _exposure(_luma(skin))
    sheen *= (opacity + 0.05) / (1.05 - showing)
    channels = weight[..., None] * jnp.stack([sheen, sheen, sheen, 255 * opacity], axis=-1)
    return jax.lax.bitcast_convert_type(_as_bytes(channels), jnp.uint32)


def warp_layer(
    layers: UInt32[Array, "donors size size"],
    index: Int[Array, ""],
    x: Float[Array, "size size"],
    y: Float[Array, "size size"],
) -> UInt32[Array, "size size"]:
    """`warp.sample`, but a beard that the donor's crop cut off goes on instead of ending."""
    last = layers.shape[-1] - 1
    return warp.sample(layers, index, jnp.clip(x, 0, last), jnp.clip(y, 0, last))


def wear(
    image: UInt8[Array, "size size 3"], layer: UInt32[Array, "size size"]
) -> UInt8[Array, "size size 3"]:
    """Lay hair, already warped onto this face, over it. Pixels with no hair keep their values."""
    sheen, opacity = (layer & 255).astype(jnp.float32), (layer >> 24).astype(jnp.float32) / 255
    skin = _blur(image, 8) + _BLACK
    luma = _luma(skin)[..., None]
    light = _exposure(luma) * (skin / luma) ** _TINT
    sheen = jnp.where(opacity > 0, sheen, 0)
    return _as_bytes(image * (1 - opacity[..., None]) + sheen[..., None] * light)


def pose_distance(
    first: Float[Array | np.ndarray, "*batch 68 2"],
    second: Float[Array | np.ndarray, "*batch 68 2"],
) -> Float[Array | np.ndarray, "*batch"]:
    """How far apart two faces' jaws, noses and lips lie, as a root mean square in pixels."""
    squares = ((first[..., _POSE, :] - second[..., _POSE, :]) ** 2).sum(axis=-1)
    return squares.mean(axis=-1) ** 0.5


def visibility(layers: UInt32[np.ndarray, "n size size"]) -> Float[np.ndarray, " n"]:
    """How plainly each layer reads as hair. Sheen puts back some of the light that it hides."""
    return ((layers >> 24) / 255 - (layers & 255) / (2 * _TYPICAL_SKIN)).mean(axis=(1, 2))


def _exposure(skin: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """One photo cannot tell dim light from dark skin, so the light gets most of the blame."""
    return (skin / _TYPICAL_SKIN) ** 0.75


def _spread(
    pixels: Float[Array, "size size 3"], bare: Float[Array, "size size"]
) -> Float[Array, "size size 3"]:
    """The skin under the hair: the mean of bare skin nearby, or farther off where there is none."""
    weighted = jnp.dstack([pixels * bare[..., None], bare])
    sums = _blur(weighted, 7) + 0.02 * _blur(weighted, 25)
    return sums[..., :3] / sums[..., 3:]


def _blur(values: Array, sigma: float) -> Array:
    """A Gaussian blur of the first two axes, as two matrix products."""
    places = np.arange(len(values), dtype=np.float32)
    kernel = np.exp(-0.5 * ((places[:, None] - places) / sigma) ** 2)
    kernel[kernel < 1e-8] = 0  # Subnormal numbers are slow on a CPU.
    kernel /= kernel.sum(axis=1, keepdims=True)
    values = values.astype(jnp.float32)
    return jnp.einsum("ab,bc...,dc->ad...", kernel, values, kernel, precision="highest")


def _ramp(values: Array, zero: float, one: float) -> Array:
    """A smooth step, from 0 at `zero` to 1 at `one`."""
    t = jnp.clip((values - zero) / (one - zero), 0, 1)
    return t * t * (3 - 2 * t)


def _luma(colours: Float[Array, "*shape 3"]) -> Float[Array, "*shape"]:
    return (colours * _LUMA).sum(axis=-1)


def _as_bytes(values: Array) -> Array:
    return jnp.clip(values + 0.5, 0, 255).astype(jnp.uint8)
