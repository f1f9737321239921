"""One button: segments, numbers, Cancel, a refusal, and a scene that is saved and loaded."""

import sys

import numpy as np
import slicer

from thoraxai.imaging.phantom import chest_phantom
from thoraxai.imaging.windows import MEDIASTINAL
from thoraxai.learning.metrics import score_outline
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver


def run(driver: Driver) -> None:
    """Read a generated chest."""
    ui, session, phantom = driver.ui, driver.session, chest_phantom()
    torch_was_imported = "torch" in sys.modules
    scan = driver.load(phantom.ct, "phantom")

    ui.predictButton.click()
    assert ui.cancelButton.visible and not ui.predictButton.visible
    ui.cancelButton.click()
    driver.wait_until(lambda: not session.workers.models.is_busy)
    assert session.shown is None

    driver.click(ui.predictButton)
    result = driver.wait_for_numbers(Author.MODEL)
    assert session.outlines is not None
    right, left, coarse = session.outlines.segments(Author.MODEL).segments
    grid = phantom.ct.grid
    assert score_outline(right.to_mask(grid), phantom.right_fluid, grid).dice > 0.8
    assert left.voxel_count and coarse.voxel_count
    assert f"{right.voxel_count * grid.voxel_ml:.0f} mL" in ui.tableLabel.text
    assert scan.GetDisplayNode().GetWindow() == MEDIASTINAL.width_hu
    red = slicer.app.layoutManager().sliceWidget("Red").sliceLogic()
    assert abs(red.GetSliceOffset() - result["effusion"]["right"]["deepest_ras_mm"][2]) < 3
    assert ("torch" in sys.modules) == torch_was_imported

    driver.reload_scene()
    assert driver.wait_for_numbers(Author.MODEL) == result

    picture = np.clip(phantom.ct.voxels // 8 + 128, 0, 255).astype(np.uint8)
    driver.load(phantom.ct.with_voxels(picture), "picture")
    assert not ui.resultBox.visible
    driver.click(ui.predictButton)
    driver.wait_until(lambda: ui.problemLabel.visible)
    assert "0-255" in ui.problemLabel.text
