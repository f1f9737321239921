"""An analysis as the rows and sentences that the page, the CSV files and the terminal share."""

from typing import Any

import numpy as np

from thoraxai.imaging.volume import Array
from thoraxai.statistics.analysis import Analysis, Roc
from thoraxai.statistics.regression import ENOUGH_EVENTS_PER_TERM
from thoraxai.statistics.univariate import ALPHA, Difference, Method
from thoraxai.statistics.variables import title_of

Row = dict[str, Any]

TABLE1_COLUMNS = ("variable", "level", "first", "second", "n_first", "n_second", "test", "p")
ODDS_COLUMNS = ("variable", "contrast", "covariate", "odds_ratio", "low", "high", "p", "patients")


def p_text(p: float) -> str:
    """Three decimals, or more where rounding would carry P up to the level of significance."""
    if p < 0.001:
        return "< 0.001"
    return f"{np.floor(p * 1e4) / 1e4:.4f}" if p < ALPHA <= round(p, 3) else f"{p:.3f}"


def ratio_text(row: Row) -> str:
    """An odds ratio with its interval."""
    value, low, high = (
        f"{row[key]:.{2 if row[key] >= 0.1 else 1 - int(np.floor(np.log10(row[key])))}f}"
        for key in ("odds_ratio", "low", "high")
    )
    return f"{value} ({low} to {high})"


def auc_text(curve: Roc) -> str:
    """An area with its interval."""
    return f"{curve.auc.mean:.3f} ({curve.auc.low:.3f} to {curve.auc.high:.3f})"


def table1(analysis: Analysis) -> list[Row]:
    """A row for each variable, which has its `test`, and one under it for each category."""
    rows = []
    for test in analysis.tests:
        title, sizes = title_of(test.variable.name), [len(one) for one in test.samples]
        statistic, cells = _summary(test)
        rows.append([title, statistic, *cells, *sizes, test.method, test.p])
        counts = test.variable.counts(analysis.study.outcome)
        for level, pair in zip(test.variable.levels, counts, strict=True):
            shares = [
                f"{count} ({100 * count / size:.1f})" if size else ""
                for count, size in zip(pair, sizes, strict=True)
            ]
            rows.append([title, level, *shares, None, None, None, None])
    return [dict(zip(TABLE1_COLUMNS, row, strict=True)) for row in rows]


def odds_table(analysis: Analysis) -> list[Row]:
    """A row for each odds ratio, those of the covariates last."""
    if not (model := analysis.regression):
        return []
    levels = {variable.name: variable.levels for variable in model.design.variables}
    rows = []
    for ratio in model.odds_ratios:
        term = ratio.term
        contrast = f"per {term.step:g}"
        if term.level is not None and term.reference is not None:
            contrast = f"{levels[term.name][term.level]} vs {levels[term.name][term.reference]}"
        figures = ratio.value, ratio.low, ratio.high, ratio.p, len(model.design.outcome)
        row = title_of(term.name), contrast, term.name in analysis.covariates, *figures
        rows.append(dict(zip(ODDS_COLUMNS, row, strict=True)))
    return sorted(rows, key=lambda row: row["covariate"])


def groups_text(analysis: Analysis) -> str:
    """Who is compared."""
    study = analysis.study
    return f"{study.group_title}: {_by_group(analysis, study.outcome)}."


def model_text(analysis: Analysis) -> str:
    """What the model is of, or why there is none."""
    if not any(test.significant for test in analysis.tests):
        return f"No variable differs at P < {ALPHA}, so there is no regression."
    if not (model := analysis.regression):
        advice = " Fewer covariates (--adjust) may allow one." * bool(analysis.covariates)
        return f"No significant variable gives a sound odds ratio, so there is no model.{advice}"
    kept = [title_of(name) for name in analysis.covariates if name not in analysis.not_in_model]
    first, second = analysis.study.groups
    return (
        f"Odds of {second} rather than {first}, from one model of "
        f"{_by_group(analysis, model.design.outcome)}. Covariates: {', '.join(kept) or 'none'}."
    )


def model_warnings(analysis: Analysis) -> list[str]:
    """What a reader must know beside the odds ratios."""
    lines = [
        f"{title_of(name)} is not in the model: {reason}."
        for name, reason in analysis.not_in_model.items()
    ]
    if not analysis.regression:
        return lines
    design = analysis.regression.design
    lines += [
        f"{title_of(name)} '{level}' occurs in one group only, so it has no odds ratio. "
        f"Patients left out of the model for it: {count}."
        for name, level, count in design.set_aside
    ]
    if missing := np.sum(~design.patients) - sum(count for *_, count in design.set_aside):
        lines.append(f"Patients left out of the model for a missing value: {missing}.")
    if design.events < ENOUGH_EVENTS_PER_TERM * len(design.terms):
        lines.append(
            f"The smaller group has {design.events / len(design.terms):.1f} patients for each "
            f"term. Under {ENOUGH_EVENTS_PER_TERM}, odds ratios tend to be exaggerated."
        )
    return lines


def source_notes(analysis: Analysis) -> list[str]:
    """How the source became the rows and variables."""
    study = analysis.study
    by_reason: dict[str, list[str]] = {}
    for name, reason in study.left_out.items():
        by_reason.setdefault(reason, []).append(title_of(name))
    left_out = (f"Not analysed: {', '.join(names)} ({why})." for why, names in by_reason.items())
    return [*study.notes, *left_out]


def _by_group(analysis: Analysis, outcome: Array) -> str:
    first, second = analysis.study.groups
    return f"{len(outcome)} patients, {np.sum(~outcome)} in {first} and {outcome.sum()} in {second}"


def _summary(test: Difference) -> tuple[str, list[str]]:
    """The name of the statistic that suits the test, and its value in each group."""
    if test.variable.levels:
        return "n (%)", ["", ""]
    low, high = np.percentile(np.concatenate(test.samples), [25, 75])
    spread = high - low or np.ptp(np.concatenate(test.samples))
    shown = f"{{:z.{max(0, 2 - int(np.floor(np.log10(spread))))}f}}".format
    if test.method in (Method.STUDENT, Method.WELCH):
        return "mean ± SD", [
            f"{shown(one.mean())} ± {shown(one.std(ddof=1))}" for one in test.samples
        ]
    return "median (quartiles)", [
        "{} ({} to {})".format(*map(shown, np.percentile(one, [50, 25, 75]))) if len(one) else ""
        for one in test.samples
    ]
