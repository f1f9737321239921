"""Scoring a cascade on scans that it has not seen, through the pipeline that users run."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields

from thoraxai.learning.metrics import Estimate, OutlineScores, score_outline
from thoraxai.pleura.dataset import LabelledScan
from thoraxai.pleura.model import PleuraModel
from thoraxai.pleura.pipeline import analyse_pleura


@dataclass(frozen=True)
class CaseScore:
    """One scan's result against its label, on the scan's own grid."""

    case: str
    doubtful: bool
    true_ml: float
    found_ml: float
    fine: OutlineScores
    coarse_dice: float


def score_scan(scan: LabelledScan, model: PleuraModel) -> CaseScore:
    """Run the model on one scan."""
    ct, truth = scan.read()
    result = analyse_pleura(ct, model)
    assert result.coarse is not None
    return CaseScore(
        case=scan.case,
        doubtful=scan.doubtful,
        true_ml=float(truth.sum()) * ct.grid.voxel_ml,
        found_ml=result.right.volume_ml + result.left.volume_ml,
        fine=score_outline(result.segmentation.to_label_image().voxels > 0, truth, ct.grid),
        coarse_dice=score_outline(result.coarse.to_mask(ct.grid), truth, ct.grid).dice,
    )


def summarise(scores: Sequence[CaseScore]) -> dict[str, dict[str, float]]:
    """Means over patients with intervals, without the doubtful cases."""
    effusions = [score for score in scores if score.true_ml and not score.doubtful]
    dry = [score for score in scores if not score.true_ml and not score.doubtful]
    series = {
        field.name: [getattr(score.fine, field.name) for score in effusions]
        for field in fields(OutlineScores)
    }
    series["coarse_dice"] = [score.coarse_dice for score in effusions]
    series["false_fluid_ml"] = [score.found_ml for score in dry]
    defined = {name: [x for x in values if not math.isnan(x)] for name, values in series.items()}
    return {name: asdict(Estimate.of(values)) for name, values in defined.items() if values}


def table_lines(scores: Iterable[CaseScore]) -> list[str]:
    """A Markdown table with a row for each scan."""
    titles = [
        "Case",
        "Label, mL",
        "Found, mL",
        "Coarse Dice",
        *(f.name for f in fields(OutlineScores)),
    ]
    rows = [titles, ["---"] * len(titles)]
    for score in sorted(scores, key=lambda one: (one.doubtful, not one.true_ml, one.case)):
        overlap = (score.coarse_dice, *asdict(score.fine).values())
        name = f"{score.case} (doubtful)" if score.doubtful else score.case
        figures = [f"{figure:.3f}" if score.true_ml else "" for figure in overlap]
        rows.append([name, f"{score.true_ml:.0f}", f"{score.found_ml:.1f}", *figures])
    return [f"| {' | '.join(row)} |" for row in rows]
