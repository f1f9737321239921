"""The network's input: the CT around the fluid, and the fluid's mask. Training uses it too."""

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.anatomy import AIR_HU
from thoraxai.imaging.neighbourhood import HU_RANGE, centred_grid
from thoraxai.imaging.resampling import covering_box, resample
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.imaging.volume import Array, Grid, Volume
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.malignancy.settings import MpeSettings

FULL = 255
"""The top of the window, and a voxel that is all fluid."""


def make_input(ct: Volume, fluid: Segmentation, settings: MpeSettings) -> Array:
    """Bytes of shape (2, *settings.shape), upright: the windowed CT, and the share of fluid.

    Every segment of `fluid` counts, so give a `PleuraResult`'s `segmentation`.

    Raises:
        RefusalError: If the outline is empty, or of another scan.
    """
    return placed_input(ct, fluid, settings)[0]


def placed_input(ct: Volume, fluid: Segmentation, settings: MpeSettings) -> tuple[Array, Grid]:
    """The same, with where it lies in the patient."""
    if not fluid.grid.matches(ct.grid):
        raise RefusalError("The outline is not on the grid of this scan.")
    both = Segment.union(RIGHT, fluid.segments)
    if not both.voxel_count:
        raise RefusalError("The outline is empty, so there is no effusion to classify.")
    grid = _grid_around(ct.grid.crop(both.box), settings)

    hu = resample(ct.crop(covering_box(ct.grid, grid)), grid, outside=AIR_HU, within=HU_RANGE)
    low_hu, high_hu = settings.window_hu
    # A rim of zeros, so that a voxel at the mask's edge is averaged with what lies beyond it.
    rim = int(np.ceil(grid.spacing_mm.max() / ct.grid.spacing_mm.min()))
    padded = ct.grid.crop(tuple(slice(side.start - rim, side.stop + rim) for side in both.box))
    share = resample(Volume(np.pad(both.mask, rim), padded.ijk_to_ras_mm), grid)
    layers = np.stack([(hu.voxels - low_hu) / (high_hu - low_hu), share.voxels])
    return (layers.clip(0, 1) * FULL).round().astype(np.uint8), grid


def _grid_around(fluid: Grid, settings: MpeSettings) -> Grid:
    """Centred on the fluid. An effusion that is too large is shrunk, and never cut."""
    corners_mm = fluid.corners_ras_mm
    low_mm, high_mm = corners_mm.min(axis=0), corners_mm.max(axis=0)
    extent_mm = (high_mm - low_mm + np.abs(fluid.steps_ras_mm).sum(axis=0))[::-1]
    needed_mm = (extent_mm + 2 * settings.margin_mm) / settings.shape
    return centred_grid(
        (low_mm + high_mm) / 2, settings.shape, np.maximum(settings.spacing_mm, needed_mm)
    )
