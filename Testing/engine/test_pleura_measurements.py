from dataclasses import replace

import numpy as np
import pytest
from builders.layouts import LAYOUTS, laid_out

from thoraxai import RefusalError, measure_pleura
from thoraxai.imaging.phantom import FLUID_HU, chest_phantom
from thoraxai.imaging.segments import Label, Segment, Segmentation
from thoraxai.pleura.labels import LEFT, RIGHT
from thoraxai.pleura.measurements import Grade, moy_grade
from thoraxai.pleura.pipeline import make_ruler


def measured(ct, *masks, labels=None):
    labels = labels or [Label(n + 1, f"Label {n + 1}", (0, 0, 0)) for n in range(len(masks))]
    return measure_pleura(ct, Segmentation(ct.grid, tuple(map(Segment.from_mask, labels, masks))))


@pytest.mark.parametrize(
    ("depth_mm", "grade"), [(20, Grade.SMALL), (65, Grade.MODERATE), (120, Grade.LARGE)]
)
def test_a_known_effusion(depth_mm, grade):
    phantom = chest_phantom(right_depth_mm=depth_mm, left_depth_mm=0, spacing_mm=(5, 2, 2))
    result = measured(phantom.ct, phantom.right_fluid)
    assert result.right.volume_ml == pytest.approx(phantom.right_fluid.sum() * 0.02)
    assert result.right.mean_hu == pytest.approx(FLUID_HU, abs=8)
    assert result.right.grade is grade
    assert phantom.right_fluid[
        tuple(phantom.ct.grid.to_kji(result.right.deepest_ras_mm).round().astype(int))
    ]
    assert result.left.volume_text == "no effusion"


@pytest.mark.parametrize("rows", [3, 10, 25])
def test_depth_is_the_thickness_of_a_layer(phantom, rows):
    layer = np.zeros_like(phantom.right_fluid)
    layer[20:30, 112 - rows : 112, 40:80] = True
    assert measured(phantom.ct, layer).right.depth_mm == pytest.approx(2 * rows, abs=1.5)


@pytest.mark.parametrize(
    ("share", "depth_mm", "grade"),
    [
        (0.2, 45, Grade.SMALL),
        (0.26, 30, Grade.SMALL),
        (0.24, 31, Grade.MODERATE),
        (0.3, 25, Grade.MODERATE),
        (0.51, 100, Grade.MODERATE),
        (0.49, 101, Grade.LARGE),
        (0.55, 80, Grade.LARGE),
    ],
)
def test_depth_decides_the_grade_only_in_borderline_cases(share, depth_mm, grade):
    assert moy_grade(share, depth_mm) is grade


@pytest.mark.parametrize("layout", LAYOUTS[::7])
def test_sides_come_from_the_patient_not_from_label_numbers(phantom, layout):
    ct = laid_out(phantom.ct, *layout)
    left, right = (
        laid_out(phantom.ct.with_voxels(mask), *layout).voxels
        for mask in (phantom.left_fluid, phantom.right_fluid)
    )
    result = measured(ct, left, right)
    np.testing.assert_array_equal(result.segmentation.to_label_image().voxels, right + 2 * left)
    assert result.right.deepest_ras_mm[0] > 0 > result.left.deepest_ras_mm[0]


def test_fluid_drawn_with_the_other_sides_label_counts_where_it_lies(phantom):
    result = measured(phantom.ct, phantom.right_fluid, labels=[LEFT])
    assert result.left.volume_ml == 0 < result.right.volume_ml
    assert "other side of the spine" in result.warnings[0]


def test_a_renamed_side_still_counts_and_another_label_is_named(phantom):
    labels = [replace(RIGHT, name="Erguss"), Label(4, "Tumour", (0, 0, 0))]
    result = measured(phantom.ct, phantom.right_fluid, phantom.left_fluid, labels=labels)
    assert result.left.volume_ml == 0 < result.right.volume_ml
    assert result.warnings == ("Not counted as fluid: Tumour.",)


def test_a_bulge_past_the_spine_stays_but_a_bridge_does_not_join_two_effusions(phantom):
    bulging = phantom.right_fluid.copy()
    bulging[20, 105:112, 70:100] = True
    assert measured(phantom.ct, bulging).left.volume_ml == 0
    bulging[20, 110:116, 100:135] = True
    small = (
        phantom.left_fluid
        & (np.arange(60) < 23)[:, None, None]
        & (np.arange(60) > 18)[:, None, None]
    )
    assert measured(phantom.ct, bulging | small).left.volume_ml >= small.sum() * 0.02


def test_a_field_of_view_that_cuts_the_lungs_keeps_every_slice_and_gives_no_grade(phantom):
    j, i = np.indices((150, 190))
    in_view = np.hypot(j - 68, i - 95) < 50
    ct = phantom.ct.with_voxels(np.where(in_view, phantom.ct.voxels, -1024))
    fluid = phantom.right_fluid & in_view
    result = measured(ct, fluid)
    assert result.right.volume_ml == pytest.approx(fluid.sum() * 0.02)
    assert result.right.grade is None
    assert [warning for warning in result.warnings if "field of view" in warning]
    assert len(make_ruler(ct).chest.voxels) == 60


def test_a_patient_turned_without_the_header_saying_so_gets_no_grade(phantom):
    turned = phantom.ct.with_voxels(np.rot90(phantom.ct.voxels, axes=(1, 2)))
    result = measured(turned, np.rot90(phantom.right_fluid, axes=(1, 2)))
    assert result.right.grade is result.left.grade is None
    assert "on their side" in result.warnings[0]


def test_a_mask_of_many_organs_is_refused(phantom):
    with pytest.raises(RefusalError, match="3 labels"):
        measured(phantom.ct, phantom.right_fluid, phantom.left_fluid, phantom.ct.voxels > 300)


def test_fluid_at_the_end_of_the_scan_is_a_lower_bound(phantom):
    assert not measured(phantom.ct, phantom.right_fluid).right.reaches_scan_edge
    upper = (slice(24, 60), slice(0, 150), slice(0, 190))
    result = measured(phantom.ct.crop(upper), phantom.right_fluid[upper])
    assert result.right.volume_text.startswith("at least ")
    assert any("lung bases" in warning for warning in result.warnings)


def test_fluid_at_the_rim_of_a_round_field_of_view_is_a_lower_bound(phantom):
    square = (slice(0, 60), slice(0, 150), slice(40, 190))
    j, i = np.indices((150, 150)) - 74.5
    in_view = np.hypot(j, i) < 75
    ct = phantom.ct.crop(square)
    ct = ct.with_voxels(np.where(in_view, ct.voxels, -2000))
    fluid = (phantom.right_fluid | phantom.left_fluid)[square] & in_view
    fluid[:, :, :3] = False
    result = measured(ct, fluid)
    assert (result.right.reaches_scan_edge, result.left.reaches_scan_edge) == (True, False)


def test_a_scan_without_lungs_is_refused_rather_than_called_normal(phantom):
    solid = np.where(phantom.ct.voxels < -400, 30, phantom.ct.voxels)
    solid[:, :10] = -1000
    with pytest.raises(RefusalError, match="No lung"):
        measured(phantom.ct.with_voxels(solid), phantom.right_fluid)
