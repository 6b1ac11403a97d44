"""How a new result takes the place of an old one, without losing what a reader did to that."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from spinemetry.cases.result_file import (
    Document,
    NewerFormat,
    read_document,
    write_whole,
)
from spinemetry.cases.storage import FAILURE, PREVIOUS, RESULT, is_edited, make_folder, write_result
from spinemetry.errors import InputError


def store(folder: Path, document: Document, files: Mapping[str, str | bytes], fingerprint: str) -> None:
    """The result is written last, and the old one stays until then. Decisions are left as they are."""
    make_folder(folder)
    keep_result(folder)
    for name, content in files.items():
        write_whole(folder / name, content)
    write_result(folder, {**document, "fingerprint": fingerprint})
    (folder / FAILURE).unlink(missing_ok=True)


def keep_corrections(folder: Path) -> None:
    """Store the corrections in an edited `result.json` as decisions, so that they outlast that file."""
    from spinemetry.cases.decision_files import save_decision
    from spinemetry.cases.stored_case import open_case

    with suppress(InputError):  # of a damaged result, nothing can be understood
        for decision in open_case(folder, priors=False, all_decisions=False).decisions:
            save_decision(folder, decision)


def keep_result(folder: Path) -> None:
    """The next rerun replaces the previous result, so one that holds someone's work gets its own name."""
    path = folder / RESULT
    if not path.exists():
        return
    changed = path.stat().st_mtime_ns
    try:
        edited = is_edited(read_document(path))
    except NewerFormat:
        raise
    except InputError:
        name = f"damaged-result-{changed}.json"
    else:
        name = f"earlier-result-{changed}.json" if edited else PREVIOUS
        if edited:
            keep_corrections(folder)
    write_whole(folder / name, path.read_bytes())
