"""A cohort as one reader's list: its order, its filter, and the work that fills and checks it."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

from thoraxai.cohort.checks import known_unreadable
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Status
from thoraxai.cohort.vocabulary import ClinicalValue, Diagnosis
from thoraxai.errors import RefusalError
from thoraxai.tasks import Json
from thoraxai.worker.client import Job, Worker
from ThoraxAILib.scene.signal import Signal

PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+|,\d{1,2})?")
"""With a decimal point or comma. `1,200` could be either kind of comma, and is refused."""


class Filter(StrEnum):
    """Which cases are listed and stepped through."""

    ALL = "all"
    TO_READ = "to read"
    DONE = "done"
    SKIPPED = "skipped"
    FLAGGED = "flagged"
    UNREADABLE = "unreadable"


class CaseList:
    """Opens a cohort for a reader. Whatever can take long is left to the `chores` worker.

    Attributes:
        changed: Cases were added, or their checks came in.
        progress: The reader's status and flag, by case id and in order.
        unreadable: Why, by case id.
        remarks: What the last chore had to say.
    """

    def __init__(self, folder: Path, task: str, reader_name: str, chores: Worker) -> None:
        self.cohort = Cohort.open(folder)
        if self.cohort.task != task:
            raise RefusalError(f"This cohort is for {self.cohort.task}, not for {task}.")
        self.reader = Reader(self.cohort, reader_name)
        self.changed: Signal[[]] = Signal()
        self.progress = self.reader.progress()
        self.unreadable = known_unreadable(self.cohort)
        self.filter = Filter.ALL
        self.remarks: list[str] = []
        self._chores = chores
        self._check_scans()

    @property
    def listed(self) -> list[str]:
        """The ids of the cases that pass the filter."""
        return [case_id for case_id in self.progress if self._passes(case_id)]

    @property
    def done_count(self) -> int:
        """How many cases the reader has finished."""
        return sum(one.status is Status.DONE for one in self.progress.values())

    @property
    def clinical_columns(self) -> list[str]:
        """Every clinical column that any case has."""
        return list({column: None for case in self.cohort.cases for column in case.clinical})

    def neighbour(self, case_id: str | None, step: int) -> str | None:
        """The nearest listed, readable case after (1) or before (-1) a case, or from the start."""
        ids = list(self.progress)[::step]
        beyond = ids[ids.index(case_id) + 1 :] if case_id in self.progress else ids
        return next(
            (one for one in beyond if self._passes(one) and one not in self.unreadable), None
        )

    def add_cases(self, source: Path | Mapping[str, Sequence[str]]) -> None:
        """Add a folder of scans, a sheet, or DICOM files by case id."""

        def added(answer: Json) -> None:
            self.cohort.refresh()
            self.progress = self.reader.progress()
            self._check_scans()
            self._tell(
                [f"Added {answer['count']} of {len(self.progress)} cases.", *answer["remarks"]]
            )

        self._submit("add_cases", added, source=str(source) if isinstance(source, Path) else source)
        self._tell(["Adding cases\N{HORIZONTAL ELLIPSIS}"])

    def set_diagnosis(self, case_id: str, diagnosis: Diagnosis | None) -> None:
        """Enter the confirmed diagnosis in the reader's name."""
        self.cohort.set_diagnosis(case_id, diagnosis, by=self.reader.name)
        self.changed()

    def set_patient_id(self, case_id: str, text: str) -> None:
        """Enter the patient id in the reader's name."""
        self.cohort.set_patient_id(case_id, text, by=self.reader.name)
        self.changed()

    def set_clinical(self, case_id: str, column: str, text: str) -> None:
        """Enter a clinical value as it was typed. Where the column holds numbers, it is one."""
        value: ClinicalValue = text.strip()
        others = (case.clinical[column] for case in self.cohort.cases if column in case.clinical)
        if value and (column == "age" or not isinstance(next(others, ""), str)):
            if not PLAIN_NUMBER.fullmatch(text.strip()):
                raise RefusalError(f"'{value}' is not a number. Type one such as 1200 or 4.5.")
            value = float(text.replace(",", "."))
        self.cohort.set_clinical(case_id, column, value, by=self.reader.name)
        self.changed()

    def measure_agreement(self) -> None:
        """Compare the readers with each other and with the model, into `remarks`."""
        self._submit("agreement", lambda answer: self._tell(answer["lines"]))
        self._tell(["Comparing\N{HORIZONTAL ELLIPSIS}"])

    def close(self) -> None:
        """Stop the chores."""
        self._chores.stop()

    def _check_scans(self) -> None:
        def checked(unreadable: Json) -> None:
            self.unreadable = unreadable
            self.changed()

        if self.progress:
            self._submit("check_cases", checked)

    def _submit(self, method: str, on_answer: Callable[[Json], None], **arguments: object) -> None:
        arguments["cohort"] = str(self.cohort.folder)
        self._chores.submit(Job(method, arguments, on_answer, lambda why: self._tell([why])))

    def _tell(self, remarks: list[str]) -> None:
        self.remarks = remarks
        self.changed()

    def _passes(self, case_id: str) -> bool:
        progress = self.progress[case_id]
        match self.filter:
            case Filter.TO_READ:
                return progress.status in (Status.UNREAD, Status.IN_PROGRESS)
            case Filter.DONE | Filter.SKIPPED:
                return progress.status.value == self.filter.value
            case Filter.FLAGGED:
                return progress.flagged
            case Filter.UNREADABLE:
                return case_id in self.unreadable
        return True
