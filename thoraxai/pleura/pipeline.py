"""From a CT to each side's effusion. Every interface calls these two functions."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from thoraxai.errors import RefusalError
from thoraxai.imaging.anatomy import components, upright_chest
from thoraxai.imaging.resampling import covering_box, resample
from thoraxai.imaging.segments import Label, Segment, Segmentation
from thoraxai.imaging.validation import check_ct
from thoraxai.imaging.volume import Array, Volume, bounding_box
from thoraxai.pleura.labels import COARSE, LEFT, RIGHT, side_of
from thoraxai.pleura.measurements import Ruler
from thoraxai.pleura.result import PleuraResult
from thoraxai.pleura.settings import CascadeSettings

if TYPE_CHECKING:
    from thoraxai.pleura.model import PleuraModel
    from thoraxai.tasks import Progress


def analyse_pleura(
    ct: Volume, model: PleuraModel, progress: Progress | None = None
) -> PleuraResult:
    """Outline and measure the effusion on each side.

    Args:
        ct: A chest CT in HU, in any axis order, tilt and slice thickness.
        model: The cascade.
        progress: Called before each stage.

    Raises:
        RefusalError: If the volume cannot be a CT of a chest, or the model may not read it.
    """
    started = time.perf_counter()
    report = progress or (lambda share, stage: None)
    report(0.0, "Preparing the scan")
    model.check_scan(ct)
    ruler = make_ruler(ct, model.settings)
    report(0.15, "Outlining")
    coarse, fine = model.probabilities(ruler.chest.voxels)
    report(0.7, "Measuring")
    right, left = ruler.split_sides(_to_segment(RIGHT, fine, ruler, model))

    warnings = ruler.warnings
    slice_mm = ct.grid.spacing_mm.max()
    if slice_mm > model.card.thickest_slice_mm + 0.05:
        warnings.append(
            f"The slices are {slice_mm:.3g} mm apart; the model has seen at most "
            f"{model.card.thickest_slice_mm:g} mm. Check the outline."
        )
    warnings += model.cautions(ct)
    return PleuraResult(
        right=ruler.measure(right),
        left=ruler.measure(left),
        segmentation=Segmentation(ct.grid, (right, left)),
        coarse=_to_segment(COARSE, coarse, ruler, model),
        models=(model.identity,),
        warnings=tuple(warnings),
        device=model.runtime.device_name,
        analysis_seconds=time.perf_counter() - started,
    )


def measure_pleura(ct: Volume, outline: Segmentation, ruler: Ruler | None = None) -> PleuraResult:
    """Measure an outline that was drawn or corrected. This needs neither a model nor torch.

    The fluid is PleuraAI's two labels or, without those, the outline's one or two segments.
    The spine decides what is right and what is left, whatever the labels say.

    Args:
        ct: The scan.
        outline: Segments on its grid.
        ruler: From `make_ruler`, to save time when one scan is measured again and again.
    """
    started = time.perf_counter()
    ruler = ruler or make_ruler(ct)
    if not outline.grid.matches(ct.grid):
        raise RefusalError("The outline is not on the grid of this scan.")
    fluid, others = _fluid_segments(outline)
    right, left = ruler.split_sides(Segment.union(RIGHT, fluid))
    warnings = ruler.warnings
    if others:
        warnings.append(f"Not counted as fluid: {', '.join(one.label.name for one in others)}.")
    for side, other in ((right, LEFT), (left, RIGHT)):
        mislabelled = Segment.union(other, [one for one in fluid if side_of(one.label) == other])
        both = (
            side.voxel_count
            + mislabelled.voxel_count
            - Segment.union(other, [side, mislabelled]).voxel_count
        )
        if (moved_ml := both * ct.grid.voxel_ml) >= 0.5:
            warnings.append(
                f"{moved_ml:.0f} mL drawn as '{other.name}' lies on the other side of the spine, "
                "and is counted there."
            )
    return PleuraResult(
        right=ruler.measure(right),
        left=ruler.measure(left),
        segmentation=Segmentation(ct.grid, (right, left)),
        coarse=None,
        models=(),
        warnings=tuple(warnings),
        device=None,
        analysis_seconds=time.perf_counter() - started,
    )


def make_ruler(ct: Volume, settings: CascadeSettings | None = None) -> Ruler:
    """Check the scan and bring its chest to the cascade's grid, for training and for use alike."""
    check_ct(ct)
    return Ruler(ct, upright_chest(ct, (settings or CascadeSettings()).spacing_mm))


def _fluid_segments(outline: Segmentation) -> tuple[list[Segment], list[Segment]]:
    """The segments that are fluid, and the others that are not empty."""
    drawn = [one for one in outline.segments if one.voxel_count and one.label.name != COARSE.name]
    if any(side_of(segment.label) for segment in outline.segments):
        fluid = [segment for segment in drawn if side_of(segment.label)]
        return fluid, [segment for segment in drawn if segment not in fluid]
    if len(drawn) > 2:
        raise RefusalError(
            f"The mask has {len(drawn)} labels, so it is unclear which are fluid. Give a mask of "
            f"the effusion alone, or name its segments '{RIGHT.name}' and '{LEFT.name}'."
        )
    return drawn, []


def _to_segment(label: Label, probability: Array, ruler: Ruler, model: PleuraModel) -> Segment:
    """Drop doubtful patches, and threshold on the scan's own grid for a smooth contour."""
    box = bounding_box(probability > model.card.threshold, 2)
    if box is None:
        return Segment.union(label, [])
    found = ruler.chest.with_voxels(probability).crop(box)
    numbers, sizes = components(found.voxels > model.card.threshold, np.ones((3, 3, 3)))
    sure = np.bincount(
        numbers[found.voxels > model.settings.sure_probability], minlength=len(sizes)
    )
    kept = (sure * found.grid.voxel_ml >= model.settings.smallest_collection_ml)[numbers]
    found = found.with_voxels(found.voxels * ndimage.maximum_filter(kept, 3))
    on_scan = covering_box(ruler.ct.grid, found.grid)
    values = resample(found, ruler.ct.grid.crop(on_scan)).voxels
    return Segment.from_mask(label, values > model.card.threshold, on_scan)
