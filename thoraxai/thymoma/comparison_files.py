"""A comparison as files."""

import json
from pathlib import Path
from typing import Any

from thoraxai.cohort.table import write_csv
from thoraxai.files import write_text
from thoraxai.learning.claims import Truth
from thoraxai.learning.library import SUFFIX
from thoraxai.learning.model_file import write_model
from thoraxai.reporting.comparison_page import RATES, comparison_page
from thoraxai.thymoma.comparison import Comparison
from thoraxai.thymoma.settings import Roi
from thoraxai.thymoma.statistics import summarise

NOTICES = {
    Truth.PATHOLOGY: None,
    Truth.PHANTOM: "A demonstration on phantoms. These figures say nothing of patients.",
    Truth.STAND_IN: "A check of the method on stand-in labels. These figures say nothing of stage.",
}


def write_comparison(folder: Path, comparison: Comparison) -> dict[str, Any]:
    """Write both models, the page and the tables. `comparison.json` comes last, and is returned."""
    summary = summarise(comparison)
    notice = NOTICES[summary["settings"]["truth"]]
    page = comparison_page("Segmentation against box", notice, summary)
    (folder / "comparison.json").unlink(missing_ok=True)
    for model in comparison.models.values():
        write_model(folder / f"{model.card.name}{SUFFIX}", model)
    write_text(folder / "comparison.html", page)
    write_csv(folder / "means.csv", means_table(summary))
    write_csv(folder / "scores.csv", _scores_table(comparison))
    write_text(folder / "comparison.json", json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return summary


def means_table(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    """The paper's Table 2, the header first."""
    columns = ("auc", *RATES)
    return [("roi", "cases", *columns)] + [
        (name, side, *(f"{roi[side][column]:.3f}" for column in columns))
        for name, roi in summary["rois"].items()
        for side in ("training", "validation")
    ]


def _scores_table(comparison: Comparison) -> list[tuple[object, ...]]:
    folds = comparison.validations[Roi.SEGMENTATION].folds
    scores = (comparison.validations[roi].held_out.round(5) for roi in Roi)
    return [("case", "patient", "label", "fold", "diameter_mm", *Roi)] + [
        (one.case, one.patient, one.label, fold + 1, round(one.diameter_mm, 1), *both)
        for one, fold, *both in zip(comparison.dataset.examples, folds, *scores, strict=True)
    ]
