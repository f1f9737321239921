"""The whole analysis: Table 1, the adjusted model and its ROC curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.learning.discrimination import auc_estimate
from thoraxai.learning.metrics import Estimate
from thoraxai.statistics.regression import FEWEST_EVENTS_PER_TERM, Regression, regress
from thoraxai.statistics.study import Study, named
from thoraxai.statistics.univariate import Difference, differences

PAPERS_COVARIATES = ("age", "sex", "smoking")
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Roc:
    """A ROC curve and its area."""

    name: str
    auc: Estimate
    false_positive_rate: Array
    sensitivity: Array


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that the report shows.

    Attributes:
        study: What was analysed.
        tests: Table 1.
        covariates: Those that were asked for, or else the paper's that the source has.
        regression: None if no significant variable can be in a model.
        not_in_model: Why, by the name of each covariate or significant variable that is not.
        curves: In-sample, then cross-validated; none without a model.
    """

    study: Study
    tests: Sequence[Difference]
    covariates: Sequence[str]
    regression: Regression | None
    not_in_model: Mapping[str, str]
    curves: tuple[Roc, ...]


def analyse(study: Study, adjust: Sequence[str] | None = None) -> Analysis:
    """Compare the groups, adjusting for these columns or by default for the paper's."""
    covariates = _covariates(study, adjust)
    tests = differences(study)
    regression, not_in_model = regress(study, tests, covariates)
    curves: tuple[Roc, ...] = ()
    if regression:
        patients, outcome = regression.design.patients, regression.design.outcome
        curves = (
            _roc("In-sample", outcome, regression.scores(study)[patients]),
            _roc("Cross-validated", outcome, _held_out_scores(study, covariates)[patients]),
        )
    return Analysis(study, tests, covariates, regression, not_in_model, curves)


def _covariates(study: Study, adjust: Sequence[str] | None) -> list[str]:
    usable = [variable.name for variable in study.variables]
    if adjust is None:
        return [name for name in PAPERS_COVARIATES if name in usable]
    names = [named(name, [*usable, *study.left_out]) for name in adjust]
    for name in names:
        if name in study.left_out:
            raise RefusalError(f"'{name}' cannot be adjusted for: {study.left_out[name]}.")
    return names


def _held_out_scores(study: Study, covariates: Sequence[str]) -> Array:
    """Each patient's score from a model that was chosen and fitted without them.

    Choosing the variables on all patients would make even pure noise look predictive.
    """
    scores = np.zeros(len(study.outcome))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    for training, held_out in folds.split(scores, study.outcome):
        part = study.of(training)
        # So that a fold can bear as many terms as the whole, though it rounds a group down.
        smaller = [np.bincount(one.outcome).min() for one in (part, study)]
        fewest = FEWEST_EVENTS_PER_TERM * smaller[0] / smaller[1] - 1e-9
        if model := regress(part, differences(part), covariates, fewest)[0]:
            scores[held_out] = model.scores(study.of(held_out))
    return scores


def _roc(name: str, outcome: Array, scores: Array) -> Roc:
    false_positive_rate, sensitivity, _ = roc_curve(outcome, scores)
    area = auc_estimate(outcome, scores, np.arange(len(outcome)))
    return Roc(name, area, false_positive_rate, sensitivity)
