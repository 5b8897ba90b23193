"""What the reader of a result must know, as data that prints as a sentence."""

import dataclasses
import logging
from typing import Any


@dataclasses.dataclass(frozen=True)
class Note:
    """Programs tell notes apart by `kind` and read their `fields`. `str` gives the sentence.

    Attributes:
        template: a format string over the fields. A user's text goes in a field, never here.
        is_warning: whether it bears on believing the result.
    """

    kind: str
    template: str = dataclasses.field(repr=False)
    fields: dict[str, Any] = dataclasses.field(hash=False)
    is_warning: bool = False

    def __str__(self) -> str:
        return self.template.format(**self.fields)

    def about(self, model: str) -> "Note":
        """The same note, with this name for the matcher that it speaks of."""
        return dataclasses.replace(self, fields=self.fields | {"model": model})


def note(kind: str, template: str, /, **fields: Any) -> Note:
    return Note(kind, template, fields)


def warning(kind: str, template: str, /, **fields: Any) -> Note:
    return Note(kind, template, fields, is_warning=True)


def log_to_stderr(level: int = logging.INFO) -> None:
    """Show hairjax's log as plain lines, in a process that hairjax owns."""
    root = logging.getLogger("hairjax")
    root.handlers, root.propagate = [logging.StreamHandler()], False
    root.setLevel(level)
