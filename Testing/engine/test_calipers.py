import numpy as np
import pytest
from builders.layouts import LAYOUTS, laid_out

from thoraxai.imaging.calipers import measure_diameters
from thoraxai.imaging.neighbourhood import centred_grid, millimetre_patch
from thoraxai.imaging.segments import Label, Segment
from thoraxai.imaging.volume import Volume

LABEL = Label(1, "lesion", (0, 0, 0))


def ellipsoid(axes_mm, degrees, spacing_mm):
    grid = centred_grid((3, -7, 11), (31, 91, 91), spacing_mm)
    right, front, up = np.moveaxis(
        grid.to_ras_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - (3.1, -7.2, 11), -1, 0
    )
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along = np.stack([cosine * right + sine * front, cosine * front - sine * right, up], -1)
    return Volume(np.linalg.norm(2 * along / axes_mm, axis=-1) <= 1, grid.ijk_to_ras_mm)


def measured(mask):
    return measure_diameters(Segment.from_mask(LABEL, mask.voxels), mask.grid)


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 130])
def test_an_ellipsoid_gives_its_axes_and_the_axial_ones_come_first(degrees):
    found = measured(ellipsoid((24, 12, 36), degrees, (2, 0.6, 0.6)))
    assert found.long.length_mm == pytest.approx(24, abs=0.7)
    assert found.short.length_mm == pytest.approx(12, abs=0.8)
    assert found.craniocaudal_mm == pytest.approx(36, abs=2)
    long, short = (
        np.subtract(one.end_ras_mm, one.start_ras_mm) for one in (found.long, found.short)
    )
    assert abs(long @ short) < 0.01 * 24 * 12
    assert len({*(one[2] for c in (found.long, found.short) for one in vars(c).values())}) == 1


def test_every_layout_gives_the_same_calipers():
    mask = ellipsoid((20, 11, 9), 33, (2, 0.7, 0.7))
    assert len({measured(laid_out(mask, *layout)) for layout in LAYOUTS}) == 1


@pytest.mark.parametrize(("length", "long_mm"), [(1, 0.5), (8, 4.0)])
def test_a_voxel_or_a_row_is_as_long_as_its_voxels(length, long_mm):
    grid = centred_grid((0, 0, 0), (1, 1, length), 0.5)
    found = measured(Volume(np.ones(grid.shape, bool), grid.ijk_to_ras_mm))
    assert (found.long.length_mm, found.short.length_mm) == pytest.approx((long_mm, 0.5), abs=0.02)


def test_a_scan_at_one_millimetre_is_copied_and_its_edge_goes_on():
    grid = centred_grid((0.3, 0.3, 0.3), 9, 1.0)
    ct = Volume(np.random.default_rng(0).integers(-999, 999, grid.shape), grid.ijk_to_ras_mm)
    patch = millimetre_patch(ct, (0.6, 0.1, 0.4), 12).voxels
    assert np.array_equal(patch, np.pad(ct.voxels, 2, "edge"))
