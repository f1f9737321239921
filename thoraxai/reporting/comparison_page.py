"""One self-contained page that compares two cross-validated classifiers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from thoraxai.reporting.pages import figure_url, render_page

RATES = ("accuracy", "sensitivity", "specificity")
COLOURS = ("#0072b2", "#d55e00")
FOLD_COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#7f7f7f")
WIDTH_INCHES = 9.0


def comparison_page(title: str, notice: str | None, summary: Mapping[str, Any]) -> str:
    """The page for the contents of a `comparison.json`, with a notice above its figures."""
    return render_page(
        "comparison.html",
        title=title,
        warning=notice,
        result=summary,
        rates=RATES,
        roc_url=figure_url(_roc_figure(summary["rois"])),
        thresholds_url=figure_url(_threshold_figure(summary["rois"], summary["threshold"])),
    )


def _roc_figure(rois: Mapping[str, Any]) -> Figure:
    figure = Figure((WIDTH_INCHES, 4.6), layout="constrained")
    steps = np.linspace(0, 1, 201)
    for axes, colour, (name, roi) in zip(figure.subplots(1, 2), COLOURS, rois.items(), strict=True):
        axes.set_prop_cycle(color=FOLD_COLOURS)
        curves = []
        for number, fold in enumerate(roi["folds"], 1):
            points = fold["roc"]["false_positive_rate"], fold["roc"]["sensitivity"]
            axes.plot(*points, linewidth=1, label=f"Fold {number}: {fold['auc']:.3f}")
            curves.append(np.interp(steps, *points))
        mean, spread = np.mean(curves, axis=0), np.std(curves, axis=0)
        areas = [fold["auc"] for fold in roi["folds"]]
        label = f"Mean: {np.mean(areas):.3f} \N{PLUS-MINUS SIGN} {np.std(areas):.3f}"
        axes.plot([0, *steps], [0, *mean], color=colour, linewidth=2.2, label=label)
        low, high = np.clip([mean - spread, mean + spread], 0, 1)
        axes.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        axes.set(title=name.capitalize(), xlabel="1 \N{MINUS SIGN} specificity")
        axes.set_ylabel("Sensitivity")
        axes.legend(title="AUC", loc="lower right", frameon=False, fontsize=9)
    return figure


def _threshold_figure(rois: Mapping[str, Any], threshold: float) -> Figure:
    figure = Figure((WIDTH_INCHES, 3.0), layout="constrained")
    for axes, rate in zip(figure.subplots(1, len(RATES), sharey=True), RATES, strict=True):
        for colour, (name, roi) in zip(COLOURS, rois.items(), strict=True):
            points = ([row[key] for row in roi["thresholds"]] for key in ("threshold", rate))
            axes.plot(*points, color=colour, label=name.capitalize())
        axes.axvline(threshold, linestyle=":", color="grey", linewidth=1)
        axes.set(title=rate.capitalize(), xlabel="Threshold", ylim=(-0.02, 1.02))
    figure.axes[0].legend(loc="lower center", fontsize=9, edgecolor="none", framealpha=1)
    return figure
