"""The inputs that the benchmarks share."""

import numpy as np

from thoraxai.imaging.resampling import reorient, resample, respace
from thoraxai.imaging.volume import Volume


def with_slices(ct: Volume, count: int) -> Volume:
    """The same chest on 512 x 512 x `count` voxels."""
    grid = reorient(ct).grid
    resized = resample(ct, respace(grid, grid.spacing_mm * grid.shape / (count, 512, 512)))
    return resized.with_voxels(resized.voxels.round().astype(np.int16))
