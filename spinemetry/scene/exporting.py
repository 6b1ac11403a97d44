"""From a record to a case in a folder of results."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spinemetry.batch.cases import folder_name
from spinemetry.cases.decision_files import save_decision
from spinemetry.cases.images import IMAGES
from spinemetry.cases.plain_data import to_plain
from spinemetry.cases.replacing import store
from spinemetry.cases.result_file import digest, document_as_read
from spinemetry.cases.storage import REPORT, make_folder
from spinemetry.cases.stored_case import StoredCase, open_case
from spinemetry.errors import InputError
from spinemetry.reports.case_files import case_files, update
from spinemetry.reports.results_folder import make_results_folder
from spinemetry.scene.modules import Node
from spinemetry.scene.state import LEFT_OUT, Destination
from spinemetry.scene.volumes import dicom_file_of, file_of, voxels_of

_OF_A_BATCH = ("segmentation", "slices", "dicom", "masks")


def filing_for(subject: Node, signature: Sequence[float]) -> Destination:
    """A DICOM file is often named by its UID, and its node by its header, so neither names a folder."""
    if dicom := dicom_file_of(subject):
        is_one_image = subject.IsA("vtkMRMLVolumeNode") and min(voxels_of(subject).shape[:3]) == 1
        return filing_of(None, str(dicom if is_one_image else dicom.parent), signature)
    path = file_of(subject)
    return filing_of(path, str(path or subject.GetName()), signature)


def filing_of(path: Path | None, source: str, signature: Sequence[float]) -> Destination:
    return Destination(source, folder_name(str(path or "volume"), digest(list(signature))))


def stored_fields(case: StoredCase) -> dict[str, Any]:
    """The fields of a record's state that a stored case gives."""
    filing = Destination(case.source, case.folder.name, str(case.document.get("fingerprint", "")))
    return {"filing": filing, "measured": case.measured, "decisions": case.decisions}


def export(result: Any, filing: Destination, out: Path) -> Path:
    """Write the case's folder and the worklist as the command line does. Returns the report's path."""
    out = out.expanduser().absolute()
    folder, measured = out / filing.case, result.measured or result
    make_results_folder(out)
    summary, files = case_files(result, filing.source, filing.case)
    document = summary | document_as_read(result, filing.source)
    if same := _case_holding(folder, measured):  # it may have slices, masks and DICOM files that we lack
        del files[IMAGES]
        document |= {key: same.document[key] for key in _OF_A_BATCH if key in same.document}
    make_folder(folder)
    for decision in result.decisions:
        save_decision(folder, decision)
    store(folder, document, files, filing.fingerprint)
    update(folder)
    return folder / REPORT


def _case_holding(folder: Path, measured: Any) -> StoredCase | None:
    with suppress(InputError):
        case = open_case(folder, priors=False)
        if (folder / IMAGES).exists() and to_plain(case.measured, LEFT_OUT) == to_plain(measured, LEFT_OUT):
            return case
    return None
