"""A whole review: open a folder, predict, correct, record, go on, read blind, and reopen."""

import slicer

from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Status
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.imaging.phantom import chest_phantom
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver


def run(driver: Driver) -> None:
    """Review two generated chests, with a damaged file between them."""
    write_label_image(driver.folder / "01.nii.gz", chest_phantom().ct)
    (driver.folder / "02.nii.gz").write_bytes(b"not a scan")
    write_label_image(driver.folder / "03.nrrd", chest_phantom(right_depth_mm=0, seed=1).ct)
    section, bars = driver.panel.case_list, driver.panel.bars
    cohort = driver.open_cases(blind=False)

    predicted = driver.wait_for_numbers(Author.MODEL)
    driver.wait_until(lambda: "1 cannot be read" in section.ui.remarksLabel.text)
    assert section.ui.caseList.count == 3
    driver.press("E")
    driver.drag([predicted["effusion"]["right"]["deepest_ras_mm"]])
    corrected = driver.wait_for_numbers(Author.READER)
    drawn = driver.voxel_counts(Author.READER)
    driver.click(bars.call_buttons["malignant"])
    section.ui.diagnosisBox.activated(section.ui.diagnosisBox.findText("malignant (cytology)"))
    driver.click(bars.navigation.flagButton)
    driver.wait_until(lambda: cohort.prediction("03"))

    age = section.facts.fields["age"]
    age.text, age.modified = "61", True  # Typed, and left without Enter.
    driver.click(section.ui.blindBox)
    driver.click(bars.call.finishButton)
    driver.wait_for_case("03")
    assert not driver.ui.resultBox.visible and not driver.ui.predictButton.enabled
    assert not any(
        "model" in node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    )
    driver.click(bars.call_buttons["benign"])
    assert driver.wait_for_numbers(Author.MODEL)["effusion"]["left"]["volume_ml"] > 0
    driver.press("D")
    assert section.ui.doneBar.value == 2
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1

    driver.click(section.ui.closeButton)
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    section.open(cohort.folder)
    driver.wait_for_case("03")
    section.ui.caseList.currentRow = 0
    driver.wait_for_case("01")
    assert driver.wait_for_numbers(Author.READER)["effusion"] == corrected["effusion"]
    assert driver.voxel_counts(Author.READER) == drawn
    assert bars.call_buttons["malignant"].checked and bars.navigation.flagButton.checked
    driver.click(section.ui.agreementButton)
    driver.wait_until(lambda: "Mean Dice" in section.ui.remarksLabel.text)

    cohort.refresh()
    reader = Reader(cohort, "Self-test")
    first, last = reader.reading("01"), reader.reading("03")
    assert first.status is last.status is Status.DONE
    assert first.blind_call is None and last.blind_call and last.blind_call.value == "benign"
    assert first.started_from and first.started_from.checksum == predicted["models"][0]["sha256"]
    assert [cohort.case(one).clinical for one in ("01", "03")] == [{"age": 61}, {}]
    assert cohort.case("01").facts["diagnosis"] == {"value": "malignant", "basis": "cytology"}
