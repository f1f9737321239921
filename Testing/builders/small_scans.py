"""Volumes just large enough to test reading and writing."""

from itertools import permutations, product

import numpy as np

from thoraxai.imaging.volume import Grid, Volume

AXIAL_STEPS_RAS_MM = np.array([[0, 0, 5.0], [0, -9, 0], [-10, 0, 0]])
ORIGIN_RAS_MM = (155.5, 130.25, -80.0)


def small_chest(slices=10, *, lungs=True, steps_ras_mm=AXIAL_STEPS_RAS_MM):
    """A noisy body in air, with the right lung the larger, so that no two layouts are equal."""
    shape = (slices, 32, 36)
    j, i = np.mgrid[: shape[1], : shape[2]]
    section = np.where(np.hypot((j - 16) / 14, (i - 18) / 16) < 1, 40, -1000)
    if lungs:
        section[np.hypot((j - 16) / 9, (i - 11) / 6) < 1] = -850
        section[np.hypot((j - 16) / 7, (i - 25) / 4) < 1] = -850
    hu = section + np.random.default_rng(0).integers(-20, 21, shape)
    grid = Grid.from_steps(shape, steps_ras_mm, ORIGIN_RAS_MM)
    return Volume(hu.astype(np.int16), grid.ijk_to_ras_mm)


def tilted_chest(degrees=15):
    """The table moves along the patient while the slices lean."""
    steps_mm = AXIAL_STEPS_RAS_MM.copy()
    steps_mm[1] = -9 * np.array([0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return small_chest(steps_ras_mm=steps_mm)


def all_layouts(volume):
    """The same patient in all 48 axis orders and flips."""
    grid = volume.grid
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        flipped = np.array(flips)
        voxels = np.flip(volume.voxels, tuple(np.flatnonzero(flipped))).transpose(order)
        steps_mm = (grid.steps_ras_mm * np.where(flipped, -1, 1)[:, None])[list(order)]
        origin_mm = grid.to_ras_mm(flipped * (np.array(grid.shape) - 1))
        yield Volume(voxels, Grid.from_steps(voxels.shape, steps_mm, origin_mm).ijk_to_ras_mm)


def assert_same_volume(found, expected):
    np.testing.assert_array_equal(found.voxels, expected.voxels)
    np.testing.assert_allclose(found.ijk_to_ras_mm, expected.ijk_to_ras_mm, atol=1e-3)
