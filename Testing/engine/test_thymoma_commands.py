import csv
import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from thoraxai import StageModel, analyse_thymoma, read_scan
from thoraxai.cli import main
from thoraxai.cli.thymoma import demo_thymoma
from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Reading, RoiBox, Status
from thoraxai.cohort.vocabulary import Diagnosis
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.learning.claims import Truth
from thoraxai.learning.library import set_active_model
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.phantom import thymoma_phantom
from thoraxai.thymoma.settings import Roi, StageSettings
from thoraxai.training.stage_dataset import read_cohort

QUICK = "--cube 16 16 16 --spacing 3 3 3 --blocks 1 --growth 2 --steps 2 --batch 4 --folds 2"


@pytest.fixture
def thoraxai(monkeypatch):
    """Runs a command, and returns its refusal or else 0."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["thoraxai", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    return run


def json_in(folder, name="result.json"):
    return json.loads((folder / name).read_text())


def write(folder, name, phantom, offset_hu=0):
    paths = folder / f"{name}.nii", folder / f"{name}_mask.nii"
    write_label_image(paths[0], phantom.ct.with_voxels(phantom.ct.voxels + offset_hu))
    write_label_image(paths[1], phantom.ct.with_voxels(phantom.mask.astype(np.uint8)))
    return paths


@pytest.fixture(scope="module")
def mass():
    return thymoma_phantom(field_mm=100)


def test_the_command_gives_the_numbers_of_the_api(thoraxai, mass, tmp_path):
    (ct, mask), plain = write(tmp_path, "patient-name", mass), tmp_path / "plain.nii"
    write_label_image(plain, mass.unenhanced)
    options = ["--confirm", "--unenhanced", plain, "--model", "thymoma-demo", "--no-effusion"]
    assert thoraxai("thymoma", ct, "--mask", mask, "--out", tmp_path / "out", *options) == 0
    form = replace(CONFIRMED, effusion=False)
    expected = analyse_thymoma(
        mass.ct, mass.outline, form=form, unenhanced=mass.unenhanced, model=StageModel()
    ).to_json()
    written = json_in(tmp_path / "out")
    for key in ("summary", "form", "stage", "models"):
        assert written[key] == expected[key]
    assert np.array_equal(read_scan(tmp_path / "out" / "labels.nii.gz").volume.voxels, mass.mask)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "demonstration only" in page
    assert "patient-name" not in page + json.dumps(written)


def test_without_confirmation_it_measures_and_gives_no_probability(
    thoraxai, mass, tmp_path, capsys
):
    ct, mask = write(tmp_path, "ct", mass)
    assert thoraxai("thymoma", ct, "--mask", mask, "--enhancement", 30, "--out", tmp_path) == 0
    assert json_in(tmp_path)["stage"]["probability_ii"] is None
    assert json_in(tmp_path)["lesion"]["volume_ml"] == pytest.approx(41, abs=1)
    assert "--confirm" in capsys.readouterr().out


def test_bad_requests_are_refused_in_a_line(thoraxai, mass, tmp_path):
    ct, mask = write(tmp_path, "ct", mass, offset_hu=1)
    for message, options in [
        ("either --box", []),
        ("either --box", ["--mask", mask, "--box", 0, 0, 0, 9, 9, 9]),
        ("no image in the box", ["--box", 900, 0, 0, 950, 50, 50]),
        ("Each side", ["--box", 0, 60, 10, 0, 70, 20]),
        ("Shape cannot", ["--mask", mask, "--shape", "square"]),
        ("Enhancement cannot", ["--mask", mask, "--enhancement", "nan"]),
        ("unenhanced scan cannot", ["--mask", mask, "--unenhanced", tmp_path / "missing.nii"]),
        ("is a demonstration", ["--mask", mask, "--confirm", "--model", "thymoma-demo"]),
        ("trained on boxes", ["--mask", mask, "--confirm", "--model", "thymoma-demo-box"]),
        ("not for thymoma", ["--mask", mask, "--model", "pleura-cascade"]),
    ]:
        refusal = thoraxai("thymoma", ct, "--out", tmp_path / "out", *options)
        assert message in refusal
        assert "\n" not in refusal
    assert not (tmp_path / "out").exists()


def test_the_demonstration_goes_from_a_box_to_the_networks_stage(tmp_path):
    demo_thymoma(tmp_path)
    result = json_in(tmp_path / "thymoma")
    assert result["lesion"]["volume_ml"] == pytest.approx(41, rel=0.2)
    assert result["form"]["enhancement_hu"]["value"] == pytest.approx(30, abs=3)
    assert result["stage"]["source"] == "demonstration"
    assert result["stage"]["probability_ii"] > 0.5
    assert len(result["models"]) == 2


def make_cohort(folder, offset_hu):
    cases = []
    for number, stage in enumerate(["I", "II"] * 10 + ["III", "IV", None]):
        phantom = thymoma_phantom(
            breach=stage == "II", diameter_mm=22, field_mm=56, spacing_mm=(2, 2, 2), seed=number
        )
        ct, mask = write(folder, f"Smith {number}", phantom, offset_hu)
        diagnosis = stage and Diagnosis(stage)
        cases.append(Case(ct.stem, ct, mask=mask, diagnosis=diagnosis, named_after_file=True))
    cohort = Cohort.create(folder / "cohort", "thymoma")
    cohort.add(cases)
    return cohort


@pytest.mark.parametrize(
    ("offset_hu", "options", "truth"),
    [(1, [], Truth.PATHOLOGY), (0, [], Truth.PHANTOM), (1, ["--stand-in"], Truth.STAND_IN)],
)
def test_one_command_trains_and_compares_both_kinds(thoraxai, tmp_path, offset_hu, options, truth):
    cohort, out = make_cohort(tmp_path, offset_hu), tmp_path / "out"
    assert thoraxai("compare", cohort.folder, "--out", out, *QUICK.split(), *options) == 0
    summary = json_in(out, "comparison.json")
    left_out = {why: len(names) for why, names in summary["cases"]["left_out"].items()}
    assert left_out == {"stage III or IV": 2, "no confirmed diagnosis": 1}
    with (out / "scores.csv").open() as table:
        assert sorted(row["label"] for row in csv.DictReader(table)) == ["0"] * 10 + ["1"] * 10
    for roi in Roi:
        model = StageModel(out / f"stage-{roi}.safetensors")
        assert (model.settings.roi, model.settings.truth) == (roi, truth)
        assert model.card.metrics["auc"] == summary["rois"][roi]["pooled_auc"]
    page = (out / "comparison.html").read_text(encoding="utf-8")
    assert page.count('src="data:') == page.count("src=") == 2
    assert ("say nothing of" in page) == (truth is not Truth.PATHOLOGY)
    assert not any(b"Smith" in path.read_bytes() for path in out.glob("*.*"))


def test_a_finished_reading_takes_the_place_of_the_starting_mask(mass, tmp_path):
    ct, _ = write(tmp_path, "ct", mass)
    smaller = thymoma_phantom(field_mm=100, diameter_mm=30, breach=False)
    mask = tmp_path / "start.nii"
    write_label_image(mask, mass.ct.with_voxels(smaller.mask.astype(np.uint8)))
    cohort = Cohort.create(tmp_path / "cohort", "thymoma")
    facts = {"mask": mask, "diagnosis": Diagnosis("II"), "patient_id": "one"}
    cohort.add(Case(name, ct, **facts) for name in "ab")
    cohort.add([Case("lost", tmp_path / "lost.nii", mask=mask, diagnosis=Diagnosis("I"))])
    box = RoiBox("Box 1", mass.box.center_ras_mm, (80, 40, 60))
    for name, status in (("a", Status.DONE), ("b", Status.IN_PROGRESS)):
        Reader(cohort, "AB").save(name, Reading(status, boxes=(box,)), mass.outline)
    dataset = read_cohort(cohort, StageSettings(), fewest_patients=0)
    finished, unfinished = dataset.examples
    assert (finished.diameter_mm, unfinished.diameter_mm) == pytest.approx((57, 30), abs=2)
    assert finished.cutouts[Roi.BOX].values.shape == (40, 50, 100)
    assert (finished.box_was_drawn, unfinished.box_was_drawn) == (True, False)
    assert list(dataset.left_out.values()) == [["lost"]]
    theirs = read_cohort(cohort, StageSettings(), "AB", fewest_patients=0)
    assert [one.case for one in theirs.examples] == ["a"]


def test_compare_refuses_in_a_line(thoraxai, tmp_path):
    empty, other = (Cohort.create(tmp_path / task, task).folder for task in ("thymoma", "pleura"))
    for message, arguments in [
        ("At least 10 patients", [empty]),
        ("is for pleura", [other]),
        ("not a cohort", [tmp_path]),
        ("no reader", [empty, "--reader", "XY"]),
        ("three sides", [empty, "--cube", 8, 8, 8]),
        ("--blocks", [empty, "--blocks", "many"]),
        ("--name", [empty, "--name", "../x"]),
        ("1 step", [empty, "--steps", 0]),
        ("neither a model file", [empty, "--start", "nothing"]),
    ]:
        assert message in thoraxai("compare", *arguments, "--out", tmp_path / "out")


def test_compares_models_know_their_cases_and_are_never_replaced(thoraxai, tmp_path):
    cases, out = make_cohort(tmp_path, 1).cases[:20], tmp_path / "out"

    def cohort_of(name, chosen):
        cohort = Cohort.create(tmp_path / name, "thymoma")
        cohort.add(chosen)
        return cohort.folder

    def compare(cohort, *options):
        return thoraxai("compare", cohort, "--out", out, *QUICK.split(), *options)

    named = [replace(case, patient_id=f"MRN-{row}") for row, case in enumerate(cases)]
    own, path = cohort_of("own", named), out / "stage-segmentation.safetensors"
    assert compare(own) == compare(own) == 0
    stored = path.read_bytes()
    assert "another run" in compare(own, "--seed", 1)
    assert "differs" in compare(own, "--folds", 3)
    assert path.read_bytes() == stored

    assert (
        "was trained on this scan" in StageModel(path).cautions(read_scan(cases[0].image).volume)[0]
    )
    (tmp_path / "again").mkdir()
    rescanned = make_cohort(tmp_path / "again", 2).cases[:20]
    same_patients = [
        replace(case, patient_id=one.patient_id) for case, one in zip(rescanned, named, strict=True)
    ]
    for cohort in (cohort_of("scans", cases), cohort_of("patients", same_patients)):
        assert "20 of these" in thoraxai(
            "evaluate", "thymoma", cohort, "--model", path, "--out", out
        )
        assert "20 of these" in compare(cohort, "--start", path, "--name", "next")

    (tmp_path / "copy.nii").write_bytes(cases[0].image.read_bytes())
    twice = replace(named[0], id="copy", image=tmp_path / "copy.nii", patient_id="another")
    assert "are the same scan" in compare(cohort_of("twice", [*named, twice]), "--name", "next")


def test_a_box_model_that_is_merely_active_does_not_cost_the_measurements(thoraxai, mass, tmp_path):
    ct, mask = write(tmp_path, "ct", mass)
    command = "thymoma", ct, "--mask", mask, "--confirm", "--enhancement", 30, "--out", tmp_path
    set_active_model("thymoma", "thymoma-demo-box")
    assert "trained on boxes" in thoraxai(*command, "--model", "thymoma-demo-box")
    assert thoraxai(*command) == 0
    result = json_in(tmp_path)
    assert (result["stage"]["source"], result["lesion"]["volume_ml"] > 30) == ("enhancement", True)
    assert "thymoma-demo-box, was not used" in result["warnings"][-1]
