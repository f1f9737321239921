"""Which series of a study is read, and when the user is asked."""

import numpy as np
import pytest
from builders import dicom
from builders.small_scans import AXIAL_STEPS_RAS_MM, assert_same_volume, small_chest

from thoraxai.errors import RefusalError
from thoraxai.imaging.reading import probe_scan, read_scan

CHEST = small_chest()
ENHANCED_CHEST = CHEST.with_voxels(CHEST.voxels + 60)
THIN_CHEST = small_chest(20, steps_ras_mm=AXIAL_STEPS_RAS_MM * [1, 1, 0.5])
CORONAL = small_chest(steps_ras_mm=AXIAL_STEPS_RAS_MM[:, [0, 2, 1]])


def study(folder, *series):
    for index, datasets in enumerate(series):
        dicom.save(datasets, folder / str(index))
    return folder


def scout(number=1, **attributes):
    kind = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    return dicom.ct_slices(CORONAL, number, ImageType=kind, **attributes)[:1]


def refusal(path, **options):
    with pytest.raises(RefusalError) as caught:
        read_scan(path, **options)
    message = str(caught.value)
    assert len(message.splitlines()) <= 2
    for secret in ("Roe", dicom.PATIENT_ID, "1.2.826", str(path)):
        assert secret not in message
    return message


def test_the_soft_axial_chest_is_chosen_from_a_whole_study(tmp_path):
    study(
        tmp_path,
        scout(),
        dicom.ct_slices(small_chest(20, lungs=False), 2, SeriesDescription="Thorax"),
        dicom.ct_slices(CHEST, 3, SeriesDescription="Abdomen"),
        dicom.ct_slices(THIN_CHEST, 4, ConvolutionKernel="B70f"),
        dicom.ct_slices(CORONAL, 5),
        dicom.ct_slices(THIN_CHEST, 6, SeriesDescription="Ax_MIP 8mm"),
        dicom.ct_slices(THIN_CHEST, 7, Modality="PT"),
        dicom.ct_slices(CHEST, 999, ImagePositionPatient=None)[:1],
    )
    scan = read_scan(tmp_path)
    assert_same_volume(scan.volume, CHEST)
    assert scan.source == (
        "DICOM series 3 (B30f, 5 mm, 10 slices), chosen from 8 series: "
        "axial CT, covers the lungs, softer kernel"
    )
    assert read_scan(tmp_path, series="4").source.endswith("20 slices), as requested")
    assert "non-axial reformat" in read_scan(tmp_path, series="5").warnings[0]
    assert "PET, not CT" in refusal(tmp_path, series="7")
    assert "There is no series 12" in refusal(tmp_path, series="12")


@pytest.mark.parametrize(
    ("soft", "sharp"),
    [("STANDARD", "LUNG"), (["Br40d", "3"], ["Bl57d", "3"]), ("FC08", "FC52"), ("B", "YB")],
)
def test_each_makers_soft_kernel_is_preferred(tmp_path, soft, sharp):
    study(
        tmp_path,
        dicom.ct_slices(CHEST, 2, ConvolutionKernel=sharp),
        dicom.ct_slices(CHEST, 3, ConvolutionKernel=soft),
    )
    assert read_scan(tmp_path).source.startswith("DICOM series 3 ")


def test_thinner_slices_settle_a_tie(tmp_path):
    study(tmp_path, dicom.ct_slices(CHEST, 2), dicom.ct_slices(THIN_CHEST, 3))
    assert read_scan(tmp_path).source.endswith("axial CT, thinnest slices")


def test_equal_series_are_left_to_the_user(tmp_path):
    study(tmp_path, dicom.ct_slices(CHEST, 2), dicom.ct_slices(ENHANCED_CHEST, 3))
    assert refusal(tmp_path) == (
        "Several series suit equally well. Choose one with --series NUMBER:\n"
        "2 (B30f, 5 mm, 10 slices); 3 (B30f, 5 mm, 10 slices)"
    )


@pytest.mark.parametrize(
    ("difference", "owner"),
    [({"PatientID": "other"}, "patient"), ({"StudyInstanceUID": "1.2.3"}, "study")],
)
def test_several_patients_or_studies_are_never_chosen_between(tmp_path, difference, owner):
    study(tmp_path, dicom.ct_slices(CHEST), dicom.ct_slices(THIN_CHEST, **difference))
    assert f"2.2 (B30f, 2.5 mm, 20 slices) of {owner} 2" in refusal(tmp_path)
    assert "Several volumes have the number 2" in refusal(tmp_path, series="2")
    assert_same_volume(read_scan(tmp_path, series="2.2").volume, THIN_CHEST)


@pytest.mark.parametrize("second_acquisition", [1, 2])
def test_phases_within_one_series_are_kept_apart(tmp_path, second_acquisition):
    shared = {"SeriesInstanceUID": "1.2.3"}
    plain = dicom.ct_slices(CHEST, AcquisitionNumber=1, **shared)
    enhanced = dicom.ct_slices(ENHANCED_CHEST, AcquisitionNumber=second_acquisition, **shared)
    for dataset in enhanced:
        dataset.InstanceNumber += 10
    study(tmp_path, plain, enhanced)
    assert "2.1" in refusal(tmp_path)
    assert_same_volume(read_scan(tmp_path, series="2.1").volume, CHEST)
    assert_same_volume(read_scan(tmp_path / "1" / "IM0000").volume, ENHANCED_CHEST)


def test_a_slice_missing_from_one_phase_is_not_borrowed_from_the_other(tmp_path):
    plain = dicom.ct_slices(CHEST, SeriesInstanceUID="1.2.3")
    enhanced = dicom.ct_slices(ENHANCED_CHEST, SeriesInstanceUID="1.2.3")
    scan = read_scan(study(tmp_path, plain[:4] + plain[5:], enhanced), series="2.1")
    assert scan.volume.voxels[4].mean() == pytest.approx(CHEST.voxels[4].mean(), abs=2)
    assert "1 of its images" in scan.warnings[0]


def test_consecutive_acquisitions_and_an_embedded_scout_make_one_volume(tmp_path):
    datasets = dicom.ct_slices(CHEST)
    for index, dataset in enumerate(datasets):
        dataset.AcquisitionNumber = index // 4
    study(tmp_path, datasets, scout(2, SeriesInstanceUID=datasets[0].SeriesInstanceUID))
    scan = read_scan(tmp_path, series="2")
    assert_same_volume(scan.volume, CHEST)
    assert scan.warnings == ()


def test_slices_with_another_field_of_view_are_not_dropped_silently(tmp_path):
    datasets = dicom.ct_slices(CHEST)
    for dataset in datasets[-2:]:
        dataset.PixelSpacing = [8, 8]
    scan = read_scan(study(tmp_path, datasets))
    np.testing.assert_array_equal(scan.volume.voxels, CHEST.voxels[:-2])
    assert "2 more images" in scan.warnings[0]


def test_a_study_without_lungs_is_left_to_the_user(tmp_path):
    abdomen = small_chest(lungs=False)
    study(tmp_path, dicom.ct_slices(abdomen, 2), dicom.ct_slices(abdomen, 3))
    assert "No series seems to show the lungs" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        (dicom.ct_slices(CHEST, Modality="MR"), "MR, not CT"),
        (scout(), "scout"),
        (dicom.ct_slices(CHEST)[:3], "too few slices"),
        ([], "No DICOM images"),
    ],
)
def test_a_folder_without_a_ct_volume_is_refused_by_name(tmp_path, datasets, cause):
    assert cause in refusal(study(tmp_path, datasets))
    with pytest.raises(RefusalError, match=cause):
        probe_scan(tmp_path)
