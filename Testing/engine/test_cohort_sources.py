"""Cases from sheets and folders, and the check of their scans."""

import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from builders import dicom
from builders.small_scans import assert_same_volume, small_chest

from thoraxai.cohort.cases import Case
from thoraxai.cohort.checks import check_scans, known_unreadable
from thoraxai.cohort.discovery import cases_from_folder
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.scans import read_case
from thoraxai.cohort.sheets import cases_from_sheet
from thoraxai.cohort.vocabulary import Diagnosis
from thoraxai.errors import RefusalError
from thoraxai.imaging.mask_files import write_label_image

CHEST = small_chest()
MASK = CHEST.with_voxels((CHEST.voxels > 0).astype(np.uint8))

TIDY = """case,image,patient,diagnosis,basis,age,sex,smoking,ldh
007,scans/a.nii,01,malignant,cytology,61.5,female,never,250.25
008,scans/b.nii,02,benign,,,male,,
"""
GERMAN = """\ufeffErgüsse, 2024;;;;;;;;\r
;;;;;;;;\r
Case ID;Image Path;Patient-ID;Dx;Confirmed by;Age (years);Gender;Smoker;LDH;Patient name\r
007;scans\\a.nii;01;MPE;Cytology;61,5;F;no;250,25;Roe\r
;;;;;;;;\r
 008 ;C:\\Users\\me\\study\\scans\\b.nii;02;0;;n/a;M;;NA;Doe\r
"""


def read(folder, text, task="pleura", encoding="utf-8"):
    (folder / "cases.csv").write_bytes(text.encode(encoding))
    return cases_from_sheet(folder / "cases.csv", task)


@pytest.fixture
def expected(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/b.nii").touch()
    first = Case("007", tmp_path / "scans/a.nii", patient_id="01")
    second = Case("008", tmp_path / "scans/b.nii", patient_id="02")
    clinical = {"age": 61.5, "sex": "female", "smoking": "never", "ldh": 250.25}
    return [
        replace(first, diagnosis=Diagnosis("malignant", "cytology"), clinical=clinical),
        replace(second, diagnosis=Diagnosis("benign"), clinical={"sex": "male"}),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TIDY, "utf-8"),
        (GERMAN, "utf-8"),
        (TIDY.replace(",", "\t"), "utf-16"),
        (TIDY.replace("malignant", "1.0").replace("61.5", "61.5 y"), "utf-8"),
        (TIDY.replace("malignant", "yes").replace("diagnosis", "Malignant"), "utf-8"),
    ],
    ids=["tidy", "german excel", "unicode text", "codes and units", "yes or no"],
)
def test_sheets_as_people_save_them_give_the_same_cases(tmp_path, expected, text, encoding):
    assert read(tmp_path, text, encoding=encoding) == expected


def test_a_workbook_keeps_the_zeros_that_it_shows(tmp_path, expected):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Cases")
    sheet.append(["Effusions"])
    sheet.append(TIDY.splitlines()[0].split(","))
    sheet.append([7, "scans/a.nii", "01", 1, "cytology", 61.5, "F", False, 250.25])
    sheet.append([8, "scans/b.nii", "02", "Benign", None, None, "M"])
    sheet["A3"].number_format = sheet["A4"].number_format = "000"
    workbook.save(tmp_path / "cases.xlsx")
    assert cases_from_sheet(tmp_path / "cases.xlsx", "pleura") == expected


def test_stages_and_causes_are_understood(tmp_path):
    rows = "".join(f"{n}.nii,{stage}\n" for n, stage in enumerate(["II", "2", "IIa", "I", "IVb"]))
    cases = read(tmp_path, "image,Masaoka-Koga\n" + rows, "thymoma")
    assert [case.diagnosis.value for case in cases] == ["II", "II", "II", "I", "IV"]
    (case,) = read(tmp_path, "image,diagnosis\nx.nii.gz,TPE\n")
    assert (case.id, case.diagnosis) == ("x", Diagnosis("benign", "tuberculosis"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nimage,Dx\na.nii,maybe", "Row 4, column 'Dx': 'maybe' is not known"),
        ("image,dx\na.nii,-1", "Row 2, column 'dx'"),
        ("image,sex\na.nii,1", "Row 2, column 'sex'"),
        ("image,age\na.nii,610", "Row 2, column 'age'"),
        ("image,dx,basis\na.nii,MPE,CT", "Row 2, column 'basis'.*cytology"),
        ("image;ldh\na.nii;1.234", "column 'ldh'.*decimals or thousands"),
        ("image,age\na.nii,61,5", "Row 2 has more cells"),
        ('image,remark\na.nii,"5 cm\nb.nii,x\n', "quotation mark"),
        ("case,image\n1,a.nii\n1,b.nii", "Rows 2 and 3"),
        ("case,image\n1,", "Row 2, column 'image'"),
        ("file,path\na.nii,b.nii", "both mean image"),
        ("case,age\n1,2", "no column of scans"),
    ],
)
def test_what_is_unknown_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(RefusalError, match=message):
        read(tmp_path, text)


def test_a_folder_gives_its_scans_with_their_masks(tmp_path):
    for name in ("10.nii.gz", "2.nrrd", "p3/ct.nii", "imagesTr/p4_0000.nii"):
        write_label_image(tmp_path / name, CHEST)
    for name in ("10_effusion.nii.gz", "2.seg.nrrd", "p3/mask.nii", "labelsTr/p4.nii"):
        write_label_image(tmp_path / name, MASK)
    write_label_image(tmp_path / "10_lungs.nii.gz", MASK)
    (tmp_path / "notes.txt").write_text("Not a scan")
    cases = cases_from_folder(tmp_path, "pleura")
    assert [(case.id, case.mask.name) for case in cases] == [
        ("2", "2.seg.nrrd"),
        ("10", "10_effusion.nii.gz"),
        ("p3", "mask.nii"),
        ("p4_0000", "p4.nii"),
    ]


def test_dicom_studies_are_cases_whose_patient_ids_are_not_stored(tmp_path):
    scans = tmp_path / "scans"
    for folder, study in [("a/s1", "1"), ("a/s2", "1"), ("b/2020", "2"), ("b/2021", "3")]:
        dicom.save(dicom.ct_slices(small_chest(2), StudyInstanceUID=study), scans / folder)
    shutil.make_archive(scans / "c", "zip", scans / "a")
    first, second = (Cohort.create(tmp_path / name, "pleura") for name in ("one", "two"))
    for cohort in (first, second):
        assert cohort.add(cases_from_folder(scans, "pleura")).case_ids == (
            "a",
            "b/2020",
            "b/2021",
            "c",
        )
    assert {case.patient_id for case in first.cases} == {first.pseudonym(dicom.PATIENT_ID)}
    assert first.case("a").patient_id != second.case("a").patient_id
    assert all(dicom.PATIENT_ID not in path.read_text() for path in first.folder.rglob("*.json"))


def test_a_case_reads_only_its_own_files_or_series(tmp_path):
    wanted = dicom.ct_slices(CHEST)
    paths = dicom.save(wanted, tmp_path / "database")
    dicom.save(dicom.ct_slices(small_chest(12)), tmp_path / "database", name="OTHER{}")
    cohort = Cohort.create(tmp_path / "cohort", "pleura")
    by_uid = Case("uid", tmp_path / "database", series=wanted[0].SeriesInstanceUID)
    cohort.add([Case.from_dicom_files("files", paths), by_uid])
    assert [check.problem for check in check_scans(cohort)] == [None, None]
    for case in Cohort.open(cohort.folder).cases:
        assert_same_volume(read_case(case).volume, CHEST)


def test_unreadable_cases_are_remembered_until_their_scans_come_back(tmp_path):
    write_label_image(tmp_path / "good.nii", CHEST)
    (tmp_path / "cut.nii").write_bytes(b"\0" * 9)
    cohort = Cohort.create(tmp_path, "pleura")
    cohort.add(Case(name, tmp_path / f"{name}.nii") for name in ("away", "cut", "good"))
    assert [bool(check.problem) for check in check_scans(cohort)] == [True, True, False]
    assert list(known_unreadable(Cohort.open(tmp_path))) == ["away", "cut"]
    (tmp_path / "good.nii").rename(tmp_path / "away.nii")
    assert [bool(check.problem) for check in check_scans(cohort)] == [False, True, True]


def test_a_column_on_the_fluid_is_no_identifier(tmp_path):
    (case,) = read(tmp_path, "case,image,Pleural fluid,Series UID\na,a.nii,bloody,1.2.3\n")
    assert list(case.clinical.values()) == ["bloody"]
