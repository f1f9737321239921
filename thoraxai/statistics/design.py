"""The columns of a logistic model, and the checks that its odds ratios will mean something."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from thoraxai.imaging.volume import Array
from thoraxai.statistics.variables import UnusableError, Variable, title_of

MOST_SHARED_VARIANCE = 0.9
"""A variance inflation factor of 10."""
SMALLEST_SHARE_OF_PATIENTS = 0.5
LARGEST_SHARE_SET_ASIDE = 0.1


@dataclass(frozen=True)
class Term:
    """One odds ratio: of a `level` against the `reference`, or else of a `step` upwards."""

    name: str
    level: int | None = None
    reference: int | None = None
    step: float = 1.0

    def column(self, values: Array) -> Array:
        """Its column of the model, NaN where the value is missing."""
        if self.level is None:
            return values / self.step
        return np.where(np.isnan(values), np.nan, values == self.level)


@dataclass(frozen=True, eq=False)
class Design:
    """What a model is fitted to.

    Attributes:
        variables: Those in the model, with a value for every patient of the study.
        patients: Whether each patient is used.
        set_aside: The variable, level and number of the patients whom a rare level decides alone.
        terms: One for each column.
        columns: A row for each patient who is used.
        outcome: Their groups.
    """

    variables: tuple[Variable, ...]
    patients: Array
    set_aside: tuple[tuple[str, str, int], ...]
    terms: tuple[Term, ...]
    columns: Array
    outcome: Array

    @property
    def events(self) -> int:
        """The patients in the smaller group, who limit how many terms a model can bear."""
        return int(min(self.outcome.sum(), (~self.outcome).sum()))


def design_of(variables: Sequence[Variable], outcome: Array, fewest_per_term: float) -> Design:
    """The design for the patients who have all the variables. Faults are put down to the last.

    Raises:
        UnusableError: If maximum likelihood would give no sound odds ratio.
    """
    complete = ~np.isnan(np.sum([variable.values for variable in variables], axis=0))
    if complete.mean() < SMALLEST_SHARE_OF_PATIENTS:
        raise UnusableError(
            f"with it, only {complete.sum()} of {len(complete)} patients would have every value"
        )
    if not np.ptp(outcome[complete].astype(int)):
        raise UnusableError("with it, only one group would have patients with every value")
    patients, set_aside = _without_one_sided_levels(variables, outcome, complete)
    used = [variable.of(patients) for variable in variables]
    terms = [(term, variable) for variable in used for term in _terms(variable)]
    design = Design(
        tuple(variables),
        patients,
        set_aside,
        tuple(term for term, _ in terms),
        np.column_stack([term.column(variable.values) for term, variable in terms]),
        outcome[patients],
    )
    if design.events < fewest_per_term * len(terms):
        raise UnusableError(
            f"{design.events} patients in the smaller group are too few for {len(terms)} "
            f"term{'s' * (len(terms) > 1)}; each needs {fewest_per_term:g}"
        )
    standard = (design.columns - design.columns.mean(axis=0)) / design.columns.std(axis=0)
    _check_collinearity(standard, np.array([term.name for term in design.terms]))
    if _separates(standard, design.outcome):
        alone = _separates(standard[:, -len(_terms(used[-1])) :], design.outcome)
        raise UnusableError(
            f"{'it' if alone else 'with the other variables, it'} tells the groups apart without "
            "overlap (separation), so its odds ratio has no finite estimate"
        )
    return design


def _without_one_sided_levels(
    variables: Sequence[Variable], outcome: Array, complete: Array
) -> tuple[Array, tuple[tuple[str, str, int], ...]]:
    """Set aside the patients of a rare level that only one group has.

    Its odds ratio is zero or infinite. In that limit they add nothing to the likelihood, so the
    other odds ratios are those of the remaining patients.
    """
    patients, set_aside = complete.copy(), []
    for variable in variables:
        counts = variable.of(patients).counts(outcome[patients])
        one_sided = np.flatnonzero(np.count_nonzero(counts, axis=1) == 1)
        rest = patients & ~np.isin(variable.values, one_sided)
        rare = rest.sum() >= (1 - LARGEST_SHARE_SET_ASIDE) * complete.sum()
        if rare and counts.all(axis=1).sum() >= 2:
            patients = rest
            set_aside += [
                (variable.name, variable.levels[level], int(counts[level].sum()))
                for level in one_sided
            ]
    return patients, tuple(set_aside)


def _terms(variable: Variable) -> list[Term]:
    values, counts = np.unique(variable.values, return_counts=True)
    if len(values) == 1:
        raise UnusableError(
            f"{title_of(variable.name)} has one value among the patients who have every value"
        )
    if not variable.levels:
        # Per unit, a measurement in the thousands would have an odds ratio of 1.00.
        return [Term(variable.name, step=10.0 ** np.floor(np.log10(variable.values.std())))]
    reference = int(values[0 if len(values) == 2 else counts.argmax()])
    return [Term(variable.name, int(level), reference) for level in values if level != reference]


def _check_collinearity(standard: Array, names: Array) -> None:
    def shared_variance(first: Array, second: Array) -> float:
        angles = linalg.subspace_angles(standard[:, first], standard[:, second])
        return float(np.cos(angles.min()) ** 2)

    *others, last = dict.fromkeys(names.tolist())
    if others and any(
        shared_variance(names == name, names != name) > MOST_SHARED_VARIANCE
        for name in (last, *others)
    ):
        nearest = max(others, key=lambda name: shared_variance(names == last, names == name))
        raise UnusableError(
            f"it repeats what other variables say, above all {title_of(nearest)} (collinearity)"
        )


def _separates(columns: Array, outcome: Array) -> bool:
    """Whether some weights put no patient on the wrong side, and at least one on the right one."""
    signed = np.column_stack([columns, np.ones(len(columns))]) * np.where(outcome, 1, -1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1))
    return bool(best.success and -best.fun > 1e-6)
