import json
from dataclasses import replace

import pytest

from thoraxai import MpeForm, RefusalError, measure_pleura, with_mpe
from thoraxai.imaging.segments import Segmentation
from thoraxai.learning.site import set_site_setting
from thoraxai.pleura.malignancy.finding import mpe_rows
from thoraxai.pleura.malignancy.form import BLANK, FINDINGS
from thoraxai.pleura.malignancy.phantom import mpe_phantom
from thoraxai.pleura.malignancy.prevalence import (
    parse_prevalence,
    set_site_prevalence,
    site_prevalence,
)
from thoraxai.pleura.result import table

ALL_NO = MpeForm(contrast="enhanced", **{item.key: False for item in FINDINGS})
SEVEN = replace(ALL_NO, lung_lesion=True, cardiomegaly=True)


@pytest.fixture(scope="module")
def chest():
    return mpe_phantom(spacing_mm=(6, 3, 3))


@pytest.fixture(scope="module")
def measured(chest):
    return measure_pleura(chest.ct, chest.outline)


@pytest.fixture(scope="module")
def ask(chest, measured):
    def result_json(form, prevalence=0.3):
        result = with_mpe(chest.ct, measured, form=form, prevalence=prevalence)
        return json.loads(json.dumps(result.to_json()))

    return result_json


@pytest.mark.parametrize(
    ("present", "points"),
    [
        ("", 6),
        ("pleural_lesion", 11),
        ("liver_metastases", 9),
        ("abdominal_mass", 9),
        ("lung_lesion", 9),
        ("loculation", 4),
        ("pericardial_effusion", 4),
        ("cardiomegaly", 4),
        ("pleural_lesion liver_metastases abdominal_mass lung_lesion", 20),
        ("loculation pericardial_effusion cardiomegaly", 0),
        ("circumferential nodular parietal mediastinal", 6),
    ],
)
def test_the_published_points(ask, present, points):
    assert ask(replace(ALL_NO, **dict.fromkeys(present.split(), True)))["mpe"]["score"] == points


def test_both_sides_of_the_cut_off(ask):
    # Of 1,000 patients 300 are malignant. Porcel flags 264 of them and 42 others; Sweed 210, 231.
    seven, six = ask(SEVEN)["mpe"], ask(ALL_NO)["mpe"]
    assert (seven["score"], seven["source"], seven["withheld"]) == (7, "ct_score", None)
    assert seven["probability"] == pytest.approx(264 / 306, abs=1e-4)
    assert seven["range"] == pytest.approx([210 / 441, 264 / 306], abs=1e-4)
    assert six["probability"] == pytest.approx(36 / 694, abs=1e-4)
    assert six["range"] == pytest.approx([36 / 694, 90 / 559], abs=1e-4)


def test_the_prevalence_and_the_range_stand_beside_the_number(ask):
    result = ask(SEVEN, 0.125)
    for text in (result["summary"], mpe_rows(result)[1][1]):
        assert all(part in text for part in ("68%", "23%", "prevalence of 12.5%"))


@pytest.mark.parametrize(
    ("form", "prevalence", "score", "ends", "why"),
    [
        (BLANK, 0.3, None, [0, 20], "not been entered"),
        (replace(ALL_NO, cardiomegaly=None), 0.3, None, [4, 6], "cardiomegaly"),
        (replace(SEVEN, abdominal_mass=None), 0.3, None, [7, 10], "abdominal mass"),
        (replace(SEVEN, contrast=None), 0.3, 7, [7, 7], "not known"),
        (replace(SEVEN, contrast="unenhanced"), 0.3, 7, [7, 7], "unenhanced"),
        (replace(SEVEN, contrast="angiogram"), 0.3, 7, [7, 7], "angiogram"),
        (SEVEN, None, 7, [7, 7], "prevalence"),
    ],
)
def test_what_withholds_the_probability(ask, form, prevalence, score, ends, why):
    result = ask(form, prevalence)
    mpe = result["mpe"]
    assert (mpe["probability"], mpe["source"], mpe["estimates"]) == (None, None, {})
    assert (mpe["score"], mpe["score_range"]) == (score, ends)
    assert why in mpe["withheld"]
    assert why in mpe_rows(result)[1][1]


def test_no_effusion_has_neither_score_nor_probability(chest):
    dry = measure_pleura(chest.ct, Segmentation(chest.ct.grid, ()))
    result = with_mpe(chest.ct, dry, form=SEVEN, prevalence=0.3).to_json()
    assert result["summary"] == "No effusion."
    assert (result["mpe"]["probability"], result["mpe"]["score"]) == (None, None)
    assert mpe_rows(result)[1:] == [("Probability", "Not given. There is no effusion.")]


def test_signs_are_shown_and_checked_against_the_score(ask):
    result = ask(replace(ALL_NO, parietal=True, nodular=False))
    assert mpe_rows(result)[-1][1].startswith("Present: parietal thickening over 1 cm. Absent: nod")
    assert result["mpe"]["signs"]["mediastinal"] is None
    assert "5 points" in result["warnings"][0]


def test_a_result_from_before_still_shows(measured):
    stored = measured.to_json() | {"mpe": {"probability": None, "source": None}}
    assert (len(table(stored)), mpe_rows(stored)) == (5, [])


def test_a_form_is_stored_without_its_blanks():
    entries = {"contrast": "enhanced", "loculation": False}
    assert MpeForm.from_json(entries | {"nodular": None}).to_json() == entries


@pytest.mark.parametrize("entries", [{"loculation": 0}, {"contrast": "yes"}, {"ascites": True}])
def test_a_wrong_answer_is_refused(entries):
    with pytest.raises(RefusalError):
        MpeForm.from_json(entries)


@pytest.mark.parametrize("wrong", [0, 1, 30, -0.1, float("nan"), True, "0.3"])
def test_a_wrong_prevalence_is_refused(ask, wrong):
    with pytest.raises(RefusalError, match="prevalence"):
        ask(SEVEN, wrong)


def test_the_prevalence_is_read_stored_and_forgotten():
    assert parse_prevalence("0.25") == parse_prevalence(" 25 % ") == 0.25
    for wrong in ("25", "100%", "2%5", "", "nan"):
        with pytest.raises(RefusalError):
            parse_prevalence(wrong)
    assert site_prevalence() is None
    set_site_prevalence(0.25)
    assert site_prevalence() == 0.25
    set_site_prevalence(None)
    assert site_prevalence() is None
    set_site_setting("mpe_prevalence", 25)
    with pytest.raises(RefusalError):
        site_prevalence()
