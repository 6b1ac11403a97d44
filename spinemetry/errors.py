"""The error that users are meant to read."""


class InputError(ValueError):
    """An input is missing, damaged, empty or too large. The message is one line that names it and the cause."""
