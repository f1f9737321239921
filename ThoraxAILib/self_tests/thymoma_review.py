"""A review of thymomas: the box, the outline and the form stay with their own case."""

from thoraxai.cohort.reader import Reader
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.thymoma.phantom import thymoma_phantom
from ThoraxAILib.self_tests.driver import Driver
from ThoraxAILib.self_tests.thymoma_reading import confirm, draw_box


def run(driver: Driver) -> None:
    """Review two generated chests."""
    phantom, fields = thymoma_phantom(), driver.panel.fields.widgets
    for name in ("01", "02"):
        write_label_image(driver.folder / f"{name}.nii", phantom.ct)
    cohort = driver.open_cases(blind=False)
    driver.wait_for_case("01")

    draw_box(driver, phantom)
    confirm(driver)
    driver.type_into(fields["enhancement_hu"], "40")
    driver.answer("effusion", "No")
    staged = driver.wait_for_result(lambda result: result["form"]["effusion"]["source"])
    driver.click(driver.panel.bars.call_buttons["II"])
    driver.press("D")
    driver.wait_for_case("02")
    second = draw_box(driver, phantom)
    assert second["stage"]["probability_ii"] is None and not fields["enhancement_hu"].text

    driver.press("Shift+N")
    driver.wait_for_case("01")
    assert driver.wait_for_result(lambda result: result["stage"] == staged["stage"])
    reading = Reader(cohort, "Self-test").reading("01")
    assert reading.status == "done" and len(reading.boxes) == 1
    assert reading.form["enhancement_hu"] == 40 and reading.form["effusion"] is False
    assert reading.form["calcification"] is False  # Pre-filled, and accepted by finishing.
