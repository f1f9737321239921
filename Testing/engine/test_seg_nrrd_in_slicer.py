"""Our .seg.nrrd files through Slicer's own reader and writer."""

import numpy as np
import pytest
from builders.small_scans import tilted_chest
from builders.small_segmentations import assert_same_segments, nodule_with_core

from thoraxai.imaging.mask_files import read_segmentation, write_segmentation
from thoraxai.imaging.segments import Segmentation

slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")
vtk = pytest.importorskip("vtk")

GRID = tilted_chest().grid


@pytest.fixture
def load(tmp_path):
    scene = slicer.vtkMRMLScene()

    def load(segmentation):
        write_segmentation(tmp_path / "ours.seg.nrrd", segmentation)
        node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
        storage.SetFileName(str(tmp_path / "ours.seg.nrrd"))
        assert storage.ReadData(node)
        return node, storage

    return load


def saved_by_slicer(node, storage, folder):
    storage.SetFileName(str(folder / "theirs.seg.nrrd"))
    assert storage.WriteData(node)
    return read_segmentation(folder / "theirs.seg.nrrd", GRID)


def test_slicer_shows_names_colours_values_and_codes(load):
    written = nodule_with_core(GRID)
    node, _ = load(written)
    for index, label in enumerate(segment.label for segment in written.segments):
        segment = node.GetSegmentation().GetNthSegment(index)
        terminology = vtk.reference("")
        segment.GetTag("TerminologyEntry", terminology)
        assert (segment.GetName(), segment.GetLabelValue()) == (label.name, label.value)
        assert terminology == label.terminology
        np.testing.assert_allclose(np.multiply(segment.GetColor(), 255), label.color_rgb, atol=0.01)


def test_slicer_knows_the_grid_of_a_file_with_no_segments(load):
    node, _ = load(Segmentation(GRID, ()))
    assert node.GetSegmentation().GetNumberOfSegments() == 0
    geometry = node.GetSegmentation().GetConversionParameter("Reference image geometry")
    numbers = [float(number) for number in geometry.split(";")[:-1]]
    np.testing.assert_allclose(numbers, [*GRID.ijk_to_ras_mm.ravel(), 0, 35, 0, 31, 0, 9])


@pytest.mark.parametrize("cropped", [False, True])
@pytest.mark.parametrize("kept", [slice(None), slice(1), slice(2, 3)])
def test_segments_survive_being_saved_by_slicer(load, tmp_path, kept, cropped):
    written = Segmentation(GRID, nodule_with_core(GRID).segments[kept])
    node, storage = load(written)
    storage.SetCropToMinimumExtent(cropped)
    assert_same_segments(saved_by_slicer(node, storage, tmp_path), written)
