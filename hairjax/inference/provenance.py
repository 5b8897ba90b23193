"""What a report must say of where a matcher came from, and how an exported file carries it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from hairjax.files import damaged, refuse_newer
from hairjax.notes import Note, warning

FORMAT_VERSION = 1
MARK = "hairjax_export"

_TEMPLATES = {
    "unfinished_run": "{model} is unfinished: this is its latest checkpoint.",
    "synthetic_training": "{model} was trained on synthetic faces.",
    "correction_not_recommended": "{model} has a correction that its own audit advised against.",
}


def notes(kinds: Iterable[str]) -> tuple[Note, ...]:
    return tuple(warning(kind, _TEMPLATES[kind], model="") for kind in kinds if kind in _TEMPLATES)


def as_metadata(origin: str, kinds: Iterable[str]) -> dict[str, str]:
    warnings = " ".join(kind for kind in dict.fromkeys(kinds) if kind in _TEMPLATES)
    return {MARK: str(FORMAT_VERSION), "origin": origin, "warnings": warnings}


def read(metadata: Mapping[str, str], path: Path) -> tuple[str, tuple[Note, ...]]:
    """Words to end a description with, and notes. Files that others wrote have neither."""
    if MARK not in metadata:
        return "", ()
    if not metadata[MARK].isdecimal() or not metadata.keys() >= {"origin", "warnings"}:
        raise damaged(path, "export it again")
    refuse_newer(path, int(metadata[MARK]), FORMAT_VERSION)
    return f"; exported from {metadata['origin']}", notes(metadata["warnings"].split())
