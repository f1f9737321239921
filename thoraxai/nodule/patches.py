"""What FGP-Net is shown of a nodule, in training and in use."""

from dataclasses import dataclass

import numpy as np

from thoraxai.imaging.neighbourhood import (
    centred_grid,
    millimetre_patch,
    segment_points_ras_mm,
    segment_share,
)
from thoraxai.imaging.resampling import resample
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Grid, Volume
from thoraxai.nodule.settings import NoduleSettings

MEASURES = ("size", "length", "width", "mean_hu", "peak_hu", "solid_share", "calcified_share")


@dataclass(frozen=True, eq=False)
class NodulePatch:
    """A cube around a nodule's centre.

    Attributes:
        layers: HU, then the outline from 0 to 1, in half precision.
        measures: `MEASURES`, each scaled to about -2 to 2.
    """

    layers: Array
    measures: Array
    grid: Grid

    @staticmethod
    def of(ct: Volume, segment: Segment, settings: NoduleSettings) -> "NodulePatch":
        """Cut it by way of 1 mm, so that a sharp scan looks like the patches of training."""
        points_mm = segment_points_ras_mm(segment, ct.grid)
        grid = centred_grid(points_mm.mean(axis=0), settings.patch_voxels, settings.voxel_mm)
        source = millimetre_patch(ct, points_mm.mean(axis=0), grid.spacing_mm * grid.shape + 2)
        hu = resample(source, grid, outside=None).voxels
        outline = source.with_voxels(segment_share(segment, ct.grid, source.grid))
        share = resample(outline, grid).voxels
        return NodulePatch(
            np.stack([hu, share]).astype(np.float16), _measures(hu, share, grid), grid
        )


def _measures(hu: Array, share: Array, grid: Grid) -> Array:
    inside = share >= share.max() / 2
    values = hu[inside]
    spread_mm2 = np.linalg.eigvalsh(np.cov(grid.to_ras_mm(np.argwhere(inside)).T, bias=True)) + 0.1
    diameter_mm = np.cbrt(6 / np.pi * share.sum() * grid.voxel_ml * 1000)
    return np.array(
        [
            *(2 * np.log(np.array([diameter_mm, *np.sqrt(20 * spread_mm2[[2, 0]])]) / 8)),
            np.clip((values.mean() + 300) / 250, -3, 3),
            np.clip(np.percentile(values, 95) / 300, -3, 3),
            4 * np.mean(values > -300) - 2,
            4 * np.sqrt(np.mean(values > 200)),
        ],
        np.float32,
    )
