"""What scenes of format 1 share. They saved their outputs as nodes, and knew no decisions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinemetry.cases.deciding import new_decision
from spinemetry.cases.decisions import Change, Decision
from spinemetry.cases.result_file import Document
from spinemetry.cases.stored_case import UNNAMED_READER
from spinemetry.endplates.result import Measurement
from spinemetry.fractures.result import Screening
from spinemetry.scene import drawing
from spinemetry.scene.exporting import filing_of
from spinemetry.scene.modules import Node
from spinemetry.scene.outputs import remove_node
from spinemetry.scene.state import PENDING, Destination, write_stored

OUTPUT = "Spinemetry.output."


def remove_outputs(record_node: Node, stored: Document) -> None:
    """Changes to them that the record had yet to take in are noted in `stored`, by role.

    Only a bundle's nodes are trusted with that. Beside an .mrml, the files may be another patient's.
    """
    roles = map(record_node.GetNthNodeReferenceRole, range(record_node.GetNumberOfNodeReferenceRoles()))
    nodes = {r.removeprefix(OUTPUT): record_node.GetNodeReference(r) for r in roles if r.startswith(OUTPUT)}
    nodes = {role: node for role, node in nodes.items() if node and role != "segments"}
    if any(map(_is_from_bundle, nodes.values())):
        stored[PENDING] = {}
        for role, drawn in stored.get("drawn", {}).items():
            if (node := nodes.get(role)) is None:
                stored[PENDING][role] = None
            else:
                moved = not drawing.same_points(points := drawing.points_of(node), np.array(drawn))
                stored[PENDING][role] = node.GetName(), points.tolist() if moved else None
                stored["edited"] |= moved
        write_stored(record_node, stored)
    for role, node in nodes.items():
        record_node.RemoveNodeReferenceIDs(OUTPUT + role)
        remove_node(node)


def filing(stored: Document) -> Destination:
    source = Path(stored["source"])
    own = filing_of(source if source.is_absolute() else None, stored["source"], stored["signature"])
    return Destination(stored["source"], stored.get("case", own.case), stored.get("fingerprint", ""))


def decisions(
    stored: Document, measured: Screening | Measurement, changes: Sequence[Change]
) -> tuple[Decision, ...]:
    if not stored["edited"]:
        return ()
    return (new_decision(measured, UNNAMED_READER, changes=changes, note="corrected in 3D Slicer"),)


def _is_from_bundle(node: Node) -> bool:
    """Slicer leaves the nodes that it has unpacked, and no others, with relative file names."""
    storage = node.IsA("vtkMRMLStorableNode") and node.GetStorageNode()
    return bool(storage and storage.GetFileName()) and not Path(storage.GetFileName()).is_absolute()
