"""Every kind of model is trained on a tiny cohort, and then reads a scan."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders.labelled_cohorts import cohort_of, labelled_case, nodule_cases, unmarked_nodule
from scipy import ndimage
from typer.testing import CliRunner

import thoraxai
from thoraxai import RefusalError
from thoraxai.cli import app
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Call, Reading, RoiBox, Status
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.learning.library import active_model, find_model
from thoraxai.learning.model_file import read_model
from thoraxai.nodule.result import details
from thoraxai.pleura.malignancy.phantom import mpe_phantom
from thoraxai.pleura.malignancy.settings import MpeSettings
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.phantom import thymoma_phantom
from thoraxai.thymoma.settings import StageSettings
from thoraxai.training.adapters import mpe, nodule, thymoma
from thoraxai.training.phantom_cohort import nodule_in_lung, write_phantom_cohort
from thoraxai.training.run import train_from_cohort


def figures(answer):
    return json.loads(Path(answer["report"]).with_suffix(".json").read_text())


def test_phantoms_make_a_demonstration_that_reads_only_phantoms(tmp_path):
    answer = train_from_cohort("radiomics", write_phantom_cohort(tmp_path).folder, folds=2)
    assert not answer["is_active"]
    assert "demonstration" in answer["lines"][-1]
    model = thoraxai.NoduleModel(answer["name"])
    model.warm_up()
    ct, outline = nodule_in_lung(101)
    result = thoraxai.measure_nodules(ct, outline, model)
    scan = thoraxai.read_scan(tmp_path / "scans" / "phantom-0.nii")
    written = thoraxai.write_nodule_result(tmp_path / "out", replace(scan, volume=ct), result)
    score = written["nodules"][0]["malignancy"]
    assert score["fgp"] is None
    assert score["probability"] == score["radiomics"] > 0.5
    assert details(written["nodules"][0])[-1][0] == "Demonstration score"
    assert "FGP-Net" not in (tmp_path / "out" / "report.html").read_text()
    with pytest.raises(RefusalError, match="demonstration"):
        thoraxai.measure_nodules(*unmarked_nodule(101), model)


def test_radiomics_learns_a_clinical_column_and_then_needs_it(tmp_path):
    cases = nodule_cases(tmp_path, range(0, 72, 2))  # All smooth, so only the column tells.
    cases = [
        case.with_facts({"diagnosis": {"value": value, "basis": None}, "clinical.cea": cea + row})
        for row, case in enumerate(cases)
        for value, cea in [(("benign", 0), ("malignant", 100))[row % 2]]
    ]
    cohort = cohort_of(tmp_path / "cohort", cases)
    assert train_from_cohort("radiomics", cohort.folder, folds=3, clinical=["cea"])["is_active"]
    model, (ct, outline) = thoraxai.NoduleModel(), unmarked_nodule(100)
    assert model.clinical_columns == {"cea": []}
    remembered = {}
    low, high, blank = (
        thoraxai.measure_nodules(
            ct, outline, model, remembered=remembered, clinical=values
        ).nodules[0]
        for values in ({"cea": 5}, {"cea": 110}, {})
    )
    assert low.malignancy.probability < 0.5 < high.malignancy.probability
    assert blank.malignancy is None
    assert "'cea'" in blank.withheld

    case = labelled_case(tmp_path, "new", ct, outline)
    command = list(map(str, ("nodule", case.image, "--out", tmp_path, "--clinical")))
    for where in (["--mask", str(case.mask)], ["--point", "0", "0", "0"]):
        CliRunner().invoke(app, [*command, "cea=110", *where], catch_exceptions=False)
        (written,) = json.loads((tmp_path / "result.json").read_text())["nodules"]
        assert written["malignancy"]["probability"] > 0.5
    assert "It takes: cea" in str(CliRunner().invoke(app, [*command, "cae=1", *where]).exception)


def test_fgp_net_is_fine_tuned_and_named_for_pathology(tmp_path, monkeypatch):
    monkeypatch.setattr(
        nodule, "FINE_TUNING_ROUNDS", [replace(nodule.FINE_TUNING_ROUNDS[0], kept=16)]
    )
    cohort = cohort_of(tmp_path / "cohort", nodule_cases(tmp_path, range(20)))
    answer = train_from_cohort("nodule", cohort.folder, steps=2, folds=2)
    assert list(figures(answer)["classifiers"]["scores"]) == [
        *("combined", "fgp", "radiomics", "diameter")
    ]
    ours, bundled = (
        read_model(find_model(name)).tensors["fgp-0/stem.weight"]
        for name in (answer["name"], "nodule-lidc")
    )
    assert 0 < np.abs(ours - bundled).max() < 0.01

    model = thoraxai.NoduleModel()
    assert model.card.name == answer["name"]
    new, known = (thoraxai.measure_nodules(*unmarked_nodule(n), model) for n in (101, 4))
    score = new.nodules[0].malignancy
    assert score.name == "Probability of malignancy"
    assert "pathology" in score.label_meaning
    assert known.nodules[0].malignancy.probability < 0.5 < score.probability
    assert score.firing
    assert not new.warnings
    assert "was trained on this scan" in known.warnings[0]


def test_the_lesion_model_learns_a_wider_outline_from_the_finished_readings(tmp_path):
    def widened(number):
        ct, outline = unmarked_nodule(number)
        (segment,) = outline.segments
        mask = ndimage.binary_dilation(segment.to_mask(ct.grid), iterations=3)
        return ct, Segmentation(ct.grid, (Segment.from_mask(segment.label, mask),))

    cohort = cohort_of(tmp_path / "cohort", nodule_cases(tmp_path, range(0, 8, 2)))
    for number in range(0, 8, 2):
        Reader(cohort, "AB").save(f"smith{number}", Reading(Status.DONE), widened(number)[1])
    answer = train_from_cohort("lesion", cohort.folder, steps=12, folds=2)
    outlines = figures(answer)["outlines"]
    assert outlines["dice_gains"]["lesion-outliner"]["mean"] > 0.02
    assert len(outlines["worst"]) == 4 == Path(answer["report"]).read_text().count("image/png")
    assert active_model("lesion") == "lesion-outliner"
    assert all(part in answer["lines"][-1] for part in ("share one", "models use site-lesion-1"))

    ct, _ = widened(100)
    ours, bundled = (
        thoraxai.analyse_nodules(ct, [(0, 0, 0)], thoraxai.LesionModel(name)).nodules[0]
        for name in (answer["name"], None)
    )
    assert ours.segment.voxel_count > 1.05 * bundled.segment.voxel_count


@pytest.fixture(scope="module")
def thymomas(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("thymomas"), []
    for seed in range(20):
        made = thymoma_phantom(breach=seed % 2, spacing_mm=(3, 2, 2), field_mm=90, seed=seed)
        cases.append(labelled_case(folder, f"t{seed}", made.ct, made.outline, "I" * (1 + seed % 2)))
    return cases


@pytest.mark.parametrize("training", ["thymoma", "thymoma-box"])
def test_a_stage_network_is_trained_on_outlines_or_boxes(tmp_path, monkeypatch, thymomas, training):
    tiny = StageSettings(cube=(16, 16, 16), spacing_mm=(5, 5, 5), blocks=(1,), growth=4)
    monkeypatch.setattr(thymoma, "CPU_SETTINGS", tiny)
    cohort = cohort_of(tmp_path, thymomas, "thymoma")
    phantom = thymoma_phantom(spacing_mm=(3, 2, 2), field_mm=90, seed=1)
    drawn = RoiBox("box", phantom.box.center_ras_mm, phantom.box.size_ras_mm)
    Reader(cohort, "AB").save("t1", Reading(Status.DONE, boxes=(drawn,)))
    answer = train_from_cohort(training, cohort.folder, steps=3, folds=2)
    model = thoraxai.StageModel(answer["name"])
    assert model.settings.roi == ("box" if training.endswith("box") else "segmentation")
    result = thoraxai.analyse_thymoma(
        phantom.ct, phantom.outline, box=phantom.box, form=CONFIRMED, model=model
    )
    assert any("was trained on this scan" in one for one in result.warnings)
    assert result.estimates[0].source == "demonstration"
    assert not answer["is_active"]


def test_the_lesion_model_is_fine_tuned_on_thymomas(tmp_path, thymomas):
    cohort = cohort_of(tmp_path, thymomas[:4], "thymoma")
    answer = train_from_cohort("lesion", cohort.folder, steps=1, folds=2)
    assert figures(answer)["outlines"]["models"]["fine-tuned here"]["dice"]["mean"] > 0.5
    assert not answer["is_active"]
    assert "demonstration" in answer["lines"][-1]
    model, click = thoraxai.LesionModel(answer["name"]), [(0, 0, 0)]
    assert thoraxai.analyse_nodules(nodule_in_lung(0)[0], click, model).nodules
    with pytest.raises(RefusalError, match="demonstration"):
        thoraxai.analyse_nodules(unmarked_nodule(0)[0], click, model)


@pytest.fixture(scope="module")
def effusions(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("effusions"), []
    for seed in range(20):
        made = mpe_phantom(
            malignant=seed % 2, right_depth_mm=30 + seed, spacing_mm=(10, 5, 5), seed=seed
        )
        diagnosis, clinical = ("benign", "malignant")[seed % 2], {"cea": seed + 100 * (seed % 2)}
        cases.append(
            labelled_case(folder, f"e{seed}", made.ct, made.outline, diagnosis, clinical=clinical)
        )
    return cases


def test_the_mpe_network_is_combined_with_a_clinical_column(tmp_path, monkeypatch, effusions):
    tiny = MpeSettings(
        (8, 16, 16), (20, 12, 20), stem_stride=(1, 1, 1), widths=(4,) * 4, strides=(2, 1, 1, 1)
    )
    monkeypatch.setattr(mpe, "CPU_SETTINGS", tiny)
    cohort = cohort_of(tmp_path, effusions, "pleura")
    reading = Reading(Status.DONE, form={"contrast": "enhanced"})
    first = mpe_phantom(malignant=0, right_depth_mm=30, spacing_mm=(10, 5, 5), seed=0)
    Reader(cohort, "AB").save("e0", reading, first.outline)
    answer = train_from_cohort("mpe", cohort.folder, steps=2, folds=2, clinical=["cea"])
    model = thoraxai.MpeModel(answer["name"])
    assert model.phases == ["enhanced"]
    assert {"auc", "volume_auc"} < set(model.card.metrics)
    assert model.card.metrics["combined_auc"]["mean"] > 0.9
    phantom = mpe_phantom(spacing_mm=(10, 5, 5), seed=99)
    measured = thoraxai.measure_pleura(phantom.ct, phantom.outline)
    low, high = (
        thoraxai.with_mpe(phantom.ct, measured, model=model, clinical={"cea": cea}).mpe.estimates[0]
        for cea in (5, 115)
    )
    assert low.probability < 0.5 < high.probability
    assert low.source == "demonstration_and_clinical"


def test_the_cascade_is_fine_tuned_and_a_dry_chest_counts(tmp_path, effusions):
    dry = mpe_phantom(right_depth_mm=0, left_depth_mm=0, spacing_mm=(10, 5, 5))
    cases = [*effusions[:4], labelled_case(tmp_path, "dry", dry.ct, dry.outline, mask=None)]
    cohort = cohort_of(tmp_path / "cohort", cases, "pleura")
    Reader(cohort, "AB").save("dry", Reading(Status.DONE, call=Call("none", blind=False)))
    answer = train_from_cohort("pleura", cohort.folder, steps=1, folds=2)
    models = figures(answer)["outlines"]["models"]
    assert list(models) == ["fine-tuned here", "pleura-cascade"]
    assert [models["pleura-cascade"][key]["patients"] for key in ("dice", "false_fluid_ml")] == [
        4,
        1,
    ]
    model = thoraxai.PleuraModel(answer["name"])
    assert "non-commercial" in model.card.licence
    phantom = mpe_phantom(spacing_mm=(5, 2, 2), seed=99)
    with pytest.raises(RefusalError, match="demonstration"):
        thoraxai.analyse_pleura(phantom.ct.with_voxels(phantom.ct.voxels + 1), model)
    true_ml = phantom.right_fluid.sum() * phantom.ct.grid.voxel_ml
    found_ml = thoraxai.analyse_pleura(phantom.ct, model).right.volume_ml
    assert found_ml == pytest.approx(true_ml, rel=0.3)
