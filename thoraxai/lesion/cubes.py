"""What the lesion network is shown, in training and in use."""

import numpy as np

from thoraxai.imaging.neighbourhood import HU_RANGE, millimetre_patch
from thoraxai.imaging.resampling import covering_box, resample
from thoraxai.imaging.validation import check_finite
from thoraxai.imaging.volume import Array, Grid, Volume
from thoraxai.lesion.prompts import Prompt

CLICK_RADIUS_VOXELS = 5.0


def cube_hu(ct: Volume, cube: Grid) -> Array:
    """The scan on a cube. Close up, it goes by way of 1 mm, as the training nodules did."""
    if cube.spacing_mm.max() < 1:
        centre_ras_mm = cube.corners_ras_mm.mean(axis=0)
        source = millimetre_patch(
            ct, centre_ras_mm, cube.spacing_mm * cube.shape + ct.grid.spacing_mm.max()
        )
    else:
        source = ct.crop(covering_box(ct.grid, cube))
        check_finite(source.voxels)
    return resample(source, cube, outside=None, within=HU_RANGE).voxels


def prompt_layer(prompt: Prompt, cube: Grid) -> Array:
    """On an upright cube: 1 inside a box, or a dip to -1 around a click."""
    offsets = [
        np.abs(np.arange(size, dtype=np.float32) - middle)
        for size, middle in zip(cube.shape, cube.to_kji(prompt.center_ras_mm).tolist(), strict=True)
    ]
    if prompt.size_ras_mm is None:
        k, j, i = (np.exp(-0.5 * (offset / CLICK_RADIUS_VOXELS) ** 2) for offset in offsets)
        k = -k
    else:
        halves = (prompt.extent_mm / cube.spacing_mm / 2).tolist()
        k, j, i = (
            np.clip(half + 0.5 - offset, 0, 1) for half, offset in zip(halves, offsets, strict=True)
        )
    return np.asarray(k[:, None, None] * j[:, None] * i)
