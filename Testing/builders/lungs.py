"""A block of lung with generated nodules in it."""

import numpy as np

from thoraxai.imaging.neighbourhood import centred_grid
from thoraxai.imaging.volume import Volume
from thoraxai.nodule.phantom import Ball, with_nodules

SPICULATED = Ball((22, 0, 0), 20, spicules=30)
SMALL = Ball((-20, 15, 6), 7)
EMPTY_RAS_MM = (-20, -25, -10)


def lung_with(*balls, spacing_mm=(1.25, 0.8, 0.8), extent_mm=(70, 90, 110)):
    grid = centred_grid((0.1, 0.2, 0.3), np.divide(extent_mm, spacing_mm).astype(int), spacing_mm)
    hu = np.random.default_rng(0).normal(-860, 25, grid.shape).astype(np.int16)
    return with_nodules(Volume(hu, grid.ijk_to_ras_mm), balls)
