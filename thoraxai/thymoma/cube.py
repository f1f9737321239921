"""The network's input: the lesion, cut out of the scan and put in a cube of fixed size.

Training and prediction both call these functions.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Volume
from thoraxai.learning.phantom_marks import THYMOMA_MARK
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.labels import largest_part
from thoraxai.thymoma.regions import grid_over, hu_on, share_on, voxels_under
from thoraxai.thymoma.settings import StageSettings

DARKEST = 0.25
"""The bottom of the window. The empty cube is 0, so that the ROI's edge shows even against lung."""
MARK_MARGIN_MM = 10
"""A small ROI alone has too few different values to show that it is a phantom's."""


@dataclass(frozen=True, eq=False)
class Cutout:
    """An ROI on the cube's voxels.

    Attributes:
        values: Upright, and no larger than the cube: from `DARKEST` to 1 inside, 0 outside.
        scale: 1, or less if it had to be shrunk to fit.
        from_phantom: Whether every voxel of the scan around it is from one of our phantoms.
    """

    values: Array
    scale: float
    from_phantom: bool


def cut_out(ct: Volume, roi: Segment | Prompt, settings: StageSettings) -> Cutout:
    """Take a box with all that is in it, or a segment alone. One too large is shrunk, not cut."""
    part = largest_part(roi) if isinstance(roi, Segment) else roi
    box = Prompt.around(part, ct.grid) if isinstance(part, Segment) else part
    room_mm = np.multiply(settings.cube, settings.spacing_mm)
    scale = min(float((room_mm / box.extent_mm).min()), 1.0)
    grid = grid_over(box, np.divide(settings.spacing_mm, scale))
    low_hu, high_hu = settings.window_hu
    values = np.interp(hu_on(ct, grid), (low_hu, high_hu), (DARKEST, 1))
    if isinstance(part, Segment):
        values *= share_on(part, ct.grid, grid)
    around = voxels_under(ct, grid_over(box, 1.0, MARK_MARGIN_MM))
    return Cutout(values.astype(np.float16), scale, THYMOMA_MARK.is_on(around.voxels))


def in_cube(values: Array, cube: tuple[int, ...], place: ArrayLike = 0.5) -> Array:
    """Put values in an empty cube. `place` runs from 0 to 1 along each axis; 0.5 is the middle."""
    starts = np.floor(np.subtract(cube, values.shape) * np.asarray(place) + 0.5).astype(int)
    filled = np.zeros(cube, np.float32)
    filled[tuple(map(slice, starts, starts + values.shape))] = values
    return filled
