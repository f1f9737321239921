"""Whether a cohort's clinical columns can be learnt from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from thoraxai.cohort.cases import Case
from thoraxai.radiomics.columns import CATEGORY_MARK, categories_in, vectorise

FEWEST_PATIENTS_IN_CATEGORY = 3


def blank_columns(case: Case, columns: Sequence[str]) -> list[str]:
    """Those that have no value for this case. Nothing is ever imputed."""
    return [column for column in columns if not vectorise({column: case.clinical.get(column)})]


def why_not_columns(cases: Sequence[Case], columns: Sequence[str]) -> str | None:
    """The refusal if one is unknown, or mixes numbers and text."""
    known = sorted({column for case in cases for column in case.clinical})
    for column in columns:
        if column not in known:
            return f"The cohort has no column '{column}'. It has: {', '.join(known) or 'none'}."
        names = {name for case in cases for name in vectorise({column: case.clinical.get(column)})}
        if column in names and categories_in(names):
            return f"The column '{column}' mixes numbers and text. Use one or the other."
    return None


def why_category_is_rare(records: Iterable[tuple[str, Mapping[str, object]]]) -> str | None:
    """The refusal if few patients have some text. It cannot be learnt, and might name them."""
    owners = defaultdict(set)
    for patient, record in records:
        for name in vectorise(record):
            owners[name].add(patient)
    for name, patients in owners.items():
        column, is_text, value = name.partition(CATEGORY_MARK)
        if is_text and len(patients) < FEWEST_PATIENTS_IN_CATEGORY:
            return (
                f"Fewer than {FEWEST_PATIENTS_IN_CATEGORY} patients have '{value}' as their "
                f"{column}. Merge it with another value, or leave the column out."
            )
    return None
