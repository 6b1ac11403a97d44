"""Bring one case's folder up to date. This runs in a worker."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from spinemetry.batch import folders
from spinemetry.batch.cases import Case
from spinemetry.batch.corrections import (
    Anchored,
    corrections_in,
    record_corrections,
    show_corrections,
    without_corrections,
)
from spinemetry.batch.fingerprint import Settings
from spinemetry.batch.resuming import Plan, plan_for, stored_document
from spinemetry.batch.tasks import ScreenTask, Task
from spinemetry.cases.priors import LINKS
from spinemetry.cases.replacing import keep_result, store
from spinemetry.cases.storage import DECISIONS, FAILURE, KEY_PICTURE, REPORT, REPORT_DICOM, RESULT, is_edited
from spinemetry.errors import InputError
from spinemetry.progress import Progress
from spinemetry.reports.results_folder import ENTRY, ResultsFolder
from spinemetry.reports.worklist import Row

_EXTRAS = {
    "dicom": (REPORT_DICOM, KEY_PICTURE),
    "masks": ("bodies.nii.gz", "bodies.dcm", "bodies-[2-9].nii.gz", "bodies-[2-9].dcm"),
}


def update_case(
    task: Task, out: Path, settings: Settings, case: Case, progress: Progress
) -> tuple[Row, bool]:
    """Returns its row, and whether the stored result still held."""
    folder = out / case.name
    if case.error:
        if case.stamp and (folder / RESULT).exists():
            _make_way(folder, plan_for(folder, case, task, settings))
        raise InputError(case.error)
    plan = plan_for(folder, case, task, settings)
    # A killed run leaves these. In a finished case, any other may be a file that a reader is saving now.
    for leftover in folder.glob(".*.partial" if plan.redo else f".{ENTRY}.*.partial"):
        leftover.unlink(missing_ok=True)
    if plan.redo:
        _redo(task, folder, case, plan, progress)
    elif plan.hindrance:
        folders.store_failure(folder, case, task.kind, plan.hindrance)
    else:
        (folder / FAILURE).unlink(missing_ok=True)
    if corrections_in(task.options) or (plan.redo and (folder / DECISIONS).exists()):
        try:
            record_corrections(folder, task.options, _anchored(task, case, folder, progress))
        except InputError as error:
            raise InputError(f"{case.source}: {error}") from error
        show_corrections(folder)
    return ResultsFolder(out).row(case.name), not plan.redo


def _anchored(task: Task, case: Case, folder: Path, progress: Progress) -> "Anchored | None":
    """With the case's mask only if its result was made with it."""
    if not isinstance(task, ScreenTask):
        return None
    mask = case.mask if "segmentation" in (stored_document(folder) or {}) else None
    return partial(task.anchored, replace(case, mask=mask), progress=progress)


def _redo(task: Task, folder: Path, case: Case, plan: Plan, progress: Progress) -> None:
    """Extra files that the case had are made again, although this run may not have asked for them."""
    had = [name for name in _EXTRAS if hasattr(task, name) and _extra_files(folder, name)]
    task = replace(task, options=without_corrections(task.options), **dict.fromkeys(had, True))  # type: ignore[arg-type, type-var]
    notes = _make_way(folder, plan)
    document, files = task.run(replace(case, notes=notes, was_alert=plan.is_alert), progress)
    if isinstance(report := files.get(REPORT_DICOM), bytes) and (folder / REPORT_DICOM).exists():
        from spinemetry.reports.dicom_out import superseding

        files[REPORT_DICOM] = superseding(report, folder / REPORT_DICOM)
    for path in _extra_files(folder, *_EXTRAS):
        if path.name not in files:
            path.unlink(missing_ok=True)
    asked = {name: name in task.extras for name in _EXTRAS if hasattr(task, name)}
    store(folder, document | asked, files, str(plan.fingerprint))


def _make_way(folder: Path, plan: Plan) -> tuple[str, ...]:
    """See that nothing answers for pixels that it didn't come from, even if this run fails.

    Returns what the new result should say of it.
    """
    from spinemetry.cases.images import IMAGES

    document = stored_document(folder)
    notes: tuple[str, ...] = ()
    if plan.first_corrections:
        with suppress(InputError):  # they named no vertebra of the result, so there is nothing to keep
            record_corrections(folder, plan.first_corrections)
    if document and plan.input_changed:
        was_read = is_edited(document) or (folder / DECISIONS).exists()
        if plan.other_images and was_read and plan.earlier:
            names = [REPORT, IMAGES, *(path.name for path in _extra_files(folder, *_EXTRAS))]
            aside = folders.set_aside(folder, names, plan.earlier.scan or plan.earlier.mask)
            notes = (f"The input was replaced. The result that a reader had worked on is in {aside.name}.",)
        elif plan.other_images or _is_cleared(folder):
            keep_result(folder)
            for path in (
                folder / RESULT,
                folder / REPORT,
                *_extra_files(folder, *_EXTRAS if plan.other_images else ()),
            ):
                path.unlink(missing_ok=True)
    if plan.other_images:
        (folder / LINKS).unlink(missing_ok=True)
    folders.take_back(folder, plan.fingerprint.scan or plan.fingerprint.mask)
    return notes


def _is_cleared(folder: Path) -> bool:
    """As its row shows it, with whatever readers have decided."""
    from spinemetry.cases.stored_case import open_case

    with suppress(InputError):
        return open_case(folder).result.verdict == "no_fracture_found"
    return False


def _extra_files(folder: Path, *extras: str) -> list[Path]:
    return [path for extra in extras for pattern in _EXTRAS[extra] for path in folder.glob(pattern)]
