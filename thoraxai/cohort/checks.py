"""Finding the cases whose scans cannot be read, before anybody gets to them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.scans import probe_case
from thoraxai.cohort.storage import Json, digest, reading_record, write_record
from thoraxai.errors import RefusalError

CHECKS_FILE = "checks.json"


@dataclass(frozen=True)
class Check:
    """Why a case cannot be read; None if its headers are in order."""

    case_id: str
    problem: str | None


def check_scans(cohort: Cohort) -> Iterator[Check]:
    """Check one case for each step. The verdicts are remembered when the steps end or are dropped.

    A scan that passed is not opened again while its size and time stay the same. One that failed
    always is, as it may have come back.
    """
    before = _remembered(cohort)
    verdicts = dict(before)
    try:
        for case in cohort.cases:
            key, stamp, problem = cohort.key_of(case.id), _stamp(case), None
            if before.get(key) != {"stamp": stamp, "problem": None}:
                try:
                    probe_case(case)
                except RefusalError as error:
                    problem = str(error)
            verdicts[key] = {"stamp": stamp, "problem": problem}
            yield Check(case.id, problem)
    finally:
        if verdicts != before:
            with suppress(RefusalError):  # A read-only cohort is merely checked afresh each time.
                write_record(cohort.folder / CHECKS_FILE, verdicts)


def known_unreadable(cohort: Cohort) -> dict[str, str]:
    """The reasons by case id, as last found, without touching any scan."""
    problems = {key: verdict["problem"] for key, verdict in _remembered(cohort).items()}
    found = ((case.id, problems.get(cohort.key_of(case.id))) for case in cohort.cases)
    return {case_id: problem for case_id, problem in found if problem}


def _remembered(cohort: Cohort) -> Json:
    with suppress(RefusalError), reading_record(cohort.folder / CHECKS_FILE) as record:
        return {
            key: {"stamp": verdict["stamp"], "problem": verdict["problem"]}
            for key, verdict in record.items()
        }
    return {}


def _stamp(case: Case) -> str | None:
    try:
        status = case.image.joinpath(*case.dicom_files[:1]).stat()
    except (OSError, ValueError):
        return None
    return digest(status.st_size, status.st_mtime_ns)
