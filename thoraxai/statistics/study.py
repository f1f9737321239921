"""Two groups of patients, one row each, and the variables to compare them by."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from thoraxai.cohort.vocabulary import ClinicalValue, plain
from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.statistics.variables import (
    ROLES,
    Kind,
    UnusableError,
    Variable,
    check_title,
    in_order,
    may_be_shown,
    title_of,
    variable_of,
)

PAPERS_GROUPS = ("I", "II")
SMALLEST_GROUP = 3


@dataclass(frozen=True)
class Choices:
    """What the user decides. Columns are named as in the source, in any letter case.

    Attributes:
        compare: The reference group, then the one whose odds are modelled.
        ignore: Columns to leave out.
        kinds: Columns whose kind is not to be judged from their title and values.
    """

    compare: tuple[str, str] | None = None
    ignore: Collection[str] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)


DEFAULT_CHOICES = Choices()


@dataclass(frozen=True)
class Record:
    """A case of a cohort or a row of a sheet. Its `place` may be shown, its `patient` never."""

    place: str
    patient: str
    group: str | None


@dataclass(frozen=True, eq=False)
class Study:
    """What is analysed. It holds no identifier.

    Attributes:
        group_title: What divides the groups.
        groups: The reference group, then the other.
        outcome: Whether each patient is in the second group.
        variables: In the order of the source.
        left_out: Why, by the name of each column that is no variable.
        notes: How the source became these rows.
    """

    group_title: str
    groups: tuple[str, str]
    outcome: Array
    variables: tuple[Variable, ...]
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def of(self, patients: Array) -> "Study":
        """The study of some of the patients."""
        variables = tuple(variable.of(patients) for variable in self.variables)
        return replace(self, outcome=self.outcome[patients], variables=variables)


@dataclass(frozen=True)
class Selection:
    """The two groups, a record for each of their patients, and who was left out."""

    groups: tuple[str, str]
    records: tuple[Record, ...]
    notes: tuple[str, ...]


def select_patients(records: Sequence[Record], compare: tuple[str, str] | None) -> Selection:
    """The first record of each patient who is in one of the two groups, and only in that one."""
    groups = _two_groups([one.group for one in records if one.group], compare)
    by_patient: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.group in groups:
            by_patient[record.patient].append(record)
    clear = [own for own in by_patient.values() if len({one.group for one in own}) == 1]
    left_out = {
        "Cases whose group is not recorded": sum(not one.group for one in records),
        "Cases in another group": sum(one.group not in (None, *groups) for one in records),
        "Patients with cases in both groups": len(by_patient) - len(clear),
        "Further cases of a patient": sum(len(own) - 1 for own in clear),
    }
    sizes = Counter(own[0].group for own in clear)
    for group in groups:
        if sizes[group] < SMALLEST_GROUP:
            raise RefusalError(
                f"Each group needs at least {SMALLEST_GROUP} patients, "
                f"and '{group}' has {sizes[group]}."
            )
    notes = tuple(f"{who}: {count} left out." for who, count in left_out.items() if count)
    return Selection(groups, tuple(own[0] for own in clear), notes)


def named(wanted: str, names: Collection[str]) -> str:
    """The column that a user means, by its name or its title in the tables."""
    spelled = [name for name in names if plain(wanted) in (plain(name), plain(title_of(name)))]
    found = spelled or [name for name in names if name == ROLES.find(wanted)]
    if not found:
        raise RefusalError(f"There is no column '{wanted}'. There are: {', '.join(names)}.")
    return wanted if wanted in found else found[0]


class Columns:
    """Which of a source's columns to read, and the study that their cells make."""

    def __init__(self, names: Collection[str], choices: Choices) -> None:
        self._kinds = {named(name, names): kind for name, kind in choices.kinds.items()}
        self._left_out = {named(name, names): "by --ignore" for name in choices.ignore}
        for name in names:
            try:
                if name not in self._kinds:
                    check_title(name)
            except UnusableError as reason:
                self._left_out[name] = str(reason)
        self.wanted = [name for name in names if name not in self._left_out]

    def study(
        self, group_title: str, selection: Selection, rows: Sequence[Mapping[str, ClinicalValue]]
    ) -> Study:
        """The study, from a row without blanks for each selected record."""
        variables, left_out = [], dict(self._left_out)
        places = [record.place for record in selection.records]
        for name in self.wanted:
            cells = {place: row.get(name) for place, row in zip(places, rows, strict=True)}
            try:
                variables.append(variable_of(name, cells, self._kinds.get(name)))
            except UnusableError as reason:
                left_out[name] = str(reason)
        if not variables:
            reasons = "".join(f" {title_of(name)}: {why}." for name, why in left_out.items())
            raise RefusalError(f"There is no variable to compare the groups by.{reasons}")
        outcome = np.array([one.group == selection.groups[1] for one in selection.records])
        study = Study(
            group_title, selection.groups, outcome, tuple(variables), left_out, selection.notes
        )
        # Folds and resampling then give the same figures however the source is sorted.
        by_name = sorted(variables, key=lambda variable: plain(variable.name))
        return study.of(np.lexsort([outcome, *(variable.values for variable in by_name)]))


def _two_groups(labels: list[str], compare: tuple[str, str] | None) -> tuple[str, str]:
    found = in_order(labels)
    if not found:
        raise RefusalError("No case has a diagnosis or group yet, so there is nothing to compare.")
    listed = ", ".join(found) if may_be_shown(found, len(labels)) else f"{len(found)} values"
    if len(found) == 1:
        raise RefusalError(f"There is only one group ({listed}), and a comparison needs two.")
    if compare:
        by_spelling = {label.casefold(): label for label in found}
        first, second = (by_spelling.get(label.casefold()) for label in compare)
        if not first or not second or first == second:
            raise RefusalError(f"--compare needs two different groups. There are: {listed}.")
        return first, second
    if len(found) == 2:
        return found[0], found[1]
    if set(PAPERS_GROUPS) <= set(found) <= {*PAPERS_GROUPS, "III", "IV"}:
        return PAPERS_GROUPS
    raise RefusalError(f"There are more than two groups ({listed}). Choose two with --compare.")
