"""The error that users see."""


class HairjaxError(ValueError):
    """Something the user can mend. Its one line names the file or field, and says what to do."""
