"""A blind review of nodules: the call comes first, and clicks and calipers stay with the case."""

import slicer

from thoraxai.cohort.reader import Reader
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.nodule.phantom import BALLS, nodule_phantom
from ThoraxAILib.self_tests.driver import Driver
from ThoraxAILib.self_tests.nodule_reading import move_caliper, scored


def run(driver: Driver) -> None:
    """Review two generated chests."""
    ct, _ = nodule_phantom()
    for name in ("01", "02"):
        write_label_image(driver.folder / f"{name}.nii", ct)
    cohort, bars = driver.open_cases(blind=True), driver.panel.bars
    driver.wait_for_case("01")
    assert not driver.ui.predictButton.enabled

    driver.click(bars.call_buttons["malignant"])
    driver.click(driver.ui.predictButton)
    driver.drag([BALLS[0].center_ras_mm])
    moved = move_caliper(driver, scored(driver, 1)[0])
    driver.wait_until(lambda: cohort.prediction("01"))
    driver.press("D")
    driver.wait_for_case("02")
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    assert not driver.ui.resultBox.visible and not driver.ui.predictButton.checked

    driver.press("Shift+N")
    driver.wait_for_case("01")
    assert scored(driver, 1) == [moved]
    reading = Reader(cohort, "Self-test").reading("01")
    assert reading.status == "done" and reading.blind_call
    assert reading.started_from and reading.started_from.name == "lesion-outliner"
