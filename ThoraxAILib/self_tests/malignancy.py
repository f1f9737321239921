"""Porcel's form at the site's prevalence, then the demonstration network and its heat map."""

from typing import Any

import slicer

from thoraxai.learning.site import site_settings
from thoraxai.pleura.malignancy.form import FINDINGS
from thoraxai.pleura.malignancy.phantom import mpe_phantom
from thoraxai.pleura.malignancy.settings import DEMONSTRATION_MODEL
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.self_tests.driver import Driver


def run(driver: Driver) -> None:
    """Read a generated chest with nodules on its pleura."""
    ui = driver.ui
    driver.load(mpe_phantom(malignant=True).ct, "phantom")
    driver.click(ui.predictButton)
    assert _mpe(driver)["probability"] is None and not ui.mpeLabel.visible

    ui.mpeSection.collapsed = False
    driver.answer("contrast", "Contrast-enhanced")
    for item in FINDINGS[1:]:
        driver.answer(item.key, "No")
    assert _mpe(driver)["score"] is None
    driver.answer(FINDINGS[0].key, "Yes")
    assert _mpe(driver)["score"] == 11 and "prevalence" in ui.mpeLabel.text
    assert "Not given" in ui.mpeLabel.text
    driver.type_into(ui.prevalenceEdit, "30 %")
    assert abs(_mpe(driver)["probability"] - 0.863) < 0.001
    assert "prevalence of 30%" in ui.summaryLabel.text and site_settings()["mpe_prevalence"] == 0.3

    driver.choose_model("mpe", DEMONSTRATION_MODEL)
    driver.wait_until(lambda: "demonstration" in ui.mpeLabel.text)
    predicted = _mpe(driver)
    assert predicted["source"] == "demonstration" and predicted["probability"] > 0.5
    red = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    driver.click(ui.overlayBox)
    driver.wait_until(red.GetForegroundVolumeID)
    driver.click(ui.overlayBox)

    assert driver.session.shown and driver.session.shown.result
    driver.press("E")
    driver.drag([driver.session.shown.result["effusion"]["right"]["deepest_ras_mm"]])
    assert driver.wait_for_numbers(Author.READER)["mpe"]["source"] == "demonstration"
    ui.mpeSection.collapsed = True


def _mpe(driver: Driver) -> Any:
    driver.wait_until(lambda: not driver.session.is_estimating)
    return driver.wait_for_numbers(Author.MODEL)["mpe"]
