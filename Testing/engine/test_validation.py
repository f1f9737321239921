"""What passes as a CT in Hounsfield units."""

import numpy as np
import pytest
from builders.small_scans import AXIAL_STEPS_RAS_MM, all_layouts, small_chest, tilted_chest

from thoraxai.errors import RefusalError
from thoraxai.imaging.validation import check_ct, check_size
from thoraxai.imaging.volume import Volume

CHEST = small_chest()
HU = CHEST.voxels


def padded(values, padding):
    j, i = np.mgrid[:32, :36]
    return np.where(np.hypot(j - 16, i - 18) > 18, padding, values)


def with_one(value):
    voxels = np.repeat(HU, 8, axis=0).astype(np.float32)
    voxels[1, 1, 1] = value
    return voxels


@pytest.mark.parametrize(
    "voxels",
    [
        HU,
        HU.astype(np.float32) + 0.25,
        padded(HU, -2000),
        padded(HU, -3024),
        np.maximum(HU, -1000),
        HU[:, 13:19, 8:14],
        np.random.default_rng(0).normal(10, 50, (8, 12, 12)),
    ],
    ids=["plain", "float", "-2000", "-3024", "floored", "lung only", "mediastinum only"],
)
def test_ct_is_accepted_in_every_layout(voxels):
    assert [check_ct(layout) for layout in all_layouts(CHEST.with_voxels(voxels))] == [None] * 48


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.abs(HU + 1000) * 0.4, "MR"),
        (np.abs(HU + 1000) * 3.0 - 8, "MR"),
        (((HU + 1024) / 5).astype(np.uint8), "0-255"),
        ((HU - HU.mean()) / HU.std(), "normalised"),
        ((HU + 1024) / 2048, "normalised"),
        (HU > 0, "mask"),
        (HU + 1024, r"offset by \+1024"),
        (padded(HU + 1024, -2000), r"offset by \+1024"),
        (padded(HU, -2000) + 1024, r"offset by \+1024"),
        (HU - 1024, "offset by -1024"),
        (np.clip(HU, -160, 240), "display window"),
        (np.full_like(HU, -1000), "blank"),
        (with_one(np.nan), "NaN"),
        (with_one(-np.inf), "infinite"),
        (HU[:1], "scout"),
        (HU[:3], "only 3 slices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_images_get_one_refusal_in_every_layout(voxels, cause):
    messages = set()
    for layout in all_layouts(CHEST.with_voxels(voxels)):
        with pytest.raises(RefusalError, match=cause) as caught:
            check_ct(layout)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("volume", "cause"),
    [
        (small_chest(steps_ras_mm=AXIAL_STEPS_RAS_MM / 1000), "metres"),
        (small_chest(steps_ras_mm=AXIAL_STEPS_RAS_MM * 1000), "too coarse"),
        (small_chest(steps_ras_mm=AXIAL_STEPS_RAS_MM * [1, 1, 0]), "degenerate"),
        (tilted_chest(88), "degenerate"),
        (Volume(HU, np.full((4, 4), np.nan)), "degenerate"),
        (CHEST.with_voxels(HU[0]), "not a 3D volume"),
        (CHEST.with_voxels(np.stack([HU] * 3, axis=-1)), "not a 3D volume"),
        (CHEST.with_voxels(np.broadcast_to(HU[0, 0, 0], (1300,) * 3)), "above the limit"),
    ],
)
def test_impossible_geometry_is_refused(volume, cause):
    with pytest.raises(RefusalError, match=cause):
        check_ct(volume)


def test_the_largest_and_most_tilted_real_scans_pass():
    assert check_size((2000, 512, 512)) is check_size((800, 1024, 1024)) is None
    assert check_ct(tilted_chest(30)) is None
