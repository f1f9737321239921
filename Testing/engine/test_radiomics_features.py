"""What the features depend on, and what they do not."""

import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from builders.layouts import LAYOUTS, laid_out
from reference.lesions import block, lesion_scan, segment_of

from thoraxai.errors import RefusalError
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Grid, Volume
from thoraxai.radiomics.descriptions import describe
from thoraxai.radiomics.extraction import extract_features


def features(ct, mask):
    return extract_features(ct, segment_of(mask))


@pytest.fixture(scope="module")
def ordinary():
    return features(*lesion_scan())


def test_there_are_14_of_shape_and_90_for_each_of_16_images(ordinary):
    groups = Counter(name.split("_")[0] for name in ordinary if "_shape_" not in name)
    assert (len(ordinary), list(groups.values())) == (1454, [90] * 16)
    assert {type(value) for value in ordinary.values()} == {float}


def test_every_feature_has_words_of_its_own(ordinary):
    descriptions = {describe(name) for name in ordinary}
    assert len(descriptions) == len(ordinary)
    assert not [text for text in descriptions if text.startswith(("Original", "Wavelet", "Log"))]


def test_a_patch_and_the_whole_scan_agree():
    ct, mask = lesion_scan(extent_mm=90)
    ct.voxels[:15] = 400
    patch = (slice(20, 70),) * 3
    assert features(ct.crop(patch), mask[patch]) == features(ct, mask)


@pytest.mark.parametrize("spacing_mm", [(2, 0.7, 0.7), (1, 1, 1)], ids=str)
def test_every_layout_of_a_scan_agrees(spacing_mm):
    ct, mask = lesion_scan(spacing_mm)
    # A block of even size has no single middle voxel.
    mask = mask if spacing_mm[0] == 2 else block(ct, (4, 2, 6))
    expected = features(ct, mask)
    for layout in LAYOUTS:
        turned = laid_out(ct.with_voxels(mask), *layout).voxels
        assert features(laid_out(ct, *layout), turned) == expected


def test_a_huge_scan_is_never_copied():
    ct, _ = lesion_scan()
    huge = ct.with_voxels(np.broadcast_to(ct.voxels[0].ravel()[:512], (2000, 512, 512)))
    segment = segment_of(np.ones((9, 9, 9), bool))
    tracemalloc.start()
    extract_features(huge, Segment(segment.label, (slice(200, 209),) * 3, segment.mask))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6


@pytest.mark.parametrize(
    "spacing_mm", [(1, 1, 1), (2, 1, 1), (8, 0.7, 0.7), (0.3, 0.3, 0.3)], ids=str
)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 2), (1, 6, 6), (2, 2, 2)], ids=str)
def test_no_mask_is_too_small(spacing_mm, shape, ordinary):
    ct, _ = lesion_scan(spacing_mm, extent_mm=24)
    found = features(ct, block(ct, shape))
    assert list(found) == list(ordinary)
    assert np.isfinite(list(found.values())).all()
    assert found["original_shape_VoxelVolume"] >= 1


@pytest.mark.parametrize("spacing_mm", [(2, 1, 1), (5, 0.7, 0.7), (0.5, 0.5, 0.5)], ids=str)
def test_resampling_keeps_the_volume(spacing_mm):
    ct, mask = lesion_scan(spacing_mm)
    for part, tolerance in (mask, 0.02), (block(ct, (round(5 / spacing_mm[0]), 6, 6)), 0.1):
        found_mm3 = features(ct, part)["original_shape_VoxelVolume"]
        assert found_mm3 == pytest.approx(part.sum() * np.prod(spacing_mm), rel=tolerance)


def test_a_tilted_scan_keeps_the_volume():
    ct, mask = lesion_scan()
    grid = Grid.from_steps(mask.shape, [[0, 0, 1], [0, -0.94, 0.34], [-1, 0, 0]], (0, 0, 0))
    found = features(Volume(ct.voxels, grid.ijk_to_ras_mm), mask)
    assert found["original_shape_VoxelVolume"] == pytest.approx(mask.sum() * 0.94, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_an_even_scan_that_is_all_mask_and_scattered_voxels_are_finite():
    ct, mask = lesion_scan(extent_mm=12)
    apart = np.zeros_like(mask)
    apart[2, 3, 4] = apart[5, 9, 5] = apart[7, 2, 9] = True
    for found in features(ct.with_voxels(ct.voxels * 0), mask | True), features(ct, apart):
        assert np.isfinite(list(found.values())).all()


def test_an_empty_segment_and_a_gap_in_the_scan_are_refused():
    ct, mask = lesion_scan()
    with pytest.raises(RefusalError, match="'Lesion' is empty"):
        features(ct, mask & False)
    with pytest.raises(RefusalError, match="NaN"):
        features(ct.with_voxels(np.where(block(ct, (1, 1, 1)), np.nan, ct.voxels)), mask)


def test_extraction_and_prediction_need_only_what_slicer_bundles():
    code = (
        "import sys, thoraxai.radiomics.extraction, thoraxai.radiomics.classifier;"
        "print(*{'torch', 'sklearn', 'skimage', 'radiomics', 'pywt'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
