"""Decoding photos as people save them."""

import io
import warnings

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from hairjax.errors import HairjaxError

MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF")

# Pillow warns from 89 megapixels, and MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode_photo(data: bytes, name: str, backdrop: str = "white") -> UInt8[np.ndarray, "h w 3"]:
    """Upright 8-bit RGB, with `backdrop` behind whatever is transparent."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            behind = Image.new("RGBA", image.size, backdrop)
            image = Image.alpha_composite(behind, image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError:
        raise HairjaxError(f"{name} is over {MAX_PIXELS // 10**6} megapixels: shrink it") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise HairjaxError(f"{name} is damaged or is not an image: replace it") from error
