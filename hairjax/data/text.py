"""Users' text files, whichever program saved them."""

import gzip
import re
from pathlib import Path

import chardet

from hairjax.columns import brief
from hairjax.errors import HairjaxError

MAX_TEXT_BYTES = 1 << 30
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
"""What editors and spreadsheets write."""
_GARBLED = re.compile(r"[¡-ÿ]{4,}|(?<![A-Za-z])[¡-ÿ]{2,}(?![A-Za-z])")
"""No Western word is like this. Chinese or Cyrillic is, when its code page is taken for theirs."""


def decode(data: bytes, path: Path) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    try:
        text = data.decode(encoding := found["encoding"] or "utf-8")
    except UnicodeError:
        raise HairjaxError(
            f"{path} is not a text file in Unicode or a Western encoding: save it as UTF-8"
        ) from None
    if "1252" in encoding and (word := _GARBLED.search(text)):
        raise HairjaxError(
            f"{path} is in a regional encoding such as GBK, and reads {brief(word[0], 20)}: save "
            "it as UTF-8 (in Excel, as CSV UTF-8 or as a workbook)"
        )
    return text, encoding


def read_head(path: Path, size: int) -> tuple[str, str]:
    """`decode` of about `size` bytes from the start of a file, which may be gzipped."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        head, rest = file.read(size), file.readline(size)
    # Cutting a line short splits no character, in UTF-16 either.
    return decode(head + rest[: len(rest) // 2 * 2], path)


def first_line(path: Path) -> str:
    return read_head(path, 4096)[0].strip().partition("\n")[0].partition("\r")[0].strip()


def read_lines(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each after its number."""
    try:
        if path.stat().st_size > max_bytes:
            raise HairjaxError(f"{path} is over the limit of {max_bytes:,} bytes: check the path")
        text, _ = decode(path.read_bytes(), path)
    except OSError as error:
        raise unreadable(path, error) from None
    lines = (line.strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def unreadable(path: Path | str, error: OSError) -> HairjaxError:
    message = f"cannot read {path} ({error.strerror or error}): check the path"
    return HairjaxError(message, "unreadable", path=path)
