"""What a scene stores of one volume's results, as JSON in a record's node."""

import json
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from slicer.i18n import tr as _

from spinemetry.cases.decision_files import decision_document, decision_from
from spinemetry.cases.decisions import Decision
from spinemetry.cases.plain_data import from_plain, to_plain
from spinemetry.cases.result_file import Document
from spinemetry.errors import InputError
from spinemetry.scene.modules import Node

FORMAT = 2
PENDING = "pending"
"""The parameter for changes to the outputs that have yet to become decisions."""
LEFT_OUT = ("decisions", "spine", "film", "comparison", "priors")
"""Decisions have a form of their own. The rest is worked out again from the volume."""


@dataclass(frozen=True)
class Destination:
    """Where a result belongs in a folder of results."""

    source: str
    case: str
    """The name of its folder."""
    fingerprint: str = ""
    """The batch's, so that an export from a batch's scene takes the place of that batch's result."""


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """Each modality adds its options, and its own type of `measured`."""

    signature: tuple[float, ...]
    """Of the volume as it was measured."""
    filing: Destination
    options: Any
    measured: Any
    decisions: tuple[Decision, ...] = ()
    remeasured: tuple[str, ...] = ()
    """The decisions that changed `measured` itself."""


SomeState = TypeVar("SomeState", bound=State)


def read_stored(node: Node) -> Document:
    stored = json.loads(node.GetParameter("data") or "{}")
    if stored.get("format", FORMAT) > FORMAT:
        raise InputError(_("These results were saved by a newer Spinemetry."))
    return stored


def write_stored(node: Node, stored: Document) -> None:
    node.SetParameter("data", json.dumps(stored, default=str, separators=(",", ":")))


def stored_form(state: State) -> Document:
    decisions = [decision_document(decision) for decision in state.decisions]
    return {"format": FORMAT, **to_plain(state, LEFT_OUT), "decisions": decisions}


def state_from(kind: type[SomeState], stored: Document) -> SomeState:
    state = from_plain(kind, {**stored, "decisions": [], "options": {}})
    decisions = tuple(map(decision_from, stored["decisions"]))
    return replace(state, options=state.options.of(stored["options"]), decisions=decisions)
