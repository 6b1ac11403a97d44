"""Vertebral fracture screening in CT, and Cobb angles on radiographs.

`screen`, `cobb` and `register` load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spinemetry.version import VERSION as __version__

if TYPE_CHECKING:
    from spinemetry.measuring import cobb
    from spinemetry.registering import register
    from spinemetry.screening import screen

__all__ = ["__version__", "cobb", "register", "screen"]
_HOMES = {
    "screen": "spinemetry.screening",
    "cobb": "spinemetry.measuring",
    "register": "spinemetry.registering",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
