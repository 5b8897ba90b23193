"""From an image's bytes to its pixels."""

import contextlib
import io
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from hairjax.crops import CROP
from hairjax.errors import HairjaxError

MAX_PIXELS = 150_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".jp2", ".j2k", ".png", ".gif"),
    *(".bmp", ".dib", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"),
)

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "AVIF", "JPEG2000")
_ONLY_IN_PILLOW = ("GIF", "AVIF", "HEIF", "JPEG2000")  # Not every build of OpenCV has these.
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_JPEG_OF_CROP_SIZE = b"\x00\x11\x08\x00\x70\x00\x70"
_PNG_OF_CROP_SIZE = b"IHDR\x00\x00\x00\x70\x00\x00\x00\x70"


def decode_crop(data: bytes, name: str) -> UInt8[np.ndarray, "112 112 3"]:
    """Decode an aligned face to RGB. Another size is refused from its header, undecoded."""
    head = data[:1024]
    if _JPEG_OF_CROP_SIZE not in head and _PNG_OF_CROP_SIZE not in head:
        with open_image(data, name) as header:
            size, kind = header.size, header.format
        _require_crop_size(size, name)
        if kind in _ONLY_IN_PILLOW:
            return decode_photo(data, name)
    if not hasattr(cv2, "IMREAD_COLOR_RGB"):
        require_opencv_5()
    image = _decode(data, name, cv2.IMREAD_COLOR_RGB)
    _require_crop_size(image.shape[1::-1], name)
    return image


def decode_photo(
    data: bytes, name: str, backdrop: str = "white", enough: int | None = None
) -> UInt8[np.ndarray, "h w 3"]:
    """Upright 8-bit RGB, with `backdrop` behind whatever is transparent.

    A JPEG may come out shrunk, though to no less than `enough` pixels a side.
    """
    with open_image(data, name) as image:
        if enough:
            image.draft(None, (enough, enough))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            behind = Image.new("RGBA", image.size, backdrop)
            image = Image.alpha_composite(behind, image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def decode_grey(data: bytes, name: str, side: int) -> UInt8[np.ndarray, "side side"]:
    """An image of any size, squeezed into a grey square."""
    head = data[:1024]
    if _JPEG_OF_CROP_SIZE in head and side * 8 == CROP:
        grey = _decode(data, name, cv2.IMREAD_REDUCED_GRAYSCALE_8)  # Only the blocks' means.
    elif _PNG_OF_CROP_SIZE in head:
        grey = cv2.cvtColor(_decode(data, name, cv2.IMREAD_COLOR), cv2.COLOR_BGR2GRAY)
    else:
        grey = cv2.cvtColor(decode_photo(data, name, enough=2 * CROP), cv2.COLOR_RGB2GRAY)
    is_done = grey.shape == (side, side)
    return grey if is_done else cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


@contextlib.contextmanager
def open_image(data: bytes, name: str) -> Iterator[Image.Image]:
    """An image that is not decoded yet. Damage that the block meets is refused by name."""
    is_heic = data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[:64]
    if is_heic:
        _load_heic_decoder(name)
    try:
        image = Image.open(io.BytesIO(data), formats=("HEIF",) if is_heic else _FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError:
        raise HairjaxError(f"{name} is over {MAX_PIXELS // 10**6} megapixels: shrink it") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise _corrupt(name) from error


def require_opencv_5() -> None:
    """OpenCV's packages all unpack into `cv2`, so pip lets an older one replace ours."""
    if int(cv2.__version__.partition(".")[0]) < 5:
        raise HairjaxError(
            f"OpenCV {cv2.__version__} was installed over the version 5 that hairjax needs: run "
            "`pip uninstall -y opencv-python opencv-contrib-python opencv-python-headless`, then "
            "`pip install 'opencv-python-headless>=5.1'`",
            "missing_package",
        )


def _load_heic_decoder(name: str) -> None:
    try:
        import pillow_heif
    except ImportError:
        raise HairjaxError(
            f"{name} is HEIC, which needs the extra `heic`: run `pip install pillow-heif`",
            "missing_package",
        ) from None
    if "HEIF" not in Image.OPEN:
        pillow_heif.register_heif_opener()


def _decode(data: bytes, name: str, mode: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    except cv2.error:
        image = None
    if image is None:
        raise _corrupt(name)
    return image


def _require_crop_size(size: tuple[int, ...], name: str) -> None:
    if size != (CROP, CROP):
        raise HairjaxError(
            f"{name} is {size[0]}×{size[1]} pixels, not an aligned {CROP}×{CROP} face: "
            "run `hairjax prepare` on the photos first"
        )


def _corrupt(name: str) -> HairjaxError:
    return HairjaxError(f"{name} is damaged or is not an image: replace it, or remove its row")
