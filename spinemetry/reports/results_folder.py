"""A folder of results: its list of cases, and the files that are derived from them.

No lock is taken, since a shared drive may have none and a killed process would leave it behind. Each file is
replaced whole, and a writer who finds afterwards that another was at work looks at the cases again, so the
last one leaves the files right.
"""

# What is done for each of many thousand cases uses plain strings, since pathlib's objects are slow.
# ruff: noqa: PTH116, PTH123, PTH208

import json
import logging
import os
import threading
from contextlib import suppress
from dataclasses import replace
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from spinemetry.cases.priors import LINKS, Visit, earlier_cases, earlier_folders, link_studies, visit_of
from spinemetry.cases.result_file import FILE_MODE, Document, digest, read_document, set_mode, write_whole
from spinemetry.cases.storage import (
    CHECKSUMS,
    DECISIONS,
    FAILURE,
    REPLACED,
    REPORT,
    RESULT,
    WORKLIST,
    make_folder,
)
from spinemetry.errors import InputError
from spinemetry.reports.entry import Entry
from spinemetry.reports.measurement_tables import COLUMNS as TABLES
from spinemetry.reports.measurement_tables import table_heading
from spinemetry.reports.worklist import (
    COLUMNS,
    Row,
    failed_row,
    with_last_known,
    worklist_csv,
    worklist_line,
    worst_first,
)
from spinemetry.version import VERSION

INDEX, REFERRALS = "index.html", "referrals.csv"
ENTRY = ".entry.json"
"""In each case, what it adds to the lists and tables, so that only a case that has changed is opened."""
_LAYOUT = digest(VERSION, COLUMNS, TABLES)[:8]
_STAMPED = (RESULT, FAILURE, REPORT, LINKS)
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What an edited result may raise, far from where it was read. One case must not cost the whole list."""
_MOST_CHECKSUMS, _MOST_PASSES = 2000, 5


def make_results_folder(out: Path) -> None:
    """Never empty, so that a search of the inputs around it doesn't take it for a failed export."""
    make_folder(out)
    if not (out / CHECKSUMS).exists():
        _note_checksums(out, [])


class ResultsFolder:
    """It remembers what it has read, so a program that asks often should keep one. Threads may share it."""

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.out = Path(out)
        self._entries: dict[str, Entry] = {}
        self._writing = threading.Lock()

    def rows(self) -> list[Row]:
        """Every case, whichever run made it, worst first."""
        return worst_first(entry.row for entry in self._sweep().values())

    def row(self, name: str) -> Row:
        if (entry := self._entry(name, {})) is None:
            raise InputError(f"{self.out / name}: no such case")
        return entry.row

    def refresh(self) -> list[Row]:
        """Bring every report, list and table up to date. A list or table that someone has edited is kept."""
        with self._writing:
            written = None
            for _ in range(_MOST_PASSES):
                noted = _checksums(self.out)
                entries = self._sweep()
                if entries == written:
                    break
                entries |= self._entries_of(self._link(entries))
                stale = [name for name, entry in entries.items() if entry.stale]
                for name in stale:
                    self.redraw(name)
                written = entries | self._entries_of(stale)
                ours = self._write_lists(written)
                if _checksums(self.out) == noted + ours:  # nobody else has written meanwhile
                    break
        return worst_first(entry.row for entry in entries.values())

    def redraw(self, name: str) -> None:
        """Bring one case's own files up to date. One that can't be must not hold up the others."""
        from spinemetry.reports.redrawing import redraw

        try:
            redraw(self.out / name)
        except (InputError, OSError, *_MISSHAPEN) as error:
            logging.getLogger(__name__).warning("The report of %s is out of date: %s", name, error)

    def _link(self, entries: dict[str, Entry]) -> list[str]:
        """Link anew each case that has gained or lost an earlier study. Returns their names."""
        earlier = earlier_cases({name: entry.visit for name, entry in entries.items()})
        changed = {name: own for name, own in earlier.items() if list(entries[name].stamps)[1:] != own}
        try:
            link_studies(self.out, changed)
        except OSError as error:
            logging.getLogger(__name__).warning("Some studies couldn't be linked: %s", error)
        return list(changed)

    def _sweep(self) -> dict[str, Entry]:
        try:
            with os.scandir(self.out) as scan:
                names = sorted(item.name for item in scan if item.is_dir())
        except OSError as error:
            raise InputError(f"{self.out}: {error.strerror}") from error
        return self._entries_of(names)

    def _entries_of(self, names: list[str]) -> dict[str, Entry]:
        stamps: dict[str, str] = {}
        return {name: entry for name in names if (entry := self._entry(name, stamps))}

    def _entry(self, name: str, stamps: dict[str, str]) -> Entry | None:
        """From memory, from the case's folder, or else worked out anew. None if it is no case."""

        def stamp(case: str) -> str:
            if case not in stamps:
                stamps[case] = _stamp(f"{self.out}/{case}", case)
            return stamps[case]

        def is_current(entry: Entry | None) -> bool:
            return bool(
                entry and name in entry.stamps and all(stamp(c) == s for c, s in entry.stamps.items())
            )

        if not stamp(name):
            return None
        entry = self._entries.get(name)
        if not is_current(entry) and not is_current(entry := _read_entry(f"{self.out}/{name}/{ENTRY}")):
            folder = self.out / name
            before = {case.name: stamp(case.name) for case in (folder, *earlier_folders(folder))}
            entry = _new_entry(folder)
            row = replace(entry.row, case=name)  # a link to a case goes by its own name
            entry = replace(entry, row=row, line=worklist_line(row), stamps=before)
            if entry.row.verdict == "failed":  # never remembered, since its cause may pass and leave no mark
                return entry
            with suppress(OSError):  # a folder that we may only read is listed all the same
                write_whole(folder / ENTRY, json.dumps(entry, default=vars))
        assert entry is not None
        self._entries[name] = entry
        return entry

    def _write_lists(self, entries: dict[str, Entry]) -> list[str]:
        """Returns their checksums."""
        from spinemetry.reports.index_page import index_page
        from spinemetry.reports.liaison import referrals_csv

        rows = worst_first(entry.row for entry in entries.values())
        texts = {WORKLIST: worklist_csv(rows, lambda row: entries[row.case].line), INDEX: index_page(rows)}
        if any(row.kind == "ct" for row in rows) or (self.out / REFERRALS).exists():
            texts[REFERRALS] = referrals_csv(rows)
        for table in TABLES:
            lines = [entry.tables[table] for entry in entries.values() if table in entry.tables]
            if lines or (self.out / table).exists():
                texts[table] = "".join([table_heading(table), *lines])
        return _replace_ours(self.out, {name: text.encode(errors="replace") for name, text in texts.items()})


def _stamp(folder: str, name: str) -> str:
    """Changes whenever a case's entry may. Empty for a folder that is no case."""
    marks: list[Any] = []
    try:
        files = os.listdir(folder)
        for file in _STAMPED:
            if file in files:
                status = os.stat(f"{folder}/{file}")
                marks += [file, status.st_size, status.st_mtime_ns // 1000]  # as fine as SMB keeps it
        if DECISIONS in files:
            marks += sorted(os.listdir(f"{folder}/{DECISIONS}"))
    except FileNotFoundError:
        return ""
    except OSError as error:
        return str(error.strerror)
    return f"{_LAYOUT} {name} {marks}" if RESULT in files or FAILURE in files else ""


def _read_entry(path: str) -> Entry | None:
    try:
        with open(path, "rb") as file:
            fields = json.loads(file.read())
        visit = fields["visit"] and Visit(**fields["visit"] | {"patient": tuple(fields["visit"]["patient"])})
        return Entry(**fields | {"row": Row(**fields["row"]), "visit": visit})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _new_entry(folder: Path) -> Entry:
    """A finding must not vanish because its scan is out of reach today, so a result outranks a failure."""
    try:
        failure = _failure(folder)
        if failure and not (folder / RESULT).exists():
            return Entry(_failed(folder, failure))
        from spinemetry.reports.redrawing import entry_of

        entry = entry_of(folder)
    except (InputError, OSError) as error:
        return _unreadable(folder, str(error))
    except _MISSHAPEN as error:
        return _unreadable(folder, f"{folder / RESULT}: its values don't fit: {error}")
    if not failure:
        return entry
    reason = f"{entry.row.reason} Not redone: {failure.get('reason')}".strip()
    return replace(entry, row=replace(entry.row, reason=reason))


def _failure(folder: Path) -> Document | None:
    try:
        return read_document(folder / FAILURE) if (folder / FAILURE).exists() else None
    except InputError as error:
        return {"source": str(folder), "reason": str(error)}


def _unreadable(folder: Path, reason: str) -> Entry:
    """With as much as can be told of whose case it is. Later studies are still compared with its result."""
    document = {}
    with suppress(InputError):
        document = read_document(folder / RESULT)
    return Entry(
        _failed(folder, {"source": str(folder), **document, "reason": reason}), visit=visit_of(document)
    )


def _failed(folder: Path, failure: Document) -> Row:
    """A confirmed patient stays on the nurse's list, by the decisions that can be read or by the last row."""
    row = failed_row(folder.name, failure)
    with suppress(InputError, OSError, *_MISSHAPEN):
        if not (folder / RESULT).exists() and not (folder / DECISIONS).exists():
            if not any(folder.glob(f"{REPLACED}*")):
                return row
            from spinemetry.reports.redrawing import with_replaced

            return with_replaced(row, folder)
        from spinemetry.cases.decision_files import read_decisions
        from spinemetry.reports.case_row import as_decided

        row = as_decided(row, read_decisions(folder, every_one=False))
    last = _read_entry(f"{folder}/{ENTRY}")
    return with_last_known(row, last.row if last else None)


def _replace_ours(out: Path, contents: dict[str, bytes]) -> list[str]:
    """A checksum is noted before its file is written, and looked for after a file is read."""
    sums = {name: sha256(content).hexdigest() for name, content in contents.items()}
    _note_checksums(out, list(sums.values()))
    errors = []
    for name, content in contents.items():
        try:
            _replace(out / name, content, sums[name])
        except OSError as error:  # Windows won't replace a table that is open in a spreadsheet
            errors.append(error)
    if errors:
        raise errors[0]
    return list(sums.values())


def _replace(path: Path, content: bytes, checksum: str) -> None:
    with suppress(FileNotFoundError):
        with path.open("rb") as file:
            present = file_digest(file, sha256).hexdigest()
        if present == checksum:
            return
        if present not in _checksums(path.parent):
            path.rename(path.with_stem(f"{path.stem}-edited-{path.stat().st_mtime_ns}"))
    write_whole(path, content)


def _checksums(out: Path) -> list[str]:
    return (out / CHECKSUMS).read_text(errors="replace").split() if (out / CHECKSUMS).exists() else []


def _note_checksums(out: Path, checksums: list[str]) -> None:
    """They are appended, so that two writers don't lose each other's, and the oldest are dropped in time."""
    path, noted = out / CHECKSUMS, _checksums(out)
    if len(noted) > _MOST_CHECKSUMS or (noted and not os.access(path, os.W_OK)):
        write_whole(path, "\n".join(noted[-_MOST_CHECKSUMS // 2 :]))
    with path.open("a") as file:
        file.write("".join(f"\n{checksum}" for checksum in checksums))
    set_mode(path, FILE_MODE)
