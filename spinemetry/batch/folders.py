"""Which folder a case's result lives in, and what becomes of those that earlier runs left."""

import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spinemetry.batch.cases import Case, folder_name, is_case_name
from spinemetry.batch.resuming import is_of, stored_document
from spinemetry.cases.replacing import keep_corrections
from spinemetry.cases.result_file import FORMAT, kind_of, read_document, set_mode, write_document
from spinemetry.cases.storage import DECISIONS, FAILURE, FOLDER_MODE, REPLACED, RESULT, make_folder
from spinemetry.errors import InputError

_MERGED = "merged-"


def with_folder(case: Case, kind: str, out: Path) -> Case:
    """One file may be a case of both kinds. The plain name is a CT's, unless a film has it from format 1."""
    plain, own = case.name, folder_name(case.place, case.study, kind)
    if case.folder or ((out / plain).exists() and not (out / own).exists() and _holds(out / plain, kind)):
        return case
    is_free = kind == "ct" and not (out / plain).exists() and not (out / own).exists()
    return case if is_free else replace(case, folder=own)


def _holds(folder: Path, kind: str) -> bool:
    """Whether a folder has nothing of the other kind."""
    with suppress(InputError):
        return kind_of(read_document(folder / RESULT)) == kind
    with suppress(InputError):
        return read_document(folder / FAILURE).get("kind", kind) == kind
    return True


def gather_studies(cases: Sequence[Case], inputs: Sequence[Path], out: Path) -> None:
    """A study's place moves when it gains or loses a folder. Bring its earlier results to its new one."""
    unclaimed = {path.name for path in out.iterdir()} - {case.name for case in cases}
    roots = {*inputs, *(path.parent for path in inputs if path.is_file())}
    for case in (case for case in cases if case.uids and unclaimed):
        for name in sorted(
            unclaimed & {folder_name(str(place), case.study) for place in _places(case, roots)}
        ):
            with suppress(InputError):
                if (
                    (document := stored_document(out / name))
                    and kind_of(document) == "ct"
                    and is_of(document, case)
                ):
                    _merge(out / name, out / case.name)
                    unclaimed.remove(name)


def _places(case: Case, roots: set[Path]) -> Iterator[Path]:
    """Each file of a study, and each folder from there up to the input."""
    files = [part.container / name for part in case.parts for name in part.names]
    yield from files
    for folder in {file.parent for file in files}:
        for place in (folder, *folder.parents):
            yield place
            if place in roots:
                break


def _merge(earlier: Path, folder: Path) -> None:
    if not folder.exists():
        earlier.rename(folder)
        return
    keep_corrections(earlier)
    if (earlier / DECISIONS).exists():
        shutil.copytree(earlier / DECISIONS, folder / DECISIONS, dirs_exist_ok=True)
    earlier.rename(folder / f"{_MERGED}{time.time_ns()}")


def set_aside(folder: Path, names: Sequence[str], scan: str) -> Path:
    """Move what belongs to a scan that has been replaced into a folder within, named by that scan's mark."""
    keep_corrections(folder)
    aside = folder / f"{REPLACED}{scan.strip('?')}-{time.time_ns()}".replace("--", "-")
    make_folder(aside)
    for name in (DECISIONS, *names, RESULT):
        with suppress(FileNotFoundError):
            (folder / name).rename(aside / name)
    return aside


def take_back(folder: Path, scan: str) -> None:
    """A scan that was replaced has come back, and so do the decisions about it."""
    for decisions in folder.glob(f"{REPLACED}{scan}-*/{DECISIONS}"):
        shutil.copytree(decisions, folder / DECISIONS, dirs_exist_ok=True)


def close_to_others(out: Path) -> None:
    """The cases of format 1 were open to every user of the machine."""
    with os.scandir(out) as entries:
        for entry in (entry for entry in entries if is_case_name(entry.name) and entry.is_dir()):
            if entry.stat().st_mode & stat.S_IRWXO:
                set_mode(Path(entry.path), FOLDER_MODE)


def store_failure(folder: Path, case: Case, kind: str, reason: str, trace: str | None = None) -> None:
    """Beside a result, it tells why that wasn't redone."""
    make_folder(folder)
    failure = {"format": FORMAT, "kind": kind, "source": case.source, "reason": reason, "trace": trace}
    write_document(folder / FAILURE, {**failure, "scan": dict(case.identifiers)})


def forget_failures(out: Path, kind: str, inputs: Sequence[Path], cases: set[str]) -> None:
    """Drop the failures under these inputs that are no longer cases: they were mended or removed."""
    for path in list(out.glob(f"*/{FAILURE}")):
        if path.parent.name in cases or any(other != path for other in path.parent.iterdir()):
            continue
        with suppress(InputError, KeyError):
            source = Path(read_document(path)["source"])
            if _holds(path.parent, kind) and any(source.is_relative_to(root) for root in inputs):
                shutil.rmtree(path.parent)
