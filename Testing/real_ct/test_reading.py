"""Reading and accepting real CT."""

import numpy as np
import pytest

from thoraxai.errors import RefusalError
from thoraxai.imaging.mask_files import read_segmentation
from thoraxai.imaging.reading import probe_scan, read_scan
from thoraxai.imaging.validation import check_ct
from thoraxai.imaging.volume import bounding_box


@pytest.fixture
def series(data_folder):
    return read_scan(data_folder / "chest" / "Lung_Dx-A0002_dicom.zip")


def test_an_unchanged_series_gives_its_check_values(series):
    volume = series.volume
    check_ct(volume)
    assert volume.voxels.shape == (30, 512, 512)
    assert volume.voxels.sum(dtype=np.int64) == -4212661004
    np.testing.assert_allclose(volume.grid.spacing_mm, [8, 0.646484375, 0.646484375])
    assert (series.source, series.warnings) == ("DICOM series 3 (B40f, 8 mm, 30 slices)", ())


def test_real_ct_in_other_units_is_refused(series):
    hu = series.volume.voxels[::2, ::2, ::2]
    for values, cause in (
        (hu + 1024, r"offset by \+1024"),
        (hu - 1024, "offset by -1024"),
        (np.clip(hu, -160, 240), "display window"),
        (np.clip((hu + 1350) / 1500, 0, 1) * 255, "0-255"),
    ):
        with pytest.raises(RefusalError, match=cause):
            check_ct(series.volume.with_voxels(values))


def test_a_crop_around_a_real_tumour_is_accepted(data_folder):
    volume = read_scan(data_folder / "chest" / "LUNG1-003.nii.gz").volume
    mask_path = data_folder / "chest" / "LUNG1-003_tumour.nii.gz"
    (tumour,) = read_segmentation(mask_path, volume.grid).segments
    mask = tumour.to_mask(volume.grid)
    np.testing.assert_array_equal(mask, read_scan(mask_path).volume.voxels)
    check_ct(volume.crop(bounding_box(mask)))


def test_real_files_pass_the_probe(data_folder):
    paths = [*data_folder.glob("chest/LUNG1-*.nii.gz"), *data_folder.glob("chest/*.zip")]
    assert {probe_scan(path) for path in paths} == {None}
