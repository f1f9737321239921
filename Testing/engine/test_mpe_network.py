from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from builders.layouts import LAYOUTS, laid_out
from builders.poses import POSES, posed
from scipy import special

from thoraxai import MpeForm, MpeModel, RefusalError, measure_pleura, with_mpe
from thoraxai.imaging.phantom import chest_phantom
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.learning.claims import Truth
from thoraxai.learning.discrimination import auc
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import Model, read_model, write_model
from thoraxai.learning.runtime import tensors_from_archives
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.malignancy.clinical import ClinicalPart, fit_clinical
from thoraxai.pleura.malignancy.finding import mpe_rows
from thoraxai.pleura.malignancy.form import FINDINGS
from thoraxai.pleura.malignancy.inputs import make_input, placed_input
from thoraxai.pleura.malignancy.phantom import is_phantom, mpe_phantom
from thoraxai.pleura.malignancy.settings import MpeSettings
from thoraxai.pleura.malignancy.training import AdamSchedule, as_model, augmented, train_network

SPACING_MM = (5, 2.5, 2.5)
TINY = MpeSettings(shape=(8, 8, 8), stem_stride=(1, 1, 1), widths=(4,) * 4, strides=(2, 1, 1, 1))
CLINICAL = ClinicalPart(
    -3, 0.5, {"age": 0.02, "sex = f": 0.25, "sex = m": -0.25}, {"age": [30, 90]}, cases=50
)


@pytest.fixture(scope="module")
def chest():
    return mpe_phantom(spacing_mm=SPACING_MM)


@pytest.fixture(scope="module")
def measured(chest):
    return measure_pleura(chest.ct, chest.outline)


@pytest.fixture(scope="module")
def demo():
    return MpeModel("mpe-demo")


def recarded(metrics=None, **settings):
    """The demonstration's weights, with another card."""
    model = read_model(find_model("mpe-demo"))
    card = replace(model.card, settings=model.card.settings | settings, metrics=metrics or {})
    return MpeModel(replace(model, card=card))


def outline_of(volume):
    return Segmentation(volume.grid, (Segment.from_mask(RIGHT, volume.voxels >= 0.5),))


def test_the_demonstration_tells_the_twins_apart_and_says_what_it_is(chest, measured, demo):
    twin = mpe_phantom(malignant=False, spacing_mm=SPACING_MM)
    smooth = with_mpe(twin.ct, measure_pleura(twin.ct, twin.outline), model=demo)
    nodular = with_mpe(chest.ct, measured, model=demo).to_json()
    assert smooth.to_json()["mpe"]["probability"] < 0.2 < 0.8 < nodular["mpe"]["probability"]
    assert smooth.overlay(1).voxels.max() < 0.2
    assert (nodular["mpe"]["source"], nodular["models"]) == ("demonstration", [demo.identity])
    assert "demonstration" in nodular["summary"]
    assert ["demonstration" in title for title, _ in mpe_rows(nodular)[1:]] == [True]


def test_the_heat_map_points_at_a_nodule(chest, measured, demo):
    result = with_mpe(chest.ct, measured, model=demo)
    heat = result.overlay(1)
    peak_mm = heat.grid.to_ras_mm(np.unravel_index(heat.voxels.argmax(), heat.voxels.shape))
    nodules_mm = chest.ct.grid.to_ras_mm(np.argwhere(chest.nodules))
    assert np.linalg.norm(nodules_mm - peak_mm, axis=1).min() < 12
    assert np.mean(heat.voxels > 0.3) < 0.05
    assert (heat.voxels.min(), result.overlay(3), measured.overlay(1)) == (0, None, None)


def test_the_network_sees_the_readers_outline(chest, demo):
    left_only = Segmentation(chest.ct.grid, chest.outline.segments[1:])
    result = with_mpe(chest.ct, measure_pleura(chest.ct, left_only), model=demo)
    logits = demo.logits(
        [make_input(chest.ct, one, demo.settings) for one in (left_only, chest.outline)]
    )
    assert result.mpe.estimates[0].probability == pytest.approx(special.expit(logits[0]))
    assert abs(logits[0] - logits[1]) > 1
    assert result.overlay(1) is None


def test_no_effusion_is_never_classified(chest, demo):
    dry = measure_pleura(chest.ct, Segmentation(chest.ct.grid, ()))
    result = with_mpe(chest.ct, dry, model=demo).to_json()
    assert (result["mpe"]["probability"], result["models"]) == (None, [])


def test_asking_again_replaces_the_answer(chest, measured, demo):
    outlined = replace(measured, models=({"name": "cascade"},), warnings=("Its own.",))
    form = MpeForm(parietal=True, pleural_lesion=False)
    first = with_mpe(chest.ct, outlined, form=form, model=demo)
    assert (first.models, len(first.warnings)) == (({"name": "cascade"}, demo.identity), 2)
    second = with_mpe(chest.ct, first)
    assert (second.models, second.warnings) == (outlined.models, outlined.warnings)


def test_a_demonstration_is_refused_on_any_other_scan(chest, measured, demo):
    assert is_phantom(laid_out(chest.ct.with_voxels(chest.ct.voxels.astype(float)), *LAYOUTS[29]))
    unmarked = chest_phantom(spacing_mm=SPACING_MM).ct
    partly = chest.ct.voxels.copy()
    partly[:5] = unmarked.voxels[:5]
    for ct in (unmarked, chest.ct.with_voxels(partly)):
        with pytest.raises(RefusalError, match="demonstration"):
            with_mpe(ct, measured, model=demo)


def test_stand_in_labels_never_give_a_probability(chest, measured):
    with pytest.raises(RefusalError, match="stand-in"):
        with_mpe(chest.ct, measured, model=recarded(truth="stand-in"))


@pytest.mark.parametrize(
    "wrong", [{"truth": None}, {"shape": [31, 32, 72]}, {"clinical": {"a": 1}}]
)
def test_a_wrong_card_is_refused(wrong):
    with pytest.raises(RefusalError):
        recarded(**wrong)


def test_a_sites_model_leads_with_its_clinical_part(chest, measured):
    figures = {"auc": {"mean": 0.7, "low": 0.45, "high": 0.9, "patients": 40}}
    site = recarded(
        figures, truth="pathology", clinical=asdict(CLINICAL), contrast_phases=["unenhanced"]
    )
    form = MpeForm(contrast="enhanced", **{item.key: False for item in FINDINGS})

    def ask(**clinical):
        return with_mpe(
            chest.ct, measured, form=form, prevalence=0.3, model=site, clinical=clinical
        ).to_json()

    whole = ask(age="100", sex="F")
    assert list(whole["mpe"]["estimates"]) == ["network_and_clinical", "network", "ct_score"]
    (logit,) = site.logits([make_input(chest.ct, chest.outline, site.settings)])
    assert whole["mpe"]["probability"] == pytest.approx(special.expit(logit / 2 - 0.75), abs=1e-4)
    assert "Not shown to beat chance" in whole["mpe"]["estimates"]["network"]["basis"]
    assert ["only unenhanced" in whole["warnings"][0], "30 to 90" in whole["warnings"][1]] == [1, 1]
    for clinical, named in (
        ({"age": " ", "sex": "m"}, "age (a number)"),
        ({"age": 60, "sex": "x"}, "sex (f or m)"),
    ):
        mpe = ask(**clinical)["mpe"]
        assert mpe["source"] == "network"
        assert mpe["not_given"] == {"network_and_clinical": f"It needs: {named}."}


def test_a_users_torchscript_gives_the_number_without_a_heat_map(chest, measured, demo):
    own = MpeModel(Model(demo.card, tensors_from_archives(demo.runtime.archives())))
    theirs, ours = (with_mpe(chest.ct, measured, model=one) for one in (own, demo))
    assert theirs.mpe.estimates[0].probability == pytest.approx(
        ours.mpe.estimates[0].probability, abs=0.01
    )
    assert theirs.overlay(1) is None


@pytest.mark.parametrize("layout", LAYOUTS[5::7])
def test_the_input_is_the_same_in_any_layout(chest, demo, layout):
    fluid = laid_out(chest.outline.to_label_image(), *layout)
    other = make_input(laid_out(chest.ct, *layout), outline_of(fluid), demo.settings)
    assert np.abs(other - make_input(chest.ct, chest.outline, demo.settings).astype(int)).max() <= 1


@pytest.mark.parametrize("pose", POSES)
def test_tilt_and_thin_slices_leave_the_answer(chest, demo, pose):
    fluid = chest.ct.with_voxels(chest.right_fluid | chest.left_fluid)
    layers = make_input(posed(chest.ct, pose), outline_of(posed(fluid, pose)), demo.settings)
    assert demo.logits([layers])[0] > 1


def test_the_input_holds_all_the_fluid_from_a_voxel_to_a_white_out(chest):
    white_out = mpe_phantom(right_depth_mm=500, left_depth_mm=500, spacing_mm=SPACING_MM)
    speck = np.zeros(chest.ct.grid.shape, bool)
    speck[0, 60, 60] = True
    settings = MpeSettings(shape=(16, 32, 32))
    # One voxel is interpolated, which keeps its volume only roughly.
    for mask, within in ((white_out.right_fluid | white_out.left_fluid, 0.01), (speck, 0.15)):
        layers, grid = placed_input(white_out.ct, outline_of(chest.ct.with_voxels(mask)), settings)
        seen_ml = layers[1].sum() / 255 * grid.voxel_ml
        assert seen_ml == pytest.approx(mask.sum() * chest.ct.grid.voxel_ml, rel=within)


def test_augmentation_moves_both_layers_and_leaves_some_cases_sharp():
    layers = torch.zeros(16, 2, 20, 20, 40, dtype=torch.uint8)
    layers[:, :, 8:12, 8:12, 8:14] = 200
    moved = augmented(layers, np.random.default_rng(0))
    assert torch.all(moved[:, 0][moved[:, 1] > 150] > 130)
    assert 0 < sum(case[1, ..., 20:].any() for case in moved) < 16
    assert 0 < sum(len(case[1].round().unique()) == 2 for case in moved) < 16


def test_training_from_a_mapped_file_learns_and_makes_a_model_file(tmp_path):
    labels = np.arange(60) % 2
    inputs = np.random.default_rng(0).integers(0, 100, (60, 2, *TINY.shape), np.uint8)
    inputs[labels == 1, 0, 2:6, 2:6, 2:6] += 150
    np.save(tmp_path / "inputs.npy", inputs)
    mapped = np.load(tmp_path / "inputs.npy", mmap_mode="r")
    where = {"device": torch.device("cpu"), "checkpoint": tmp_path / "checkpoint"}
    with pytest.raises(RefusalError, match="both"):
        train_network(mapped[::2], labels[::2], TINY, AdamSchedule(1), **where)
    network = train_network(mapped[:40], labels[:40], TINY, AdamSchedule(60), **where)
    card = {"name": "tiny", "label_meaning": "", "licence": "", "training_data": []}
    model = as_model(
        network, TINY, truth=Truth.STAND_IN, thickest_slice_mm=5, clinical=CLINICAL, **card
    )
    write_model(tmp_path / "tiny", model)
    loaded = MpeModel(tmp_path / "tiny")
    assert (loaded.settings, loaded.truth, loaded.clinical) == (TINY, Truth.STAND_IN, CLINICAL)
    assert auc(labels[40:], loaded.logits(mapped[40:])) > 0.95


def test_the_clinical_fit_finds_known_weights_and_skips_incomplete_cases():
    rng = np.random.default_rng(0)
    logits, ages, smokes = rng.normal(0, 2, 4000), rng.normal(60, 10, 4000), rng.random(4000) < 0.4
    labels = rng.random(4000) < special.expit(0.7 * logits + 0.05 * (ages - 60) + smokes)
    rows = [
        {"age": age, "smoker": "Yes" if yes else "No"}
        for age, yes in zip(ages, smokes, strict=True)
    ]
    rows[0]["age"] = ""
    part = fit_clinical(logits, rows, labels)
    assert (part.cases, part.columns) == (3999, {"age": [], "smoker": ["no", "yes"]})
    assert part.logit(2, {"age": 70, "smoker": "yes"}) == pytest.approx(2.9, abs=0.25)
    assert part.logit(-1, {"age": 50, "smoker": "no"}) == pytest.approx(-1.2, abs=0.2)
    with pytest.raises(RefusalError, match="mixes"):
        fit_clinical(logits, [{"age": "old", "smoker": "No"}, *rows[1:]], labels)
    with pytest.raises(RefusalError, match="At least 5"):
        fit_clinical(logits[:8], rows[:8], labels[:8])
