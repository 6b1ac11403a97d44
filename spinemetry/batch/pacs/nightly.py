"""One run over a PACS: what is new, what failed before, and what readers have decided since."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

from pydicom import Dataset

from spinemetry.batch.cases import Case, Part
from spinemetry.batch.pacs.query import Answer, find_patients_studies, find_studies, find_study, text
from spinemetry.batch.pacs.sending import has_unsent_decisions, send_case
from spinemetry.batch.pacs.server import PacsError, Server
from spinemetry.batch.pacs.study import RemoteStudy
from spinemetry.batch.pacs.transfer import Retrieval
from spinemetry.batch.pool import Failure
from spinemetry.batch.resuming import stored_document
from spinemetry.batch.running import Batch, Outcome, Report
from spinemetry.cases.priors import is_identifying
from spinemetry.cases.result_file import FILE_MODE, Document, digest, read_document, set_mode, write_document
from spinemetry.errors import InputError
from spinemetry.imaging.dicom.headers import without_warnings
from spinemetry.imaging.dicom.info import age_of
from spinemetry.progress import Progress, silent
from spinemetry.reports.results_folder import ResultsFolder
from spinemetry.reports.worklist import FOR_A_READER

_STATE, _INCOMING, _LOCK = "pacs.json", ".incoming", ".pacs.lock"
_PRIORS_TRIED = 3
"""The latest CT may be of the head. Older ones are tried, up to this many in all."""
_IDENTIFIERS = {
    "patient_id": "PatientID",
    "accession_number": "AccessionNumber",
    "study_uid": "StudyInstanceUID",
}


@dataclass(frozen=True)
class Search:
    first: date | None = None
    """By default, `days` ago, or the day of the last run whose query was answered if that is earlier."""
    last: date | None = None
    days: int = 7
    modality: str = "CT"
    min_age: int = 50
    """A patient of unknown age is screened."""
    priors: bool = False
    """Whether an alerted patient's latest earlier study is screened too, whatever its date."""


@dataclass
class Tally:
    failed: int = 0
    """With the studies of which only a part arrived."""
    too_young: int = 0
    sent: int = 0
    query_errors: list[str] = field(default_factory=list)

    def note(self, answer: Answer) -> None:
        if answer.error and str(answer.error) not in self.query_errors:
            self.query_errors.append(str(answer.error))


@dataclass(frozen=True)
class PacsRun:
    batch: Batch
    server: Server
    search: Search = Search()
    retrieval: Retrieval = field(default_factory=Retrieval)
    send: bool = False

    def run(self, progress: Progress = silent, report: Report = lambda outcome: None) -> Tally:
        incoming = self.batch.out / _INCOMING
        with _alone_in(self.batch.out), without_warnings():
            shutil.rmtree(incoming, ignore_errors=True)  # what a killed run left
            incoming.mkdir(mode=0o700)
            try:
                return self._run(progress, report)
            except BaseException:
                self.batch.list_what_is_done()
                raise
            finally:
                shutil.rmtree(incoming, ignore_errors=True)

    def _run(self, progress: Progress, report: Report) -> Tally:
        path, today, tally = self.batch.out / _STATE, date.today(), Tally()
        state: Document = read_document(path) if path.exists() else {"format": 1, "servers": {}}
        memory = state["servers"].setdefault(self.server.title, {"unasked_from": None, "retry": []})
        last = self.search.last or today
        first = self.search.first or last - timedelta(self.search.days)
        if rolling := not (self.search.first or self.search.last):
            first = min(first, date.fromisoformat(memory["unasked_from"] or str(first)))
            memory["unasked_from"] = str(first)
            write_document(path, state)

        progress("Querying", 0.0)
        studies = self._new_studies(first, last, tally)
        asked_in_full = not tally.query_errors
        retry = self._add_by_uid(studies, [*memory["retry"], *self._decided()], tally)
        outcomes = []
        for outcome in self._screened(studies.values()):
            outcomes.append(outcome)
            report(outcome)
            progress(f"{len(studies):,} studies", len(outcomes) / len(studies))
        priors = list(self._priors(outcomes, studies, tally)) if self.search.priors else []

        def fetched_again(cases: list[Case]) -> Iterator[Outcome]:
            return self._screened(studies[uid] for case in cases for uid in case.uids if uid in studies)

        for outcome in (*priors, *self.batch.list_cases([*outcomes, *priors], fetched_again)):
            report(outcome)
        if self.send:  # only now, since a prior may change what a report says
            outcomes = [self._sent(outcome, tally, report) for outcome in outcomes]

        short = [outcome for outcome in outcomes if outcome.failed or outcome.case.short]
        tally.failed = len(short) + sum(outcome.failed for outcome in priors)
        # A transfer that fell just as short as the last one will do no better tomorrow.
        retry += [_uid(each) for each in short if each.failed or not each.reused]
        memory["retry"] = list(filter(None, retry))
        if rolling and asked_in_full:
            memory["unasked_from"] = str(today)
        write_document(path, state)
        return tally

    def _new_studies(self, first: date, last: date, tally: Tally) -> dict[str, Dataset]:
        """By UID. One that has none is kept too, to be listed as failed, unless it only repeats another."""
        studies: dict[str, Dataset] = {}
        nameless: dict[str, Dataset] = {}
        for answer in find_studies(self.server, first, last, self.search.modality):
            tally.note(answer)
            studies |= answer.matches
            nameless |= {_visit(match): match for match in answer.nameless}
        visits = set(map(_visit, studies.values()))
        studies |= {visit: match for visit, match in nameless.items() if visit not in visits}
        ages = {key: age_of(study) for key, study in studies.items()}
        young = {key for key, age in ages.items() if age is not None and age < self.search.min_age}
        tally.too_young = len(young)
        return {key: study for key, study in studies.items() if key not in young}

    def _decided(self) -> list[str]:
        """The studies of this PACS on which readers have decided something that it hasn't been sent."""
        rows = ResultsFolder(self.batch.out).rows() if self.send else []
        own = (row for row in rows if row.study_uid and row.source.startswith(f"{self.server.title}@"))
        return [row.study_uid for row in own if has_unsent_decisions(self.batch.out / row.case)]

    def _add_by_uid(self, studies: dict[str, Dataset], uids: Iterable[str], tally: Tally) -> list[str]:
        """Returns those that couldn't be asked about."""
        unasked = []
        for uid in (uid for uid in dict.fromkeys(uids) if uid not in studies):
            tally.note(answer := find_study(self.server, uid))
            if uid in answer.matches:
                studies[uid] = answer.matches[uid]
            elif answer.error:
                unasked.append(uid)
        return unasked

    def _priors(
        self, outcomes: Sequence[Outcome], studies: dict[str, Dataset], tally: Tally
    ) -> Iterator[Outcome]:
        """Screen the latest earlier study of each alerted patient that shows some spine."""
        done = {_uid(outcome): outcome for outcome in outcomes}
        for outcome in (outcome for outcome in outcomes if outcome.row.verdict in FOR_A_READER):
            for uid, study in self._earlier_studies(studies[_uid(outcome)], tally)[:_PRIORS_TRIED]:
                for prior in self._screened([] if uid in done else [study]):
                    done[uid] = prior
                    yield prior
                if uid in done and done[uid].row.verdict != "not_assessed":
                    break

    def _earlier_studies(self, study: Dataset, tally: Tally) -> list[tuple[str, Dataset]]:
        """Latest first. A PACS may match an ID loosely, so each answer is checked."""

        def patient(match: Dataset) -> tuple[str, str]:
            return text(match, "PatientID"), text(match, "IssuerOfPatientID")

        def time(match: Dataset) -> tuple[str, str]:
            return text(match, "StudyDate"), text(match, "StudyTime")

        if not is_identifying(patient_id := text(study, "PatientID")):
            return []
        tally.note(answer := find_patients_studies(self.server, patient_id, self.search.modality))
        own = (item for item in answer.matches.items() if patient(item[1]) == patient(study))
        earlier = (item for item in own if text(item[1], "StudyDate") and time(item[1]) < time(study))
        return sorted(earlier, key=lambda item: time(item[1]), reverse=True)

    def _screened(self, studies: Iterable[Dataset]) -> Iterator[Outcome]:
        """Each study is fetched only when a worker is free for it, and deleted as soon as it is screened."""
        for outcome in self.batch.run(filter(None, map(self._case, studies))):
            for part in outcome.case.parts:
                shutil.rmtree(part.container)
            yield outcome

    def _case(self, header: Dataset) -> Case | None:
        """None for a study that has nothing of our modality."""
        study = RemoteStudy(self.server, header, self.search.modality)
        identifiers = tuple((key, text(header, keyword)) for key, keyword in _IDENTIFIERS.items())
        case = Case("", "study", study=digest(study.uid or _visit(header)), identifiers=identifiers)
        case = replace(case, source=f"{self.server}/{case.name}", uids=frozenset([study.uid]), remote=True)
        folder = Path(tempfile.mkdtemp(dir=self.batch.out / _INCOMING))
        try:
            if not study.uid:
                raise PacsError("the PACS lists this study without a UID, so it can't be fetched")
            if not study.series and study.is_listed_in_full:
                return None
            case = replace(case, stamp=study.stamp)
            return case if self.batch.is_finished(case) else (case := self._fetched(case, study, folder))
        except Exception as error:  # an answer can be odd in any way, and must cost no other study
            if (failure := Failure.of(error)).disk_full:
                raise
            # Only a study that is known to have changed loses its result.
            stamp = case.stamp if case.stamp and not study.listing.error else ""
            cause = failure.message.replace(f"{self.server}: ", "")
            return replace(case, stamp=stamp, error=f"{case.source}: {cause}")
        finally:
            if not case.parts:
                shutil.rmtree(folder)

    def _fetched(self, case: Case, study: RemoteStudy, folder: Path) -> Case:
        fetched = study.fetch(folder, self.retrieval)
        if fetched.error:
            case = replace(case, stamp=digest(case.stamp, len(fetched.files)), short=True)
            stored = stored_document(self.batch.out / case.name) or {}
            if stored.get("verdict") == "suspected_fracture" and not self.batch.is_finished(case):
                raise fetched.error  # the fracture may lie in what is missing today
        return replace(
            case, parts=(Part.of(folder, (file.name for file in fetched.files)),), unseen=fetched.unseen
        )

    def _sent(self, outcome: Outcome, tally: Tally, report: Report) -> Outcome:
        if outcome.failed:
            return outcome
        try:
            tally.sent += send_case(self.server, self.batch.out / outcome.case.name)
        except Exception as error:  # one report that can't be sent must not hold up the others
            reason = Failure.of(error).naming(outcome.case.source)
            outcome = replace(outcome, row=replace(outcome.row, verdict="failed", reason=reason))
            report(outcome)
        return outcome


def _uid(outcome: Outcome) -> str:
    return dict(outcome.case.identifiers)["study_uid"]


def _visit(study: Dataset) -> str:
    """What tells a study from others, short of its UID."""
    return digest(
        [text(study, keyword) for keyword in ("PatientID", "AccessionNumber", "StudyDate", "StudyTime")]
    )


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    """SQLite has the one lock in the standard library that works on every system and dies with its holder."""
    with closing(sqlite3.connect(out / _LOCK, timeout=0)) as lock:
        set_mode(out / _LOCK, FILE_MODE)
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise InputError(f"{out}: another run of spinemetry pacs is using this folder") from error
        yield
