"""`result.json`: what was measured, under the result's own names, with where it came from."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from spinemetry.cases.plain_data import to_plain
from spinemetry.errors import InputError
from spinemetry.version import VERSION

FORMAT = 2
FILE_MODE = 0o660
"""Results name patients, so they are for the owner's group alone, whose readers all write decisions."""
_NOT_STORED = {
    *("spine", "film"),  # pixels
    *("priors", "comparison"),  # with whatever earlier studies there are on loading
    *("status", "decisions", "measured", "reader", "measured_finding", "measured_grade"),  # from decisions
}

Document = dict[str, Any]


class NewerFormat(InputError):
    """A later release's file, which is neither ours to judge nor to replace."""


def result_document(result: Any, source: str) -> Document:
    """A `Screening` or a `Measurement` as plain data."""
    fields = to_plain(result, _NOT_STORED)
    return {"format": FORMAT, "kind": kind_of(fields), "source": source, "software": VERSION, **fields}


def document_as_read(result: Any, source: str) -> Document:
    """The same with the decisions and the comparison in it, and with what was measured under "measured"."""
    document = result_document(result, source)
    if not result.measured:
        return document
    if any(vertebra.reader for vertebra in getattr(result, "vertebrae", ())):
        document["measured_verdict"] = result.measured.verdict
        for fields, vertebra in zip(document["vertebrae"], result.vertebrae, strict=True):
            grades = (vertebra.measured_grade, vertebra.grade) if vertebra.reader else (vertebra.grade, None)
            fields["measured_grade"], fields["reader_grade"] = grades
    return document | {"measured": result_document(result.measured, source)}


def kind_of(document: Document) -> str:
    return "radiograph" if "endplates" in document else "ct"


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str, sort_keys=True).encode()).hexdigest()


def write_document(path: Path, document: Document) -> None:
    write_whole(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_document(path: Path, known_format: int = FORMAT) -> Document:
    try:
        document = json.loads(path.read_bytes())
        newer = document["format"] > known_format
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not written by Spinemetry") from error
    if newer:
        raise NewerFormat(f"{path}: format {document['format']} needs a newer Spinemetry")
    return document


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all, even if the disk fills or the power fails."""
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, FILE_MODE)) as file:
            set_mode(partial, FILE_MODE)
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def set_mode(path: Path, mode: int) -> None:
    """Set the mode whatever the umask. A drive with no modes, or another user's folder, keeps its own."""
    with suppress(OSError):
        path.chmod(mode)
