from dataclasses import replace

import numpy as np
import pytest
from builders.layouts import LAYOUTS, laid_out
from scipy.spatial.transform import Rotation

from thoraxai import RefusalError, Volume, analyse_thymoma
from thoraxai.imaging.segments import Label, Segment, Segmentation
from thoraxai.thymoma import alignment
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.labels import THYMOMA
from thoraxai.thymoma.phantom import BREATH_RAS_MM, thymoma_phantom


def small(**options):
    return thymoma_phantom(**{"diameter_mm": 36, "field_mm": 100, "breach": False} | options)


def outline_of(ct, mask):
    return Segmentation(ct.grid, (Segment.from_mask(THYMOMA, mask),))


def ellipsoid(ct, radii_mm, centre_mm=(0, 0, 0)):
    offsets = (np.indices(ct.grid.shape).T - np.array(ct.grid.shape) / 2) * ct.grid.spacing_mm
    return (np.linalg.norm((offsets - centre_mm) / radii_mm, axis=-1) < 1).T


@pytest.fixture(scope="module")
def mass():
    return small()


def test_sizes_are_those_of_a_known_ellipsoid(mass):
    outline = outline_of(mass.ct, ellipsoid(mass.ct, (25, 12, 20)))
    lesion = analyse_thymoma(mass.ct, outline).to_json()["lesion"]
    assert lesion["volume_ml"] == pytest.approx(4 / 3 * np.pi * 25 * 12 * 20 / 1000, rel=0.02)
    sides = [lesion[name] for name in ("long_mm", "short_mm", "craniocaudal_mm")]
    assert sides == pytest.approx([40, 24, 50], abs=1.5)


def test_each_shape_gets_its_name(mass):
    ct, breached = mass.ct, small(breach=True)
    masks = {
        ("round", "smooth"): ellipsoid(ct, 18),
        ("oval", "smooth"): ellipsoid(ct, (25, 12, 20)),
        ("lobulated", "smooth"): ellipsoid(ct, 16, (0, 0, -14)) | ellipsoid(ct, 16, (0, 0, 14)),
        ("irregular", "irregular"): breached.mask,
    }
    for expected, mask in masks.items():
        form = analyse_thymoma(ct, outline_of(ct, mask)).lesion.form
        assert (form.shape, form.contour) == expected


@pytest.mark.parametrize(
    ("share", "quarter"), [(0, "0-25"), (0.4, "26-50"), (0.63, "51-75"), (0.85, "76-100")]
)
def test_enhancement_is_that_of_the_solid_part_however_much_is_cystic(share, quarter):
    phantom = small(cystic_share=share, enhancement_hu=40, diameter_mm=46)
    form = analyse_thymoma(phantom.ct, phantom.outline, unenhanced=phantom.unenhanced).lesion.form
    assert form.enhancement_hu == pytest.approx(40, abs=4)
    assert form.cystic_percent == quarter
    assert form.homogeneity == ("heterogeneous" if share else "homogeneous")
    assert analyse_thymoma(phantom.ct, phantom.outline).lesion.form.cystic_percent == quarter


def test_one_phase_gives_no_enhancement_and_no_effusion(mass):
    result = analyse_thymoma(mass.ct, mass.outline, form=CONFIRMED).to_json()
    blank = {"value": None, "measured": None, "source": None}
    assert result["form"]["enhancement_hu"] == result["form"]["effusion"] == blank
    assert result["stage"]["probability_ii"] is None
    assert "enhancement is not known" in result["stage"]["withheld"]
    assert result["warnings"] == []


def test_calcium_is_found_and_a_leak_into_a_vessel_is_not_called_calcium(mass):
    calcified = small(calcified=True)
    assert analyse_thymoma(calcified.ct, calcified.outline).lesion.form.calcification is True
    inner = ellipsoid(mass.ct, 9)
    assert analyse_thymoma(mass.ct, outline_of(mass.ct, inner)).lesion.form.calcification is False
    leaking = outline_of(mass.ct, inner | ellipsoid(mass.ct, 12, (0, 16, 0)))
    assert analyse_thymoma(mass.ct, leaking).lesion.form.calcification is None


def test_a_turned_and_shifted_unenhanced_scan_of_thick_slices_is_aligned(mass):
    plain = small(spacing_mm=(5, 1.5, 1.5)).unenhanced
    centre_mm, move = np.array(mass.box.center_ras_mm), np.eye(4)
    move[:3, :3] = Rotation.from_euler("xyz", (4, -3, 5), degrees=True).as_matrix()
    move[:3, 3] = centre_mm - move[:3, :3] @ centre_mm + (9, -8, 14)
    moved = laid_out(Volume(plain.voxels, move @ plain.ijk_to_ras_mm), *LAYOUTS[29])
    lesion = analyse_thymoma(mass.ct, mass.outline, unenhanced=moved).lesion
    assert lesion.form.enhancement_hu == pytest.approx(30, abs=3)
    assert lesion.shift_mm == pytest.approx(
        np.linalg.norm(np.add(BREATH_RAS_MM, (9, -8, 14))), abs=1
    )


def test_a_pair_that_is_none_gives_no_enhancement_and_says_why(mass):
    ct, plain = mass.ct, mass.unenhanced
    far = plain.ijk_to_ras_mm.copy()
    far[2, 3] += 400
    without_mass = np.where(mass.mask, -95, ct.voxels.clip(max=45))
    later_phase = np.where(ct.voxels > 100, 100 + (ct.voxels - 100) // 4, ct.voxels)
    pairs = [
        ("same scan or phase", ct, ct),
        ("Swap", plain, ct),
        ("has contrast in its vessels", ct, ct.with_voxels(later_phase)),
        ("does not cover", ct, Volume(plain.voxels, far)),
        ("does not cover", ct, plain.crop((slice(0, 32), slice(0, 83), slice(0, 83)))),
        ("could not be aligned", ct, plain.with_voxels(plain.voxels.transpose(0, 2, 1))),
        ("aligned|fat or lung", ct, ct.with_voxels(without_mass)),
    ]
    for reasons, enhanced, unenhanced in pairs:
        result = analyse_thymoma(enhanced, mass.outline, form=CONFIRMED, unenhanced=unenhanced)
        assert result.estimates == ()
        assert any(one in " ".join(result.warnings) for one in reasons.split("|")), result.warnings


def test_a_scan_without_contrast_is_noticed(mass):
    assert "enhanced CT" in analyse_thymoma(mass.unenhanced, mass.outline).warnings[0]


def test_an_aligner_aligns_once_and_changes_no_number(mass, monkeypatch):
    fresh = analyse_thymoma(mass.ct, mass.outline, unenhanced=mass.unenhanced).lesion
    calls, align = [], alignment._align
    monkeypatch.setattr(alignment, "_align", lambda *given: calls.append(1) or align(*given))
    aligner, edited = alignment.Aligner(mass.ct, mass.unenhanced), mass.mask.copy()
    edited[25, 41, 41] = False
    analyse_thymoma(mass.ct, outline_of(mass.ct, edited), unenhanced=aligner)
    assert analyse_thymoma(mass.ct, mass.outline, unenhanced=aligner).lesion == fresh
    assert calls == [1]


def test_every_axis_order_gives_one_answer():
    phantom = small(breach=True, cystic_share=0.3, diameter_mm=26, field_mm=60)
    results = []
    for layout in LAYOUTS:
        ct, mask = (
            laid_out(phantom.ct.with_voxels(one), *layout)
            for one in (phantom.ct.voxels, phantom.mask)
        )
        results.append(analyse_thymoma(ct, outline_of(ct, mask.voxels)).to_json()["lesion"])
    assert all(result == results[0] for result in results)


def test_only_the_surroundings_of_the_lesion_are_read(mass):
    class Counting(np.ndarray):
        largest = 0

        def astype(self, *given, **options):
            Counting.largest = max(Counting.largest, self.size)
            return np.asarray(self).astype(*given, **options)

    voxels = np.pad(mass.ct.voxels, [(0, 100), (0, 200), (0, 200)], "symmetric")
    large = mass.ct.with_voxels(voxels.view(Counting))
    analyse_thymoma(large, Segmentation(large.grid, mass.outline.segments))
    assert 0 < Counting.largest < 2 * mass.ct.voxels.size


def test_an_island_counts_towards_the_volume_only(mass):
    with_island = mass.mask.copy()
    with_island[25, 3, 3] = True
    whole, stray = (
        analyse_thymoma(mass.ct, outline_of(mass.ct, one)) for one in (mass.mask, with_island)
    )
    assert stray.lesion.diameters == whole.lesion.diameters
    assert stray.lesion.volume_ml > whole.lesion.volume_ml
    assert "several parts" in stray.warnings[0]


@pytest.mark.parametrize("box", [np.s_[25, 41, 41], np.s_[25, 30:50, 30:50], np.s_[:6, :9, :9]])
def test_a_dot_a_single_slice_and_a_filled_box_get_a_size_and_a_blank_form(mass, box):
    mask = np.zeros_like(mass.mask)
    mask[box] = True
    result = analyse_thymoma(mass.ct, outline_of(mass.ct, mask), unenhanced=mass.unenhanced)
    assert result.lesion.volume_ml == pytest.approx(mask.sum() * mass.ct.grid.voxel_ml)
    assert result.lesion.form.to_json() == {}
    assert result.warnings


def test_unusable_input_is_refused(mass):
    segment = mass.outline.segments[0]
    others = tuple(replace(segment, label=Label(n, f"Label {n}", (0, 0, 0))) for n in (1, 2))
    with_nan = np.where(ellipsoid(mass.ct, 1.3), np.nan, mass.ct.voxels)
    for message, ct, outline, unenhanced in [
        ("2 labels", mass.ct, Segmentation(mass.ct.grid, others), None),
        ("not on the grid", mass.ct, small(field_mm=80).outline, None),
        ("NaN", mass.ct.with_voxels(with_nan), mass.outline, None),
        ("0-255", mass.ct.with_voxels(mass.ct.voxels.clip(0, 255)), mass.outline, None),
        ("unenhanced scan cannot", mass.ct, mass.outline, mass.ct.with_voxels(mass.mask)),
    ]:
        with pytest.raises(RefusalError, match=message):
            analyse_thymoma(ct, outline, unenhanced=unenhanced)
