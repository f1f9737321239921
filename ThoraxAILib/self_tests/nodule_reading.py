"""Clicks and a box, calipers, the overlay, a correction, undo, and a saved scene."""

import sys
from typing import Any

import numpy as np
import slicer

from thoraxai.nodule.phantom import BALLS, nodule_phantom
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver

EMPTY_LUNG_RAS_MM = (85, -30, 50)


def run(driver: Driver) -> None:
    """Read a generated chest with three nodules."""
    ui, (spiculated, small, part_solid) = driver.ui, BALLS
    torch_was_imported = "torch" in sys.modules
    driver.load(nodule_phantom()[0], "phantom")

    driver.click(ui.predictButton)
    driver.drag([EMPTY_LUNG_RAS_MM])
    driver.wait_until(lambda: "nothing to outline" in ui.problemLabel.text)
    driver.drag([spiculated.center_ras_mm])
    driver.drag([small.center_ras_mm])
    scored(driver, 2)
    driver.click(ui.drawBoxButton)
    assert not ui.predictButton.checked
    driver.drag([np.add(part_solid.center_ras_mm, (reach, reach, 0)) for reach in (-10, 0, 10)])
    nodules = scored(driver, 3)
    for nodule, ball in zip(nodules, BALLS, strict=True):
        assert abs(nodule["mean_diameter_mm"] / ball.diameter_mm - 1) < 0.35, nodule
    assert [one["texture"] for one in nodules] == ["solid", "solid", "part-solid"]
    assert nodules[0]["malignancy"]["probability"] > 0.5 > nodules[1]["malignancy"]["probability"]
    assert ui.noduleTable.rowCount == 3 and "Nodule 3" in ui.detailsLabel.text
    assert "radiologists' suspicion, not pathology" in ui.meaningLabel.text
    assert ("torch" in sys.modules) == torch_was_imported

    ui.noduleTable.selectRow(0)
    _overlay(driver)
    moved = move_caliper(driver, nodules[0])
    _correction(driver, moved)
    driver.click(ui.removeButton)
    scored(driver, 2)
    driver.press("Z")
    before = scored(driver, 3)
    driver.reload_scene()
    assert [one["volume_mm3"] for one in scored(driver, 3)] == [one["volume_mm3"] for one in before]
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")) == 2


def scored(driver: Driver, count: int) -> list[dict[str, Any]]:
    """The nodules, once there are so many and all have scores."""
    nodules: list[dict[str, Any]] = driver.wait_for_result(
        lambda result: (
            len(result["nodules"]) == count
            and all(one["malignancy"]["name"] for one in result["nodules"])
        )
    )["nodules"]
    return nodules


def move_caliper(driver: Driver, nodule: dict[str, Any]) -> dict[str, Any]:
    """Pull one end of the first nodule's long caliper out by 5 mm, with the click tool in hand."""
    start, end = np.array(nodule["calipers_ras_mm"]["long"])
    if not driver.ui.predictButton.checked:
        driver.press("R")
    driver.zoom(nodule["center_ras_mm"], 60)
    outwards = (end - start) / nodule["long_diameter_mm"]
    driver.drag([end, end + 2 * outwards, end + 5 * outwards])
    moved: dict[str, Any] = driver.wait_for_result(
        lambda result: result["nodules"][0]["set_by_reader"]
    )["nodules"][0]
    assert abs(moved["long_diameter_mm"] - nodule["long_diameter_mm"] - 5) < 0.6
    assert "your calipers" in driver.ui.detailsLabel.text
    return moved


def _overlay(driver: Driver) -> None:
    red = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    driver.ui.whyBox.collapsed = False
    driver.click(driver.ui.overlayBox)
    driver.wait_until(red.GetForegroundVolumeID)
    heat = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(red.GetForegroundVolumeID()))
    assert heat.max() == 1 and heat[0, 0, 0] == 0
    assert "raises" in driver.ui.driversLabel.text
    driver.click(driver.ui.overlayBox)
    assert not red.GetForegroundVolumeID()


def _correction(driver: Driver, nodule: dict[str, Any]) -> None:
    driver.press("E")
    assert not driver.ui.predictButton.checked
    eraser = driver.panel.labelling.editor.activeEffect()
    eraser.setCommonParameter("BrushDiameterIsRelative", 0)
    eraser.setCommonParameter("BrushAbsoluteDiameter", 12)
    driver.drag([np.add(nodule["center_ras_mm"], (3, 3, 0))])
    corrected = scored(driver, 3)[0]
    assert corrected["volume_mm3"] < nodule["volume_mm3"]
    assert corrected["malignancy"] != nodule["malignancy"]
    assert corrected["long_diameter_mm"] == nodule["long_diameter_mm"]
    assert driver.voxel_counts(Author.MODEL)[0] > driver.voxel_counts(Author.READER)[0]
    driver.press("Esc")
    driver.click(driver.ui.resetCalipersButton)
    assert scored(driver, 3)[0]["long_diameter_mm"] < nodule["long_diameter_mm"] - 3
