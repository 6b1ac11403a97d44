"""What commands show while they work."""

import sys
import time
from typing import Any, Self, TextIO

_SECONDS_BETWEEN_LINES = 2.0


def say(line: str, stream: TextIO | None = None) -> None:
    """Write one line, whatever characters a file's name holds."""
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = "".join(character if character.isprintable() else " " for character in line)
    stream.write(line.encode(encoding, "replace").decode(encoding) + "\n")
    stream.flush()


def complain(line: str) -> None:
    say(f"spinemetry: {line}", sys.stderr)


class TerminalProgress:
    """A `Progress`: a bar on a terminal that has tqdm, else a line like "Training: 40%" now and then."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._task = ""
        self._shown = time.monotonic()
        if sys.stderr.isatty():
            try:
                from tqdm import tqdm
            except ImportError:  # Slicer's Python has none
                return
            self._bar = tqdm(
                total=1.0, leave=False, miniters=0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
            )

    def __call__(self, task: str, fraction: float) -> None:
        if self._bar is not None:
            if task != self._task:
                self._bar.set_description(task, refresh=False)
                self._bar.reset()
            self._bar.update(min(fraction, 1.0) - self._bar.n)
        elif time.monotonic() - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            say(f"{task}: {fraction:.0%}")
        self._task = task

    def clear(self) -> None:
        """Make way for a line of text."""
        if self._bar is not None:
            self._bar.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
