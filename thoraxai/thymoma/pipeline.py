"""From a CT and an ROI to measurements and a stage. Every interface calls this function."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.validation import check_ct
from thoraxai.imaging.volume import Volume
from thoraxai.lesion.outlining import check_prompt
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma import stage
from thoraxai.thymoma.alignment import Aligner
from thoraxai.thymoma.form import BLANK, ReadingForm
from thoraxai.thymoma.labels import thymoma_of
from thoraxai.thymoma.measurements import measure_lesion, slice_spacing_mm
from thoraxai.thymoma.result import ThymomaResult

if TYPE_CHECKING:
    from thoraxai.thymoma.cube import Cutout
    from thoraxai.thymoma.model import StageModel

NO_LESION = "No lesion is outlined."
NO_ENHANCEMENT = "The enhancement is not known. Give an unenhanced scan, or type it in."


def analyse_thymoma(
    ct: Volume,
    outline: Segmentation | None,
    *,
    box: Prompt | None = None,
    form: ReadingForm = BLANK,
    unenhanced: Volume | Aligner | None = None,
    model: StageModel | None = None,
    outlined_by: Mapping[str, str] | None = None,
) -> ThymomaResult:
    """Measure a thymoma and, once the reader has confirmed that it may be, estimate its stage.

    Args:
        ct: A contrast-enhanced chest CT in HU, in any axis order, tilt and slice thickness.
        outline: The lesion on its grid. Without one, nothing is measured.
        box: The reader's box, which a model trained on boxes needs.
        form: What the reader entered. It wins over what is measured.
        unenhanced: The same chest without contrast, on any grid. An `Aligner` of the two scans
            saves time when one lesion is measured again and again.
        model: A stage network. Without one, torch is not needed.
        outlined_by: The identity of the model that drew the outline, if one did.

    Raises:
        RefusalError: If a volume cannot be a CT, the ROI does not lie in it, or the model may not
            be used with this scan or this kind of ROI.
    """
    started = time.perf_counter()
    check_ct(ct, every_voxel=False)
    if outline and not outline.grid.matches(ct.grid):
        raise RefusalError("The outline is not on the grid of this scan.")
    if box:
        if not box.size_ras_mm:
            raise RefusalError("A thymoma needs a box or an outline, not a click.")
        check_prompt(box, ct.grid)
    segment = thymoma_of(outline)
    cutout = model.admit(ct, segment, box) if model else None
    lesion = measure_lesion(ct, segment, _aligner(ct, unenhanced)) if segment.voxel_count else None
    filled = form.over(lesion.form) if lesion else form
    warnings = list(lesion.warnings) if lesion else []
    models = [dict(outlined_by)] if outlined_by else []

    estimates = []
    withheld = stage.why_withheld(filled, lesion.tissue if lesion else None)
    # A box in which an outline found nothing holds no lesion; a box alone is the reader's word.
    if not lesion and (outline or not box):
        withheld = NO_LESION
    if not withheld:
        if model and cutout:
            estimates.append(model.estimate(cutout))
            models.append(model.identity)
            warnings += _model_warnings(ct, model, cutout)
        if filled.enhancement_hu is not None:
            estimates.append(stage.from_enhancement(filled.enhancement_hu))
        warnings += stage.form_warnings(filled)
    return ThymomaResult(
        segmentation=Segmentation(ct.grid, (segment,)),
        lesion=lesion,
        box=box,
        form=form,
        estimates=tuple(estimates),
        withheld=withheld or (None if estimates else NO_ENHANCEMENT),
        models=tuple(models),
        warnings=tuple(warnings),
        device=model.runtime.device_name if model and not withheld else None,
        analysis_seconds=time.perf_counter() - started,
    )


def _aligner(ct: Volume, unenhanced: Volume | Aligner | None) -> Aligner | None:
    if isinstance(unenhanced, Aligner):
        return unenhanced if unenhanced.ct is ct else Aligner(ct, unenhanced.unenhanced)
    return Aligner(ct, unenhanced) if unenhanced else None


def _model_warnings(ct: Volume, model: StageModel, cutout: Cutout) -> list[str]:
    warnings = []
    if cutout.scale < 1:
        room_mm = np.multiply(model.settings.cube, model.settings.spacing_mm)[::-1]
        sides = " x ".join(f"{side_mm:.0f}" for side_mm in room_mm)
        warnings.append(
            f"The ROI is larger than the network's cube of {sides} mm, "
            f"so the network saw all of it at {int(cutout.scale * 100)}% of its size."
        )
    if (slice_mm := slice_spacing_mm(ct)) > model.card.thickest_slice_mm + 0.05:
        warnings.append(
            f"The slices are {slice_mm:.3g} mm apart; the stage network has seen at most "
            f"{model.card.thickest_slice_mm:g} mm."
        )
    return warnings + model.cautions(ct)
