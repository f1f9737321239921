"""The same patient, scanned on another grid."""

import numpy as np
from scipy.spatial.transform import Rotation

from thoraxai.imaging.resampling import reorient, resample, respace
from thoraxai.imaging.volume import Grid

POSES = ["tilted gantry", "oblique", "thin slices"]


def posed(ct, pose):
    grid = reorient(ct).grid
    if pose == "thin slices":
        return resample(ct, respace(grid, (1.25, *grid.spacing_mm[1:])))
    steps_mm = grid.steps_ras_mm.copy()
    if pose == "tilted gantry":
        steps_mm[1:] = Rotation.from_euler("x", 15, degrees=True).apply(steps_mm[1:])
    else:
        steps_mm = Rotation.from_euler("xyz", (10, -12, 20), degrees=True).apply(steps_mm)
    steps_mm[0] /= 2  # So that little is lost to the resampling itself.
    shape = np.multiply(grid.shape, (2.4, 1.1, 1.1)).astype(int)
    centre_mm = grid.corners_ras_mm.mean(axis=0)
    tilted = Grid.from_steps(shape, steps_mm, centre_mm - (shape - 1) / 2 @ steps_mm)
    return resample(ct, tilted, outside=-1000)
