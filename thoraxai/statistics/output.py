"""An analysis as one self-contained page and three CSV files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from thoraxai.cohort.table import write_csv
from thoraxai.files import write_text
from thoraxai.reporting.comparison_page import COLOURS
from thoraxai.reporting.pages import figure_url, render_page
from thoraxai.statistics import tables
from thoraxai.statistics.analysis import FOLDS, Analysis, Roc
from thoraxai.statistics.univariate import ALPHA

PAGE, TABLE1, ODDS_RATIOS, ROC = FILE_NAMES = (
    "statistics.html",
    "table1.csv",
    "odds_ratios.csv",
    "roc.csv",
)


def write_analysis(folder: Path, analysis: Analysis) -> None:
    """Replace all the files. The page comes last, so that it marks a complete folder."""
    page = _page(analysis)
    (folder / PAGE).unlink(missing_ok=True)
    groups = analysis.study.groups
    header = ("variable", "level", *groups, *(f"n {group}" for group in groups), "test", "p")
    _write_csv(folder / TABLE1, header, (row.values() for row in tables.table1(analysis)))
    odds = (row.values() for row in tables.odds_table(analysis))
    _write_csv(folder / ODDS_RATIOS, tables.ODDS_COLUMNS, odds)
    points = (
        (curve.name, *point, curve.auc.mean, curve.auc.low, curve.auc.high)
        for curve in analysis.curves
        for point in zip(curve.false_positive_rate, curve.sensitivity, strict=True)
    )
    header = ("curve", "false_positive_rate", "sensitivity", "auc", "auc_low", "auc_high")
    _write_csv(folder / ROC, header, points)
    write_text(folder / PAGE, page)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    write_csv(path, [header, *rows], number="{:.6g}".format, mark=True)


def _page(analysis: Analysis) -> str:
    return render_page(
        "statistics.html",
        analysis=analysis,
        tables=tables,
        alpha=ALPHA,
        folds=FOLDS,
        roc_url=figure_url(_roc_figure(analysis.curves)) if analysis.curves else None,
    )


def _roc_figure(curves: Sequence[Roc]) -> Figure:
    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for curve, colour in zip(curves, COLOURS, strict=True):
        label = f"{curve.name}: {curve.auc.mean:.3f}"
        axes.plot(curve.false_positive_rate, curve.sensitivity, color=colour, label=label)
    axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    axes.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", aspect=1)
    axes.legend(title="AUC", loc="lower right", frameon=False, fontsize=9)
    return figure
