"""One logistic model of the significant variables, adjusted for covariates."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from statsmodels.discrete.discrete_model import Logit

from thoraxai.imaging.volume import Array
from thoraxai.statistics.design import Design, Term, design_of
from thoraxai.statistics.study import Study
from thoraxai.statistics.univariate import Difference
from thoraxai.statistics.variables import UnusableError

FEWEST_EVENTS_PER_TERM = 5
ENOUGH_EVENTS_PER_TERM = 10
WIDEST_INTERVAL = 10_000
"""The ratio of an interval's ends beyond which the estimate says nothing."""


@dataclass(frozen=True)
class OddsRatio:
    """The adjusted odds of the second group, with Wald's 95% interval and P."""

    term: Term
    value: float
    low: float
    high: float
    p: float


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted model."""

    design: Design
    odds_ratios: tuple[OddsRatio, ...]

    def scores(self, study: Study) -> Array:
        """Log odds against the fitted patients' mean, at which a missing value is taken."""
        values = {variable.name: variable.values for variable in study.variables}
        columns = np.column_stack([term.column(values[term.name]) for term in self.design.terms])
        centred = np.nan_to_num(columns - self.design.columns.mean(axis=0))
        return np.asarray(centred @ np.log([ratio.value for ratio in self.odds_ratios]))


def regress(
    study: Study,
    tests: Sequence[Difference],
    covariates: Sequence[str],
    fewest_per_term: float = FEWEST_EVENTS_PER_TERM,
) -> tuple[Regression | None, dict[str, str]]:
    """The model, if a significant variable can be in one, and why any variable is not in it.

    The covariates enter first and then the significant variables, lowest P first.
    """
    ranked = sorted((test for test in tests if test.significant), key=lambda test: test.p or 0)
    significant = [test.variable.name for test in ranked]
    if not significant:
        return None, {}
    by_name = {variable.name: variable for variable in study.variables}
    model, left_out = None, {}
    for name in dict.fromkeys([*covariates, *significant]):
        variables = [*(model.design.variables if model else ()), by_name[name]]
        try:
            model = _fit(design_of(variables, study.outcome, fewest_per_term))
        except UnusableError as reason:
            left_out[name] = str(reason)
    return None if left_out.keys() >= set(significant) else model, left_out


def _fit(design: Design) -> Regression:
    centred = design.columns - design.columns.mean(axis=0)
    columns = np.column_stack([centred, np.ones(len(centred))])
    unstable = UnusableError(
        "with it, the groups barely overlap, and the odds ratios are too uncertain to give"
    )
    with warnings.catch_warnings(action="ignore"):  # What they warn of is checked below.
        try:
            fit = Logit(design.outcome.astype(float), columns).fit(disp=False, maxiter=100)
        except np.linalg.LinAlgError as error:
            raise unstable from error
        values, ends = np.exp(fit.params[:-1]), np.exp(fit.conf_int()[:-1])
        if not (fit.mle_retvals["converged"] and all(ends[:, 1] < WIDEST_INTERVAL * ends[:, 0])):
            raise unstable
    figures = np.column_stack([values, ends, fit.pvalues[:-1]]).tolist()
    ratios = (OddsRatio(term, *row) for term, row in zip(design.terms, figures, strict=True))
    return Regression(design, tuple(ratios))
