"""Users' text files, whichever program saved them."""

import math
from pathlib import Path

import charset_normalizer

from hairjax.errors import HairjaxError

MAX_TEXT_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decoded(data: bytes, path: Path) -> charset_normalizer.CharsetMatch:
    """Decode what editors and spreadsheets write: `str()` of the result, and its `.encoding`."""
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise HairjaxError(f"{path} is not a text file: save it as UTF-8 text or CSV")
    # By our order: the library's own ranking can prefer mojibake to valid UTF-8 in a short file.
    return min(matches, key=lambda match: _ENCODINGS.index(match.encoding))


def read_head(path: Path, size: int) -> charset_normalizer.CharsetMatch:
    """About `size` bytes from the start of a file, decoded."""
    with path.open("rb") as file:
        head, rest = file.read(size), file.readline(size)
    return decoded(head + rest[: len(rest) // 2 * 2], path)  # Cuts no character, in UTF-16 too.


def first_line(path: Path) -> str:
    return str(read_head(path, 4096)).strip().partition("\n")[0].partition("\r")[0].strip()


def read_lines(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each after its number."""
    try:
        if path.stat().st_size > max_bytes:
            raise HairjaxError(f"{path} is over the limit of {max_bytes:,} bytes: check the path")
        text = str(decoded(path.read_bytes(), path))
    except OSError as error:
        raise unreadable(path, error) from None
    lines = (line.strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def unreadable(path: Path | str, error: OSError) -> HairjaxError:
    return HairjaxError(f"cannot read {path} ({error.strerror or error}): check the path")


def brief(value: object, width: int = 80) -> str:
    """Quote a user's value so that it keeps a message to one short line."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "…")
