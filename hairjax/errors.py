"""The error that users see."""

from typing import Any


class HairjaxError(ValueError):
    """Something the user can mend. Its one line names the file or field, and says what to do.

    Programs tell errors apart by `kind` and read their `fields`. The words may change.
    """

    def __init__(self, message: str, kind: str = "bad_input", **fields: Any) -> None:
        super().__init__(message)
        self.kind, self.fields = kind, fields
