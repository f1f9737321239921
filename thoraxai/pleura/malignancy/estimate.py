"""From an outlined effusion to the probability of MPE. Every interface calls `with_mpe`."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Volume
from thoraxai.learning.claims import percent
from thoraxai.pleura.malignancy.finding import MpeEstimate, MpeFinding, Source, prevalence_text
from thoraxai.pleura.malignancy.form import BLANK, MpeForm
from thoraxai.pleura.malignancy.prevalence import checked_prevalence
from thoraxai.pleura.malignancy.score import (
    ORIGINAL,
    OUTSIDE,
    Score,
    form_warnings,
    why_no_probability,
)
from thoraxai.pleura.result import PleuraResult

if TYPE_CHECKING:
    from thoraxai.pleura.malignancy.model import MpeModel

NO_EFFUSION = "There is no effusion."


def with_mpe(
    ct: Volume,
    result: PleuraResult,
    *,
    form: MpeForm = BLANK,
    prevalence: float | None = None,
    model: MpeModel | None = None,
    clinical: Mapping[str, Any] | None = None,
) -> PleuraResult:
    """The result with every probability of MPE that may be given, in place of any it had.

    Args:
        ct: The scan.
        result: From `analyse_pleura` or `measure_pleura`. The network sees its final segments.
        form: What the reader entered.
        prevalence: The share of the site's effusions that are malignant. The score needs it.
        model: A classifier. Without one, torch is not needed.
        clinical: Values by column, for a model that was trained with them.

    Raises:
        RefusalError: If the prevalence is no share, the result is of another scan, or the model
            may give no probability for this scan.
    """
    started = time.perf_counter()
    if not result.segmentation.grid.matches(ct.grid):
        raise RefusalError("The outline is not on the grid of this scan.")
    if prevalence is not None:
        prevalence = checked_prevalence(prevalence)
    if model:
        model.admit(ct)

    device = result.device
    if not (result.right.volume_ml or result.left.volume_ml):
        finding = MpeFinding(form, prevalence, None, not_given={Source.SCORE: NO_EFFUSION})
    else:
        finding = _from_form(form, prevalence)
        if model:
            finding = model.add_to(finding, ct, result.segmentation, clinical or {})
            device = device or model.runtime.device_name
    earlier = result.mpe or MpeFinding(BLANK, None, None)
    return replace(
        result,
        mpe=finding,
        models=(*(one for one in result.models if one not in earlier.models), *finding.models),
        warnings=(
            *(one for one in result.warnings if one not in earlier.warnings + finding.warnings),
            *finding.warnings,
        ),
        device=device,
        analysis_seconds=result.analysis_seconds + time.perf_counter() - started,
    )


def _from_form(form: MpeForm, prevalence: float | None) -> MpeFinding:
    score = Score.of(form)
    finding = MpeFinding(form, prevalence, score, warnings=tuple(form_warnings(form)))
    if why := why_no_probability(form, prevalence):
        return replace(finding, not_given={Source.SCORE: why})
    assert prevalence is not None
    original, outside = (one.probability(score.lowest, prevalence) for one in (ORIGINAL, OUTSIDE))
    basis = (
        f"By the original study, at {prevalence_text(prevalence)}; "
        f"{percent(outside)} by an outside validation."
    )
    ends = min(original, outside), max(original, outside)
    return replace(finding, estimates=(MpeEstimate(Source.SCORE, original, basis, ends),))
