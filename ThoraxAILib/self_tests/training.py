"""Counting cases, training, stopping and resuming, and then the models' section."""

from pathlib import Path

from thoraxai.cohort.vocabulary import Diagnosis
from thoraxai.training.phantom_cohort import write_phantom_cohort
from ThoraxAILib.self_tests.driver import Driver
from ThoraxAILib.self_tests.nodule_reading import scored


def run(driver: Driver) -> None:
    """Train radiomics on twenty generated nodules."""
    section, ui = driver.panel.training, driver.panel.training.ui
    cohort = write_phantom_cohort(driver.folder / "thoraxai-nodule")
    cohort.set_diagnosis("phantom-0", None, by="Self-test")
    driver.open_cases(blind=False)
    driver.wait_for_case("phantom-0")
    driver.ui.trainingSection.collapsed = False
    ui.trainingBox.currentIndex = section.training.choices.index("radiomics")
    ui.trainingBox.activated(ui.trainingBox.currentIndex)
    driver.wait_until(lambda: "Benign: 9 cases" in ui.usableLabel.text)
    assert "At least 10" in ui.refusalLabel.text and not ui.trainButton.enabled

    driver.panel.case_list.review.cases.set_diagnosis("phantom-0", Diagnosis("benign", "histology"))
    driver.wait_until(lambda: ui.trainButton.enabled)
    driver.click(ui.trainButton)
    driver.click(ui.stopButton)
    driver.wait_until(lambda: "Stopped" in ui.outcomeLabel.text)
    driver.click(ui.trainButton)
    driver.press("N")
    driver.wait_for_case("phantom-1")
    assert ui.runningBox.visible
    driver.wait_until(lambda: not ui.runningBox.visible)
    assert "AUC" in ui.outcomeLabel.text, ui.outcomeLabel.text
    assert ui.reportButton.visible and Path(section.training.outcome["report"]).is_file()
    _read_with(driver, section.training.outcome["name"])
    driver.ui.trainingSection.collapsed = driver.ui.modelSection.collapsed = True


def _read_with(driver: Driver, name: str) -> None:
    models, said = driver.panel.models, driver.panel.models.ui.cardLabel
    driver.ui.modelSection.collapsed = False
    assert driver.session.models.estimator != name  # Phantoms only teach a demonstration.
    driver.choose_model("nodule", name)
    driver.wait_until(lambda: f"{name} was trained on this scan" in driver.ui.warningsLabel.text)
    assert scored(driver, 1)[0]["malignancy"]["probability"] > 0.5

    models.show_card("nodule")
    driver.wait_until(lambda: "Licence" in said.text)
    models.activate("nodule")
    driver.wait_until(lambda: "cannot be the active model" in said.text)
    shared = driver.folder / "shared.safetensors"
    models.export_file("nodule", shared)
    driver.wait_until(lambda: "Saved as" in said.text)
    models.import_file(shared)
    driver.wait_until(lambda: models.boxes["nodule"].findData("shared") >= 0)
    shared.write_bytes(shared.read_bytes()[:-100])
    models.import_file(shared)
    driver.wait_until(lambda: "truncated" in said.text)
