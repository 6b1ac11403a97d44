"""The folder's cases as the server remembers them, so that no page waits for a large folder to be read."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from flask import abort, current_app

from spinemetry.cases.priors import is_identifying
from spinemetry.cases.storage import RESULT, is_results_folder
from spinemetry.errors import InputError
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.reports.worklist import Row
from spinemetry.review.query import Query

PATIENCE_S, MANY = 0.2, 2000
"""A list waits so long for the folder to be read again, or with many cases not at all."""
REST = 10
"""The folder isn't read again for so many times as long as that took."""
_LINKED = "It links to something outside the folder, which the reading page doesn't serve."


class CaseList:
    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self._folder = ResultsFolder(self.out)
        self._rows: dict[str, Row] = {}
        self._read_alone: set[str] = set()
        self._lock = threading.RLock()
        self._sweeping: threading.Thread | None = None
        self._due = 0.0
        self._sweep()
        if not self._rows and not is_results_folder(self.out):
            above = f" It is one case: name the folder above it, {self.out.parent}" * (out / RESULT).exists()
            raise InputError(f"{out} is not a folder of results, such as the --out of screen or cobb.{above}")

    def rows(self, exact: bool = False) -> list[Row]:
        """Worst first, with what others have screened and decided: all of it if `exact`, or else soon."""
        with self._lock:
            idle = not (self._sweeping and self._sweeping.is_alive())
            if idle and (exact or time.monotonic() > self._due):
                self._sweeping = threading.Thread(target=self._sweep, daemon=True)
                self._sweeping.start()
        if self._sweeping:
            self._sweeping.join(None if exact else PATIENCE_S * (len(self._rows) < MANY))
        return self._known()

    def current(self, row: Row) -> Row:
        """The row as it is on the disk now."""
        return row if row.verdict == "failed" else self.read(row.case) or row

    def read(self, name: str) -> Row | None:
        """Read one case again. It keeps its place, so that the order doesn't change under a reader."""
        with self._lock, suppress(InputError):  # it has been removed
            self._read_alone.add(name)
            self._rows[name] = _linked(name) if self._is_outside(self.out / name) else self._folder.row(name)
            return self._rows[name]
        return None

    def next_unread(self, after: str, query: Query) -> Row | None:
        """In the worklist's order, and round to its top. Cases that another reader has decided are passed."""
        rows = query.ordered(self._known())
        place = next((place for place, row in enumerate(rows) if row.case == after), None)
        for row in rows if place is None else rows[place + 1 :] + rows[:place]:
            if query.awaits_reading(row) and (now := self.read(row.case)) and query.awaits_reading(now):
                return now
        return None

    def studies_of(self, patients: list[Row]) -> dict[tuple[str, str], list[Row]]:
        """All the cases of these rows' patients, latest first, by `patient_key`."""
        ids = {row.patient_id for row in patients if is_identifying(row.patient_id)}
        studies: dict[tuple[str, str], list[Row]] = {}
        own = (row for row in self._known() if row.patient_id in ids and row.verdict != "failed")
        for row in sorted(own, key=lambda row: row.study_date, reverse=True):
            studies.setdefault(patient_key(row), []).append(row)
        return studies

    def folder_of(self, name: str) -> Path:
        """Only a case that lies in the folder, with all its files."""
        folder = self.out / name
        if "\0" in name or folder.resolve().parent != self.out or not (folder / RESULT).is_file():
            abort(404, "This folder has no such case.")
        if any(path.is_symlink() and self._is_outside(path) for path in folder.rglob("*")):
            abort(403, _LINKED)
        return folder

    def _is_outside(self, path: Path) -> bool:
        return not path.resolve().is_relative_to(self.out)

    def _known(self) -> list[Row]:
        with self._lock:
            return list(self._rows.values())

    def _sweep(self) -> None:
        start = time.monotonic()
        self._read_alone.clear()
        rows = {row.case: row for row in self._folder.rows()}
        with os.scandir(self.out) as items:
            for name in (item.name for item in items if item.is_symlink() and item.name in rows):
                if self._is_outside(self.out / name):
                    rows[name] = _linked(name)
        with self._lock:
            self._rows = rows
            for name in self._read_alone & rows.keys():  # they may have been decided meanwhile
                self.read(name)
        self._due = time.monotonic() + REST * (time.monotonic() - start)


def _linked(name: str) -> Row:
    return Row(name, name, "failed", reason=_LINKED)


def patient_key(row: Row) -> tuple[str, str]:
    return row.issuer_of_patient_id, row.patient_id


def listing() -> CaseList:
    """That of the request's application."""
    return current_app.config["LISTING"]
