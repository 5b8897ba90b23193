import contextlib
import io

import cv2
import numpy as np
import pytest
from PIL import Image

from hairjax.annotate import alignment
from hairjax.data.decoding import MAX_PIXELS, decode_photo
from hairjax.errors import HairjaxError

GREY = np.add.outer(4 * np.arange(32), 2 * np.arange(48)).astype(np.uint8)
RGB = np.dstack([GREY] * 3)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(np.rot90(RGB)), "JPEG", exif=exif, quality=98)


KINDS = {
    "grey": saved(Image.fromarray(GREY), "PNG"),
    "pgm": saved(Image.fromarray(GREY), "PPM"),
    "16-bit png": saved(Image.fromarray(GREY * np.uint16(257)), "PNG"),
    "10-bit pgm": b"P5 48 32 1020\n" + (GREY * np.uint16(4)).astype(">u2").tobytes(),
    "palette": saved(Image.fromarray(GREY).convert("P"), "PNG"),
    "opaque alpha": saved(Image.fromarray(RGB).convert("RGBA"), "PNG"),
    "cmyk": saved(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=98),
    "exif": sideways(),
    "tiff": saved(Image.fromarray(RGB), "TIFF"),
    "webp": saved(Image.fromarray(RGB), "WEBP", lossless=True),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_photo_gives_the_same_pixels(kind):
    np.testing.assert_allclose(decode_photo(KINDS[kind], kind).astype(int), RGB, atol=3)


def test_pixels_hidden_by_transparency_stay_hidden():
    hidden = saved(Image.fromarray(np.dstack([RGB, 0 * GREY])), "PNG")
    assert (decode_photo(hidden, "hidden") == 255).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    assert side**2 > MAX_PIXELS
    with pytest.raises(HairjaxError, match="big is over 150 megapixels"):
        decode_photo(b"P5 %d %d 255\n" % (side, side), "big")


@pytest.mark.filterwarnings("ignore")
def test_damaged_photos_give_our_error_and_no_other():
    rng = np.random.default_rng(0)
    for data in KINDS.values():
        with pytest.raises(HairjaxError, match="cut is damaged"):
            decode_photo(data[: len(data) * 2 // 3], "cut")
        for _ in range(20):
            damaged = bytearray(data)
            damaged[rng.integers(len(data))] = rng.integers(256)
            with contextlib.suppress(HairjaxError):
                assert decode_photo(bytes(damaged), "x").shape[2] == 3


def test_alignment_is_the_least_squares_similarity():
    points = alignment.TEMPLATE @ [[2, 1], [-1, 2]] + np.random.default_rng(0).normal(9, 3, (5, 2))
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(rows, alignment.TEMPLATE.ravel())[0]
    expected = [[a, -b, right], [b, a, down], [0, 0, 1]]
    np.testing.assert_allclose(alignment.to_template(points), expected, atol=1e-9)


def test_a_large_face_is_shrunk_in_place_and_without_aliasing():
    noise = np.random.default_rng(0).integers(128, size=(1120, 1120), dtype=np.uint8)
    noise[:, 560:] += 127
    expected, tenth = alignment.resized(noise, 112, 112)
    np.testing.assert_array_equal(
        expected, cv2.resize(noise, (112, 112), None, 0, 0, cv2.INTER_AREA)
    )
    assert np.abs(alignment.warp(noise, tenth).astype(int) - expected).mean() < 2
