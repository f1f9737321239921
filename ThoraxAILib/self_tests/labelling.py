"""Every labelling tool, used with the mouse, and what it does to the numbers."""

from typing import Any

import numpy as np
import slicer

from thoraxai.imaging.phantom import chest_phantom
from ThoraxAILib.scene.boxes import boxes_of
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver


def run(driver: Driver) -> None:
    """Correct the model's outline of a generated chest."""
    driver.load(chest_phantom(left_depth_mm=0).ct, "phantom")
    driver.click(driver.ui.predictButton)
    predicted = driver.wait_for_numbers(Author.MODEL)
    _brush_and_undo(driver, predicted["effusion"]["right"])
    _polygon_and_interpolation(driver)
    _painting_rules(driver)
    _seeded_growing(driver)

    drawn = driver.voxel_counts(Author.READER)
    driver.click(driver.ui.predictButton)
    driver.wait_for_numbers(Author.READER)
    assert driver.voxel_counts(Author.READER) == drawn
    _files(driver)
    _box(driver)

    driver.press("B")
    slicer.util.selectModule("Data")
    assert not driver.shortcut("B").enabled and not driver.panel.labelling.is_in_use
    slicer.util.selectModule(driver.module_name)

    for name in ("closed with the brush in hand", "and painted again"):
        slicer.mrmlScene.Clear()
        driver.load(chest_phantom(spacing_mm=(5, 3, 3)).ct, name)
        _effect(driver, "B")
        driver.drag([(50, -50, 0)])
        assert driver.voxel_counts(Author.READER)[0] > 0


def _effect(driver: Driver, key: str) -> Any:
    driver.press(key)
    effect = driver.panel.labelling.editor.activeEffect()
    if key in "BE":
        effect.setCommonParameter("BrushDiameterIsRelative", 0)
        effect.setCommonParameter("BrushAbsoluteDiameter", 10)
    return effect


def _brush_and_undo(driver: Driver, predicted: dict[str, Any]) -> None:
    _effect(driver, "E")
    driver.drag([predicted["deepest_ras_mm"]])
    assert (
        driver.ui.summaryLabel.text.startswith("Out of date") and not driver.ui.tableLabel.enabled
    )
    erased_ml = driver.wait_for_numbers(Author.READER)["effusion"]["right"]["volume_ml"]
    assert 0.2 < predicted["volume_ml"] - erased_ml < 0.7  # A disc 10 mm wide and 5 mm thick.
    for key, expected_ml in (("Z", predicted["volume_ml"]), ("Y", erased_ml)):
        driver.press(key)
        measured = driver.wait_for_numbers(Author.READER)["effusion"]["right"]
        assert abs(measured["volume_ml"] - expected_ml) < 0.01


def _polygon_and_interpolation(driver: Driver) -> None:
    _effect(driver, "P")
    driver.press("2")
    for height_mm in (2.5, 22.5):
        for right_mm, front_mm in ((-50, -40), (-90, -40), (-90, -70), (-50, -70)):
            driver.drag([(right_mm, front_mm, height_mm)])
        driver.drag([(-70, -55, height_mm)], button="Right")
    two_slices_ml = driver.wait_for_numbers(Author.READER)["effusion"]["left"]["volume_ml"]
    assert abs(two_slices_ml - 2 * 4 * 3 * 0.5) < 2

    # Slicer interpolates every visible segment across the slices that are empty in all of them.
    assert driver.session.outlines is not None
    display = driver.session.outlines.node(Author.READER).GetDisplayNode()
    display.SetSegmentVisibility("Label_1", False)
    interpolation = _effect(driver, "I").self()
    driver.click(interpolation.previewButton)
    driver.click(interpolation.applyButton)
    display.SetSegmentVisibility("Label_1", True)
    filled_ml = driver.wait_for_numbers(Author.READER)["effusion"]["left"]["volume_ml"]
    assert abs(filled_ml - 2.5 * two_slices_ml) < 2


def _painting_rules(driver: Driver) -> None:
    tools, in_left_label = driver.panel.labelling, [(-70, -55, 12.5)]
    _effect(driver, "B")
    driver.press("1")
    before = driver.voxel_counts(Author.READER)

    driver.click(tools.ui.withinBox)
    driver.drag([(70, 20, 42.5)])  # Lung, far below the range.
    assert driver.voxel_counts(Author.READER) == before
    driver.click(tools.ui.withinBox)

    for rule, right_grows, left_shrinks in ((1, False, False), (2, True, False), (0, True, True)):
        tools.ui.paintOverBox.activated(rule)
        driver.drag(in_left_label)
        right, left = driver.voxel_counts(Author.READER)
        assert (right > before[0], left < before[1]) == (right_grows, left_shrinks)
        if rule == 2:
            tools.export_file(driver.folder / "overlap.nii.gz")
            assert "overlaps" in (driver.session.problem or "")
            assert not (driver.folder / "overlap.nii.gz").exists()


def _seeded_growing(driver: Driver) -> None:
    before = driver.voxel_counts(Author.READER)
    growing = _effect(driver, "G").self()
    driver.click(growing.previewButton)
    driver.click(growing.applyButton)
    assert sum(driver.voxel_counts(Author.READER)) > sum(before)
    driver.press("Z")
    assert driver.voxel_counts(Author.READER) == before
    driver.press("Esc")


def _files(driver: Driver) -> None:
    tools, drawn = driver.panel.labelling, driver.voxel_counts(Author.READER)
    tools.export_file(driver.folder / "labels.nii.gz")
    driver.click(tools.ui.restartButton)
    assert driver.voxel_counts(Author.READER) == driver.voxel_counts(Author.MODEL)[:2]
    driver.press("Z")
    assert driver.voxel_counts(Author.READER) == drawn
    driver.press("Y")
    tools.import_file(driver.folder / "labels.nii.gz")
    assert driver.voxel_counts(Author.READER) == drawn


def _box(driver: Driver) -> None:
    drags = {"Red": [(20, 10, 0), (60, -20, 0)], "Yellow": [(-40, 30, 20), (-40, -10, -10)]}
    for view, corners in drags.items():
        driver.press("X")
        driver.drag(corners, view)
        box = boxes_of(driver.session.scan, "pleura")[-1]
        np.testing.assert_allclose(box.center_ras_mm, np.mean(corners, axis=0), atol=2)
        np.testing.assert_allclose(box.size_mm, (40, 30, 35), atol=2)
        assert not driver.panel.labelling.ui.boxButton.checked
    driver.click(driver.panel.labelling.ui.removeBoxButton)
    (box,) = boxes_of(driver.session.scan, "pleura")
    handle = np.add(box.center_ras_mm, (box.size_mm[0] / 2, 0, 0))
    driver.drag([np.add(handle, (mm, 0, 0)) for mm in (0, 10, 20)])
    assert abs(boxes_of(driver.session.scan, "pleura")[0].size_mm[0] - 60) < 3
