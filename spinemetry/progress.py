"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done and the fraction of that done. Raising from it cancels the work."""


def silent(task: str, fraction: float) -> None:
    """Report nothing."""
