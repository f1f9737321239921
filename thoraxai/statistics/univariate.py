"""Each variable against the groups, by the tests of the paper's Table 1."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import stats

from thoraxai.imaging.volume import Array
from thoraxai.statistics.study import SMALLEST_GROUP, Study
from thoraxai.statistics.variables import Variable

ALPHA = 0.05
SIMULATED_TABLES = 50_000


class Method(StrEnum):
    """The test that gave a P value."""

    CHI_SQUARE = "Chi-square"
    FISHER = "Fisher's exact"
    FISHER_SIMULATED = "Fisher's, simulated"
    STUDENT = "Student's t"
    WELCH = "Welch's t"
    MANN_WHITNEY = "Mann-Whitney"
    NONE = "Too few values"


@dataclass(frozen=True, eq=False)
class Difference:
    """A two-sided test of one variable, on the values that each group has."""

    variable: Variable
    samples: tuple[Array, Array]
    method: Method
    p: float | None

    @property
    def significant(self) -> bool:
        """Whether the variable goes on to the regression."""
        return self.p is not None and self.p < ALPHA


def differences(study: Study) -> list[Difference]:
    """A test for each variable."""
    return [_difference(variable, study.outcome) for variable in study.variables]


def _difference(variable: Variable, outcome: Array) -> Difference:
    known = ~np.isnan(variable.values)
    samples = variable.values[known & ~outcome], variable.values[known & outcome]
    if min(map(len, samples)) < SMALLEST_GROUP or not np.ptp(variable.values[known]):
        return Difference(variable, samples, Method.NONE, None)
    method, p = _of_counts(variable.counts(outcome)) if variable.levels else _of_numbers(*samples)
    return Difference(variable, samples, method, float(p))


def _of_counts(counts: Array) -> tuple[Method, float]:
    counts = counts[counts.any(axis=1)]
    test = stats.chi2_contingency(counts, correction=False)
    # Cochran's rule for when the chi-square approximation holds.
    if test.expected_freq.min() >= 1 and np.mean(test.expected_freq < 5) <= 0.2:
        return Method.CHI_SQUARE, test.pvalue
    if len(counts) == 2:
        return Method.FISHER, stats.fisher_exact(counts).pvalue
    # With the margins fixed, the first group's counts decide the table.
    chance = stats.multivariate_hypergeom(counts.sum(axis=1), counts[:, 0].sum())
    drawn = chance.logpmf(chance.rvs(SIMULATED_TABLES, random_state=0))
    as_rare = np.sum(drawn <= chance.logpmf(counts[:, 0]) + 1e-7)
    return Method.FISHER_SIMULATED, (as_rare + 1) / (SIMULATED_TABLES + 1)


def _of_numbers(first: Array, second: Array) -> tuple[Method, float]:
    if not all(np.ptp(one) and stats.shapiro(one).pvalue >= ALPHA for one in (first, second)):
        return Method.MANN_WHITNEY, stats.mannwhitneyu(first, second).pvalue
    # Levene's test about the mean is the one that SPSS, which the paper used, gives for this.
    equal = stats.levene(first, second, center="mean").pvalue >= ALPHA
    method = Method.STUDENT if equal else Method.WELCH
    return method, stats.ttest_ind(first, second, equal_var=equal).pvalue
