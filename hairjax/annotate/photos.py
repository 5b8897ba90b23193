"""Decoding photos as people save them."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from hairjax.data.images import open_image


def decode_photo(data: bytes, name: str, backdrop: str = "white") -> UInt8[np.ndarray, "h w 3"]:
    """Upright 8-bit RGB, with `backdrop` behind whatever is transparent."""
    with open_image(data, name) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            behind = Image.new("RGBA", image.size, backdrop)
            image = Image.alpha_composite(behind, image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
