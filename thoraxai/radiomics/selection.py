"""The paper's three steps of feature selection, on one set of training rows."""

import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression

from thoraxai.imaging.volume import Array
from thoraxai.radiomics.classifier import compress

SIGNIFICANCE = 0.05
MAX_CORRELATION = 0.85


def significant_columns(values: Array, labels: Array) -> Array:
    """The columns that differ between the classes by the Mann-Whitney test, smallest P first."""
    varying = np.flatnonzero(np.ptp(values, axis=0) > 1e-9 * np.abs(values).max(axis=0))
    if not len(varying):
        return varying
    groups = (values[labels == label][:, varying] for label in (0, 1))
    p_values = stats.mannwhitneyu(*groups, method="asymptotic").pvalue
    order = np.argsort(p_values, kind="stable")
    return np.asarray(varying[order[p_values[order] < SIGNIFICANCE]])


def uncorrelated_columns(values: Array, candidates: Array) -> Array:
    """The candidates that do not correlate strongly with one that was kept before them."""
    if len(candidates) < 2:
        return candidates
    close = np.abs(np.corrcoef(values[:, candidates], rowvar=False)) > MAX_CORRELATION
    kept = np.ones(len(candidates), bool)
    for index in range(len(candidates)):
        if kept[index]:
            kept[index + 1 :] &= ~close[index, index + 1 :]
    return np.asarray(candidates[kept])


class Screening:
    """What significance and pruning leave of some training rows, scaled by those rows alone.

    Attributes:
        significant: How many columns passed the test.
        columns: Those that also survived pruning.
        medians: Their medians, for `compress`.
        spreads: Their interquartile ranges, or standard deviations where most values are equal.
        deviations: Their standard deviations once compressed.
        design: The training rows, as `scaled` gives them.
    """

    def __init__(self, values: Array, labels: Array) -> None:
        significant = significant_columns(values, labels)
        self.labels, self.significant = labels, len(significant)
        self.columns = uncorrelated_columns(values, significant)
        kept = values[:, self.columns]
        low, self.medians, high = np.percentile(kept, [25, 50, 75], axis=0).reshape(3, -1)
        self.spreads = np.where(high - low > 1e-6 * kept.std(axis=0), high - low, kept.std(axis=0))
        self.deviations = compress(kept, self.medians, self.spreads).std(axis=0)
        self.design = self.scaled(values)

    def scaled(self, values: Array) -> Array:
        """The surviving columns of any rows, compressed and with unit variance in training."""
        kept = values[:, self.columns]
        return np.asarray(compress(kept, self.medians, self.spreads) / self.deviations)

    def lasso(self, penalty: float) -> tuple[Array, float]:
        """The weights and intercept of the logistic LASSO, with `penalty` as glmnet's lambda."""
        share = self.labels.mean()
        if penalty >= self.emptying_penalty():
            return np.zeros(len(self.columns)), float(np.log(share / (1 - share)))
        # liblinear penalises the intercept too, which a large scaling makes negligible.
        model = LogisticRegression(
            C=1 / (penalty * len(self.labels)),
            l1_ratio=1,
            solver="liblinear",
            intercept_scaling=100,
            max_iter=1000,
            random_state=0,
        ).fit(self.design, self.labels)
        return model.coef_[0], float(model.intercept_[0])

    def emptying_penalty(self) -> float:
        """The least penalty at which the LASSO keeps nothing."""
        slopes = (self.labels - self.labels.mean()) @ self.design / len(self.labels)
        return float(np.abs(slopes).max(initial=0))
