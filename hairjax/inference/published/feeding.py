"""Settling a published model's channel order and pixel range, by its file or its user."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hairjax.errors import HairjaxError
from hairjax.notes import Note, warning
from hairjax.pixels import COLORS, PIXELS, RANGES, Color, Pixels

logger = logging.getLogger(__name__)

_CHOICES: dict[str, tuple[str, ...]] = {"color": COLORS, "pixels": PIXELS}
_MEANINGS = {"color": "channel order", "pixels": "pixel range"}
_WELL_KNOWN = (
    ("insightface and most of CVLface", {"color": "rgb", "pixels": "signed"}),
    ("AdaFace", {"color": "bgr", "pixels": "signed"}),
    ("MagFace", {"color": "bgr", "pixels": "unit"}),
    ("OpenCV's SFace", {"color": "rgb", "pixels": "byte"}),
    ("foamliu's MobileFaceNet", {"color": "rgb", "pixels": "imagenet"}),
)
_CONTRADICTION = "{model} is fed {given} as you asked, although it takes {found}."


class Evidence(NamedTuple):
    """A channel order or a pixel range, and how it is known.

    A convention, such as a tensor's name, is not certain: the network may have been trained again.
    """

    value: Any
    how: str
    is_certain: bool = False


Findings = dict[str, Evidence]
"""What a file tells, under "color" and "pixels"."""

PerModel = str | Sequence[str | None] | Mapping[str, str | None] | None
"""One value for all models, or one for each. None and "auto" leave it to the file."""


@dataclasses.dataclass(frozen=True)
class Given:
    """What the user said of a model's input.

    Attributes:
        shared: those of "color" and "pixels" that were said of several models at once. They fill
            only what a file leaves open.
    """

    color: Color | None = None
    pixels: Pixels | None = None
    shared: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (*choices, None):
                raise HairjaxError(f"{name} is {value!r}: give one of {', '.join(choices)}")


class Feed(NamedTuple):
    """What a model is fed. `how` says how that is known, and `notes` where the user insisted."""

    color: Color
    pixels: Pixels
    how: str
    notes: tuple[Note, ...] = ()

    def __str__(self) -> str:
        return f"{self.color.upper()} input {RANGES[self.pixels]}"


def given_for_each(names: Sequence[str], color: PerModel, pixels: PerModel) -> list[Given]:
    columns, shared = [], frozenset[str]()
    for flag, values in {"color": color, "pixels": pixels}.items():
        each = [values] if values is None or isinstance(values, str) else values or [None]
        if isinstance(each, Mapping):
            if strangers := each.keys() - set(names):
                raise HairjaxError(f"{flag} is given for {strangers.pop()!r}, which is no model")
            each = [each.get(name) for name in names]
        elif len(each) == 1 and len(names) != 1:
            each, shared = [*each] * len(names), shared | {flag}
        if len(each) != len(names):
            raise HairjaxError(
                f"--{flag} has {len(each)} values and --model has {len(names)}: give one value, "
                "or one for each model, with `auto` where its file tells"
            )
        columns.append([None if value == "auto" else value for value in each])
    rows: Any = zip(*columns, strict=True)
    return [Given(order, scale, shared) for order, scale in rows]


def stated_in(metadata: Mapping[str, str]) -> Findings:
    """What a file's metadata says, as `export` writes it."""
    return {
        name: Evidence(metadata[name], "by its metadata", is_certain=True)
        for name, choices in _CHOICES.items()
        if metadata.get(name) in choices
    }


def settle(found: Findings, given: Given, advice: str = "") -> Feed:
    """Neither is ever guessed: a wrong one still gives embeddings, and believable errors."""
    settled, notes = dict(found), []
    for name in _CHOICES:
        value, own = getattr(given, name), found.get(name)
        if value and not own:
            settled[name] = Evidence(value, "as given")
        elif value and own and value != own.value and name not in given.shared:
            found_as = f"{_shown(own.value)} {own.how}"
            if own.is_certain:
                logger.warning(f"--{name} {value} is not used: the model takes {found_as}")
                continue
            settled[name] = Evidence(value, f"as given, although {found_as}")
            fields = {"model": "", "given": _shown(value), "found": found_as}
            notes.append(warning("input_overridden", _CONTRADICTION, **fields))
    if unknown := [name for name in _CHOICES if name not in settled]:
        raise HairjaxError(_question(unknown) + advice, "unknown_input", unknown=unknown)
    color, pixels = settled["color"], settled["pixels"]
    how = color.how if color.how == pixels.how else f"order {color.how}; range {pixels.how}"
    return Feed(color.value, pixels.value, how, tuple(notes))


def _shown(value: Any) -> str:
    return value.upper() if value in COLORS else f"pixels {RANGES[value]}"


def _question(unknown: list[str]) -> str:
    flags = " and ".join(f"--{name} {'|'.join(_CHOICES[name])}" for name in unknown)
    examples = "; ".join(
        f"{maker}: {' '.join(takes[name] for name in unknown)}" for maker, takes in _WELL_KNOWN
    )
    meanings = " or ".join(_MEANINGS[name] for name in unknown)
    return f"it does not tell its {meanings}: give {flags}, as it was trained ({examples})"
