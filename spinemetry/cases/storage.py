"""The files of a case's folder, and how an edited result is told from ours."""

import json
import os
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

from spinemetry.cases.result_file import (
    Document,
    digest,
    set_mode,
    write_document,
)

RESULT, FAILURE, PREVIOUS, REPORT = "result.json", "failure.json", "previous-result.json", "report.html"
DECISIONS, REPORT_DICOM, KEY_PICTURE = "decisions", "report.dcm", "key-picture.dcm"
WORKLIST = "worklist.csv"
CHECKSUMS = ".worklist-checksums"
"""Of the lists and tables that we wrote, by which one that someone has edited is told."""
REPLACED = "replaced-"
"""So begins the name of a folder within a case, which holds what was decided of images that were replaced."""
SEALED = ("level", "grade", "finding")
FOLDER_MODE = 0o2770
"""As for the files, and whatever any reader writes there belongs to the folder's group."""


def make_folder(folder: Path) -> None:
    """A folder that already holds something keeps the permissions that its owner gave it."""
    folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    with os.scandir(folder) as entries:
        if next(entries, None) is None:
            set_mode(folder, FOLDER_MODE)


def is_results_folder(out: Path) -> bool:
    return (out / CHECKSUMS).exists() or (out / WORKLIST).exists()


def case_folders(out: Path) -> list[Path]:
    """The cases in a folder of results that have a result."""
    return sorted(path.parent for path in out.glob(f"*/{RESULT}"))


def checksum(document: Document) -> str:
    return digest({key: value for key, value in document.items() if key != "checksum"})[:16]


def is_edited(document: Document) -> bool:
    """Whether someone has changed a `result.json` since it was stored."""
    return document.get("checksum") != checksum(document)


def write_result(folder: Path, document: Document) -> None:
    """With a checksum that tells whether it has been edited, and a seal that tells what an edit replaced."""
    words = [[v.get(key) for key in SEALED] for v in document.get("vertebrae", ())]
    document = {**document, "seal": b64encode(json.dumps([document.get("verdict"), words]).encode()).decode()}
    write_document(folder / RESULT, {**document, "checksum": checksum(document)})


def unsealed(document: Document) -> tuple[Any, list[Document]] | None:
    """The verdict, and each vertebra's SEALED fields, as they were stored. Format 1 has no seal."""
    if "seal" not in document:
        return None
    verdict, words = json.loads(b64decode(document["seal"]))
    return verdict, [dict(zip(SEALED, each, strict=True)) for each in words]
