"""Our features beside those of PyRadiomics itself."""

import numpy as np
import pytest
from reference.lesions import block, lesion_scan, segment_of
from reference.pyradiomics import assert_agrees, needs_pyradiomics, reference_features

from thoraxai.imaging.volume import bounding_box
from thoraxai.radiomics.extraction import extract_features
from thoraxai.radiomics.mesh import area_and_volume
from thoraxai.radiomics.preprocessing import region_of
from thoraxai.radiomics.shape import shape_features

pytestmark = needs_pyradiomics


def both(ct, mask):
    region = region_of(ct, segment_of(mask))
    return extract_features(ct, segment_of(mask)), reference_features(region.hu, region.mask)


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (2.5, 0.7, 0.7), (5, 0.9, 0.6)], ids=str)
def test_a_lesion(spacing_mm):
    assert_agrees(*both(*lesion_scan(spacing_mm)))


@pytest.mark.parametrize(
    "shape",
    [(1, 9, 7), (8, 1, 6), (7, 8, 1), (2, 12, 12), (1, 1, 9), (9, 1, 1), (1, 2, 2)],
    ids=str,
)
def test_single_slice_flat_and_tiny_masks(shape):
    ct, _ = lesion_scan()
    assert_agrees(*both(ct, block(ct, shape)))


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.9])
def test_scattered_and_porous_masks(share):
    ct, _ = lesion_scan()
    chosen = np.random.default_rng(1).random(ct.voxels.shape) < share
    mask = block(ct, (9, 10, 11)) & chosen | block(ct, (1, 1, 2))
    assert_agrees(*both(ct, mask))


def test_metal_with_more_grey_levels_than_a_byte_holds():
    ct, _ = lesion_scan()
    hu = ct.voxels.clip(-850, -750)
    mask = block(ct, (8, 8, 8))
    hu[block(ct, (3, 3, 3))] = np.random.default_rng(2).integers(0, 3000, 27)
    found, expected = both(ct.with_voxels(hu), mask)
    assert found["wavelet-LLL_firstorder_Range"] > 256 * 25
    assert_agrees(found, expected)


def test_a_lesion_of_one_density():
    ct, mask = lesion_scan()
    ct.voxels[mask] = 40
    found, expected = both(ct, mask)
    # The moments of equal values are rounding noise in PyRadiomics, and 0 here.
    even = ("original", "square", "squareroot", "logarithm", "exponential")
    for name in (
        f"{image}_firstorder_{name}" for image in even for name in ("Skewness", "Kurtosis")
    ):
        expected[name] = 0
    assert_agrees(found, expected)


def test_shape_on_an_anisotropic_grid():
    spacing_mm = (2.5, 0.9, 0.6)
    ct, mask = lesion_scan(spacing_mm)
    expected = reference_features(ct.voxels, mask, spacing_mm)
    found = shape_features(mask[bounding_box(mask)], spacing_mm)
    assert_agrees(found, {name: expected[f"original_shape_{name}"] for name in found})


def test_the_mesh_in_every_cube():
    from radiomics import cShape

    spacing_mm = np.array([1, 1.37, 2.11])
    for pattern in range(1, 255):
        cube = np.unpackbits(np.uint8(pattern)).reshape(2, 2, 2).astype(bool)
        expected = cShape.calculate_coefficients(cube, spacing_mm)[:2]
        assert area_and_volume(cube, spacing_mm) == pytest.approx(expected), pattern
