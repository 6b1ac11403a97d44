"""A case as it lies in its folder: what was measured, what was decided, and the result of both."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from spinemetry.cases.applying import as_read
from spinemetry.cases.comparison import comparison_of
from spinemetry.cases.ct_outlines import with_vertebrae
from spinemetry.cases.decision_files import read_decisions
from spinemetry.cases.decisions import Decision, standing
from spinemetry.cases.images import read_film_picture, read_slabs
from spinemetry.cases.migration import measured_and_changes
from spinemetry.cases.places import extent_of, flagged_places
from spinemetry.cases.plain_data import to_plain
from spinemetry.cases.priors import Prior, earlier_folders
from spinemetry.cases.result_file import Document, digest, kind_of, read_document
from spinemetry.cases.storage import FAILURE, REPORT, RESULT, checksum, is_edited
from spinemetry.endplates.result import Measurement
from spinemetry.errors import InputError
from spinemetry.fractures.result import Screening
from spinemetry.localisation.spine import Spine
from spinemetry.result import Status

UNNAMED_READER = "A reader"
"""Of corrections that were made in `result.json`, which doesn't say by whom."""


@dataclass(frozen=True, eq=False)
class StoredCase:
    folder: Path
    document: Document
    """The content of `result.json`."""
    edited: bool
    """Whether someone has changed that file."""
    measured: Any
    """A `Screening` or a `Measurement`."""
    decisions: tuple[Decision, ...]
    """In order, with those that were undone."""
    result: Any
    """What was measured, with the decisions applied and the earlier studies compared."""

    @property
    def kind(self) -> str:
        return kind_of(self.document)

    @property
    def source(self) -> str:
        return str(self.document.get("source", self.folder))

    @property
    def standing(self) -> tuple[Decision, ...]:
        return standing(self.decisions)

    @property
    def status(self) -> Status:
        return self.result.status

    @property
    def version(self) -> str:
        """Changes when what was measured does."""
        return checksum(self.document.get("measured", self.document))


def load(case_folder: str | PathLike[str]) -> Screening | Measurement:
    """The result of a stored case, as `screen` or `cobb` returned it, with the readers' decisions applied."""
    try:
        return open_case(case_folder, pictures=True).result
    except InputError:  # damaged images cost only the pictures, and any other fault comes again
        return open_case(case_folder).result


def compare(
    earlier: Screening | Measurement | str | PathLike[str],
    later: Screening | Measurement | str | PathLike[str],
) -> Any:
    """What has changed from one CT to another, or from one film to another: results, or folders of cases.

    It is a `Comparison` or a `FilmComparison`, each of whose `changes` has a status. Where the spines can't
    be matched, nothing is compared and `reason` says why.
    """
    results: list[Any] = [
        open_case(s).result if isinstance(s, str | PathLike) else s for s in (earlier, later)
    ]
    return comparison_of(*results)


def open_case(
    case_folder: str | PathLike[str], pictures: bool = False, priors: bool = True, all_decisions: bool = True
) -> StoredCase:
    """With `pictures` the results have their slab or film, and with `priors` their comparison.

    Without `all_decisions`, one that can't be read is passed over.
    """
    path = _result_file(case_folder)
    folder, document = path.parent, read_document(path)
    edited = is_edited(document)
    try:
        measured, changes = measured_and_changes(document, edited)
    except (InputError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error
    decisions = read_decisions(folder, all_decisions)
    name = f"edited-{digest(to_plain(changes))[:12]}"
    if edited and name not in (decision.id for decision in decisions):
        time = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
        number = max((decision.number for decision in decisions), default=0) + 1
        seen, extent = flagged_places(measured), extent_of(measured)
        note = "" if changes else f"corrected {RESULT}"
        decisions += (
            Decision(name, number, UNNAMED_READER, time, note, tuple(changes), seen, extent=extent),
        )
    if priors:
        measured = replace(measured, priors=_priors_of(folder))
    if pictures:
        measured = with_pictures(measured, folder)
    return StoredCase(folder, document, edited, measured, decisions, as_read(measured, decisions))


def _priors_of(folder: Path) -> tuple[Prior, ...]:
    """A case's earlier studies, the latest first. One that can't be opened has a failed row of its own."""
    priors: tuple[Prior, ...] = ()
    for earlier in reversed(earlier_folders(folder.resolve())):
        with suppress(InputError):
            case = open_case(earlier, priors=False, all_decisions=False)
            own = {path.name for path in earlier_folders(earlier)}
            measured = replace(case.measured, priors=tuple(prior for prior in priors if prior.case in own))
            priors = (Prior(as_read(measured, case.decisions), earlier.name), *priors)
    return priors


def case_folder_of(place: str | PathLike[str]) -> Path:
    """A case may be named by its folder, or by its `result.json` or report."""
    path = Path(place).expanduser().resolve()
    return path.parent if path.name in (RESULT, REPORT) else path


def _result_file(place: str | PathLike[str]) -> Path:
    folder = case_folder_of(place)
    with suppress(OSError):  # reading the file will name the cause
        if not (folder / RESULT).exists() and (folder / FAILURE).exists():
            raise InputError(f"{place}: this case failed: {read_document(folder / FAILURE).get('reason')}")
        if not (folder / RESULT).exists() and (inside := next(folder.glob(f"*/{RESULT}"), None)):
            raise InputError(f"{place} holds cases, but isn't one. Name one of them, such as {inside.parent}")
    return folder / RESULT


def with_pictures(result: Screening | Measurement, folder: Path) -> Screening | Measurement:
    if isinstance(result, Measurement):
        picture = read_film_picture(folder)
        return replace(result, film=replace(picture.as_radiograph(), info=result.scan) if picture else None)
    slabs = read_slabs(folder)
    if len(slabs) != len(result.parts):
        return result
    parts = tuple(
        with_vertebrae(replace(part, spine=Spine(slab, ()) if slab else None), part.vertebrae)
        for part, slab in zip(result.parts, slabs, strict=True)
    )
    return replace(result, series=parts) if result.series else parts[0]
