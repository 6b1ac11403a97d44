"""The error that users are meant to read."""


class InputError(ValueError):
    """An input is missing, damaged, empty or too large. The one-line message names it and the cause."""
