"""Masks through files and onto a scan's grid."""

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from builders.small_scans import all_layouts, small_chest, tilted_chest
from builders.small_segmentations import assert_same_segments, nodule_with_core

from thoraxai.errors import RefusalError
from thoraxai.imaging.mask_files import read_segmentation, write_label_image, write_segmentation
from thoraxai.imaging.resampling import respace
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.volume import Grid, Volume

CHEST = tilted_chest()
GRID = CHEST.grid


def two_labels():
    values = np.zeros(GRID.shape, np.uint16)
    values[:4, 3:9, 20:] = 2
    values[2:8, 9:20, 15:25] = 300
    values[3, 12, 16] = 0
    return CHEST.with_voxels(values)


def through_file(folder, volume, onto=GRID, suffix=".nrrd"):
    write_label_image(folder / f"mask{suffix}", volume)
    return read_segmentation(folder / f"mask{suffix}", onto)


def assert_two_labels(segmentation):
    np.testing.assert_array_equal(segmentation.to_label_image().voxels, two_labels().voxels)


@pytest.mark.parametrize("kept", [slice(None), slice(1), slice(2, 3), slice(0)])
def test_overlapping_empty_and_absent_segments_survive(tmp_path, kept):
    written = Segmentation(GRID, nodule_with_core(GRID).segments[kept])
    write_segmentation(tmp_path / "结节.seg.nrrd", written)
    assert_same_segments(read_segmentation(tmp_path / "结节.seg.nrrd", GRID), written)


def test_a_value_used_in_two_layers_is_made_unique(tmp_path):
    nodule, core, *_ = nodule_with_core(GRID).segments
    write_segmentation(tmp_path / "a.seg.nrrd", Segmentation(GRID, (nodule, nodule, core)))
    found = read_segmentation(tmp_path / "a.seg.nrrd", GRID).segments
    assert [segment.label.value for segment in found] == [7, 1, 3]
    assert found[1].voxel_count == nodule.voxel_count


def test_only_overlap_costs_a_layer(tmp_path):
    write_segmentation(tmp_path / "a.seg.nrrd", nodule_with_core(GRID))
    assert sitk.ReadImage(tmp_path / "a.seg.nrrd").GetNumberOfComponentsPerPixel() == 2


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_a_label_image_gives_numbered_segments(tmp_path, suffix):
    segmentation = through_file(tmp_path, two_labels(), suffix=suffix)
    assert [segment.label.name for segment in segmentation.segments] == ["Label 2", "Label 300"]
    assert_two_labels(segmentation)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_itk_places_a_label_image_on_the_scan(tmp_path, suffix):
    chest = small_chest()
    write_label_image(tmp_path / f"mask{suffix}", chest.with_voxels(chest.voxels > 0))
    image = sitk.ReadImage(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), chest.voxels > 0)
    position_ras_mm = np.multiply(image.TransformIndexToPhysicalPoint((3, 2, 1)), (-1, -1, 1))
    np.testing.assert_allclose(position_ras_mm, chest.grid.to_ras_mm([1, 2, 3]))


def test_a_cropped_mask_in_any_layout_is_exact(tmp_path):
    for layout in all_layouts(two_labels().crop((slice(0, 9), slice(2, 25), slice(10, 36)))):
        assert_two_labels(through_file(tmp_path, layout))


def test_rounded_origins_float_labels_and_a_wider_field_change_nothing(tmp_path):
    wider = GRID.crop(tuple(slice(-2, size + 2) for size in GRID.shape)).ijk_to_ras_mm
    wider[:3, 3] += 1e-4
    values = np.pad(two_labels().voxels, 2).astype(np.float32)
    assert_two_labels(through_file(tmp_path, Volume(values, wider)))


def test_a_finer_mask_is_resampled(tmp_path):
    finer = respace(GRID, GRID.spacing_mm / [2, 3, 1])
    values = two_labels().voxels.repeat(2, axis=0).repeat(3, axis=1)
    assert_two_labels(through_file(tmp_path, Volume(values, finer.ijk_to_ras_mm)))


def test_one_thick_slice_fills_the_thin_ones_within_it(tmp_path):
    values = np.zeros(GRID.shape, np.uint8)
    values[0, 5:9, 5:9] = 1
    thinner = respace(GRID, GRID.spacing_mm / [5, 1, 1])
    (segment,) = through_file(tmp_path, CHEST.with_voxels(values), onto=thinner).segments
    np.testing.assert_array_equal(segment.to_mask(thinner), values.repeat(5, axis=0))


def test_an_empty_label_image_has_no_segments(tmp_path):
    assert through_file(tmp_path, CHEST.with_voxels(CHEST.voxels * 0)).segments == ()


@pytest.mark.parametrize(("shift_slices", "count"), [(-1, "96"), (100, "1,043")])
def test_labels_outside_the_scan_are_refused(tmp_path, shift_slices, count):
    moved = Grid.from_steps(GRID.shape, GRID.steps_ras_mm, GRID.to_ras_mm([shift_slices, 0, 0]))
    with pytest.raises(RefusalError, match=f"{count} of its 1,043 labelled voxels lie outside"):
        through_file(tmp_path, Volume(two_labels().voxels, moved.ijk_to_ras_mm))


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (CHEST.voxels, "negative values"),
        (CHEST.voxels + 1024, "grey levels"),
        (((CHEST.voxels + 1024) // 4 % 100).astype(np.uint8), "grey levels"),
        ((CHEST.voxels + 1024) / 2048, "probability map"),
        (np.where(CHEST.voxels > 0, np.nan, 1), "NaN"),
    ],
)
def test_a_scan_or_probability_map_is_not_a_mask(tmp_path, voxels, cause):
    with pytest.raises(RefusalError, match=cause):
        through_file(tmp_path, CHEST.with_voxels(voxels))


def test_unusable_paths_are_refused(tmp_path):
    with pytest.raises(RefusalError, match="does not exist"):
        read_segmentation(tmp_path / "mask.nrrd", GRID)
    with pytest.raises(RefusalError, match=r"\.nii\.gz"):
        write_label_image(tmp_path / "mask.png", two_labels())
    (tmp_path / "file").touch()
    with pytest.raises(RefusalError, match="could not be saved"):
        write_label_image(tmp_path / "file" / "mask.nrrd", two_labels())
