"""Run a task over cases, skipping those that are finished."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spinemetry.batch import folders
from spinemetry.batch.cases import Case
from spinemetry.batch.finding import absolute, find_cases, with_masks
from spinemetry.batch.fingerprint import Settings
from spinemetry.batch.one_case import update_case
from spinemetry.batch.pool import Failure, Runner
from spinemetry.batch.resuming import plan_for
from spinemetry.batch.tasks import CobbTask, ScreenTask, Task, settings_of
from spinemetry.cases.priors import link_in_order
from spinemetry.cases.storage import make_folder
from spinemetry.errors import InputError
from spinemetry.imaging.files import check_present
from spinemetry.imaging.mask_pairs import masks_in
from spinemetry.progress import Progress, silent
from spinemetry.reports.page import plural
from spinemetry.reports.results_folder import ResultsFolder, make_results_folder
from spinemetry.reports.worklist import Row


class UsageError(InputError):
    """The options don't suit the inputs."""


@dataclass(frozen=True)
class Outcome:
    case: Case
    row: Row
    reused: bool = False

    @property
    def failed(self) -> bool:
        return self.row.verdict == "failed"


Report = Callable[[Outcome], None]


@dataclass(frozen=True)
class Batch:
    task: Task
    out: Path
    runner: Runner
    settings: Settings

    @classmethod
    def prepare(cls, task: Task, out: Path, runner: Runner) -> "Batch":
        """Fails at once, and not for each case, if the options or the folder are unusable."""
        [(_, settings)] = runner.map(settings_of, [task])
        if isinstance(settings, Failure):
            raise InputError(settings.message)
        make_results_folder(out)
        folders.close_to_others(out)
        return cls(task, absolute(out), runner, settings)

    def is_finished(self, case: Case) -> bool:
        return not plan_for(self.out / case.name, case, self.task, self.settings).redo

    def run(self, cases: Iterable[Case], progress: Progress = silent) -> Iterator[Outcome]:
        """Outcomes as they come. `progress` hears of the steps within cases."""
        update = partial(update_case, self.task, self.out, self.settings)
        for case, done in self.runner.map(update, cases, progress):
            if not isinstance(done, Failure):
                yield Outcome(case, *done)
            elif done.disk_full:
                raise InputError(f"{done.message}; make room, and the same command will finish the rest")
            else:
                reason = done.naming(case.source)
                folders.store_failure(self.out / case.name, case, self.task.kind, reason, done.trace)
                yield Outcome(case, Row(case.name, case.source, "failed", reason=reason))

    def list_cases(
        self, outcomes: Sequence[Outcome], rerun: Callable[[list[Case]], Iterable[Outcome]]
    ) -> list[Outcome]:
        """Write the worklist. Returns the outcomes that comparing with a prior has changed.

        A scan that only the comparison flags is run again, since it was stored without thin slices.
        """
        changed = self._listed(outcomes)
        if again := [each.case for each in changed if not self.is_finished(each.case)]:
            self._listed(list(rerun(again)))
        return changed

    def _listed(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        said = {outcome.case.name: _gist(outcome.row) for outcome in outcomes if not outcome.failed}
        # A worker has the slow libraries loaded already. If it fails, the cause shows here.
        [(_, rows)] = self.runner.map(partial(_list_cases, self.out), [said])
        changed = _list_cases(self.out, said, silent) if isinstance(rows, Failure) else rows
        return [Outcome(each.case, changed[each.case.name]) for each in outcomes if each.case.name in changed]

    def list_what_is_done(self) -> None:
        """For a run that is cut short, whose workers may be gone."""
        with suppress(OSError, InputError):
            _list_cases(self.out, {}, silent)


def _list_cases(out: Path, said: dict[str, tuple], progress: Progress) -> dict[str, Row]:
    rows = ResultsFolder(out).refresh()
    return {row.case: row for row in rows if row.case in said and said[row.case] != _gist(row)}


def _gist(row: Row) -> tuple:
    return row.verdict, row.finding, row.change


def run_batch(
    task: Task,
    inputs: Sequence[Path],
    out: Path,
    runner: Runner,
    progress: Progress = silent,
    report: Report = lambda outcome: None,
) -> int:
    """Find the cases, run them and write the worklist. Returns how many failed."""
    batch, roots = Batch.prepare(task, out, runner), [absolute(path) for path in inputs]
    cases = find_cases(inputs, task.kind == "radiograph", runner, progress)
    if isinstance(task, ScreenTask):
        cases = _with_their_masks(cases, task)
    if task.one_case_only and len(cases) > 1:
        raise UsageError(f"{task.one_case_only} belongs to one case, but the inputs hold {len(cases)}")
    cases = [folders.with_folder(case, task.kind, batch.out) for case in cases]
    folders.gather_studies(cases, roots, batch.out)
    folders.forget_failures(batch.out, task.kind, roots, {case.name for case in cases})
    if isinstance(task, CobbTask) and task.in_order:
        visits = [batch.out / case.name for case in _one_for_each(roots, cases)]
        for folder in visits:
            make_folder(folder)
        return run_cases(batch, cases, progress, report, partial(link_in_order, visits))
    return run_cases(batch, cases, progress, report)


def _one_for_each(inputs: Sequence[Path], cases: Sequence[Case]) -> Iterator[Case]:
    for path in dict.fromkeys(inputs):
        if len(own := [case for case in cases if Path(case.place).is_relative_to(path)]) != 1:
            raise UsageError(f"--in-order takes one film for each input, but {path} holds {len(own)}")
        yield own[0]


def _with_their_masks(cases: list[Case], task: ScreenTask) -> list[Case]:
    if task.options.corners:  # they are points on the CT, so a mask beside it has no part to play
        return cases
    if not task.segmentation:
        return with_masks(cases, [])
    check_present(task.segmentation)
    paired = with_masks(cases, masks := masks_in(task.segmentation))
    if len(masks) == 1 and len(paired) > 1:
        raise UsageError(f"{task.segmentation} belongs to one case, but the inputs hold {len(paired)}")
    return paired


def run_cases(
    batch: Batch,
    cases: Sequence[Case],
    progress: Progress,
    report: Report,
    link: Callable[[], None] = lambda: None,
) -> int:
    """Run them and write the worklist, which lists what is done even if the run is cut short."""
    outcomes = []
    try:
        for outcome in batch.run(cases, progress if len(cases) == 1 else silent):
            outcomes.append(outcome)
            report(outcome)
            progress(plural(len(cases), "case"), len(outcomes) / len(cases))
    except BaseException:
        batch.list_what_is_done()
        raise
    link()
    for outcome in batch.list_cases(outcomes, batch.run):
        report(outcome)
    return sum(outcome.failed for outcome in outcomes)
