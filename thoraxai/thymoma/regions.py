"""Upright grids around a lesion, and a scan's values on them. The rest of the scan is not read."""

import numpy as np
from numpy.typing import ArrayLike

from thoraxai.imaging.anatomy import AIR_HU
from thoraxai.imaging.neighbourhood import HU_RANGE, centred_grid
from thoraxai.imaging.resampling import covering_box, resample
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.validation import check_finite
from thoraxai.imaging.volume import Array, Grid, Volume
from thoraxai.lesion.prompts import Prompt


def grid_over(box: Prompt, spacing_mm: ArrayLike, margin_mm: float = 0) -> Grid:
    """The upright grid that holds a box and a margin on every side."""
    shape = np.ceil((box.extent_mm + 2 * margin_mm) / np.asarray(spacing_mm) - 1e-3)
    return centred_grid(box.center_ras_mm, np.maximum(shape, 1).astype(int), spacing_mm)


def voxels_under(ct: Volume, grid: Grid) -> Volume:
    """The scan's own voxels that a grid reaches into, or else the nearest ones."""
    return ct.crop(covering_box(ct.grid, grid))


def hu_on(ct: Volume, grid: Grid, outside: float = AIR_HU) -> Array:
    """The scan's values on a grid."""
    part = voxels_under(ct, grid)
    check_finite(part.voxels)
    return resample(part, grid, outside=outside, within=HU_RANGE).voxels


def share_on(segment: Segment, scan_grid: Grid, grid: Grid) -> Array:
    """How much of each voxel of a grid lies in a segment of the scan."""
    padded = tuple(slice(side.start - 1, side.stop + 1) for side in segment.box)
    mask = Volume(np.pad(segment.mask, 1), scan_grid.crop(padded).ijk_to_ras_mm)
    return resample(mask, grid).voxels.round(4)
