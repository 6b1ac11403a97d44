"""Vertebral fracture screening in CT, and Cobb angles on radiographs.

Each function loads on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spinemetry.version import VERSION as __version__

if TYPE_CHECKING:
    from spinemetry.cases.stored_case import compare, load
    from spinemetry.measuring import cobb
    from spinemetry.registering import register
    from spinemetry.reports.case_files import decide, save
    from spinemetry.screening import screen

__all__ = ["__version__", "cobb", "compare", "decide", "load", "register", "save", "screen"]
_HOMES = {
    "screen": "spinemetry.screening",
    "cobb": "spinemetry.measuring",
    "register": "spinemetry.registering",
    "load": "spinemetry.cases.stored_case",
    "compare": "spinemetry.cases.stored_case",
    "decide": "spinemetry.reports.case_files",
    "save": "spinemetry.reports.case_files",
    # For the methods of a result.
    "table": "spinemetry.reports.measurement_tables",
    "gist": "spinemetry.reports.case_row",
    "notebook_view": "spinemetry.reports.notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
