"""Out-of-fold scores of the nodule models, each beside diameter alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
from scipy import special

from thoraxai.imaging.volume import Array
from thoraxai.learning.discrimination import auc_estimate, calibration, delong_p, fit_logistic

SMALL_UP_TO_MM = 10.0
Metrics = dict[str, dict[str, float]]


def calibrated_across_folds(columns: Array, labels: Array, folds: Array) -> Array:
    """Each fold's probabilities, from a logistic fit to the other folds."""
    probabilities = np.empty(len(labels))
    for fold in np.unique(folds):
        held_out = folds == fold
        weights = fit_logistic(columns[~held_out], labels[~held_out])
        probabilities[held_out] = special.expit(columns[held_out] @ weights[:-1] + weights[-1])
    return probabilities


def summarise(
    probabilities: Mapping[str, Array], diameters_mm: Array, labels: Array, patients: Sequence[str]
) -> Metrics:
    """AUC with DeLong's P against diameter, and calibration; for all and for small nodules."""
    metrics: Metrics = {}
    groups = {"": np.ones(len(labels), bool), "_small": diameters_mm <= SMALL_UP_TO_MM}
    for suffix, rows in groups.items():
        truth, owners, sizes_mm = labels[rows], np.asarray(patients)[rows], diameters_mm[rows]
        counts = {"count": len(truth), "positive": int(truth.sum())}
        metrics[f"diameter_auc{suffix}"] = asdict(auc_estimate(truth, sizes_mm, owners)) | counts
        for name, scores in probabilities.items():
            figures = asdict(auc_estimate(truth, scores[rows], owners)) | counts
            figures["p_against_diameter"] = float(f"{delong_p(truth, scores[rows], sizes_mm):.2g}")
            metrics[f"{name}_auc{suffix}"] = figures
            fit = asdict(calibration(truth, scores[rows]))
            metrics[f"{name}_calibration{suffix}"] = {
                key: round(one, 3) for key, one in fit.items()
            }
    return metrics
