"""Masses inserted into the phantom's anterior mediastinum."""

import numpy as np
import pytest
from scipy import ndimage

from thoraxai.errors import RefusalError
from thoraxai.imaging.anatomy import IN_PLANE, components
from thoraxai.imaging.phantom import chest_phantom
from thoraxai.imaging.resampling import resample
from thoraxai.imaging.volume import Volume
from thoraxai.lesion.masses import InsertedMass, insert_mass
from thoraxai.lesion.mediastinum import Mediastinum


@pytest.fixture(scope="module")
def chest() -> Volume:
    return chest_phantom().ct


@pytest.fixture(scope="module")
def mediastinum(chest: Volume) -> Mediastinum:
    return Mediastinum.of(chest)


@pytest.fixture(scope="module")
def masses(mediastinum: Mediastinum) -> list[InsertedMass]:
    return [insert_mass(mediastinum, np.random.default_rng(seed)) for seed in range(30)]


def test_landmarks_are_the_phantoms(mediastinum: Mediastinum) -> None:
    assert not mediastinum.enhanced
    assert mediastinum.blood_hu == pytest.approx(42, abs=4)
    assert abs(mediastinum.grid.to_ras_mm([0, 0, mediastinum.sternum_column])[0]) < 5
    assert mediastinum.vessels[tuple(mediastinum.grid.to_kji([-18, 28, -25]).astype(int))]


def test_masses_vary_and_lie_whole_beside_the_vessels(masses: list[InsertedMass]) -> None:
    assert {mass.kind for mass in masses} == {"solid", "heterogeneous", "cystic", "calcified"}
    for mass in masses:
        assert mass.ct.voxels.dtype == np.int16
        assert mass.ct.voxels.shape == mass.mask.shape == mass.vessels.shape
        assert not (mass.mask & mass.vessels).any()
        assert components(mass.mask)[1].max() > 0.99 * mass.mask.sum()
        extent_mm = (np.ptp(np.argwhere(mass.mask), axis=0) + 1) * mass.ct.grid.spacing_mm
        assert 15 <= extent_mm.max() <= 110
        assert not mass.mask[:, [0, -1]].any()
        assert mass.ct.grid.to_ras_mm(np.argwhere(mass.mask).mean(axis=0))[1] > 0


def test_bone_is_left_alone(chest: Volume, masses: list[InsertedMass]) -> None:
    for mass in masses:
        before_hu = resample(chest, mass.ct.grid).voxels
        bone = before_hu > 250
        assert not (bone & mass.mask).any()
        assert np.abs(mass.ct.voxels - before_hu)[bone].sum() <= 3 * bone.sum()


def test_solid_masses_are_soft_tissue_with_the_scans_grain(
    mediastinum: Mediastinum, masses: list[InsertedMass]
) -> None:
    host_hu = resample(mediastinum.slabs, mediastinum.grid).voxels
    blood = ndimage.binary_erosion(mediastinum.vessels, IN_PLANE, 6)
    host_grain_hu = np.median(np.abs(np.diff(host_hu, append=0))[blood])
    for mass in (mass for mass in masses if mass.kind == "solid"):
        core = ndimage.binary_erosion(mass.mask, iterations=2)
        assert 25 < np.median(mass.ct.voxels[core]) < 65
        grain_hu = np.median(np.abs(np.diff(mass.ct.voxels, append=0))[core])
        assert grain_hu == pytest.approx(host_grain_hu, rel=0.35)


def test_a_seed_gives_the_same_mass_again(
    mediastinum: Mediastinum, masses: list[InsertedMass]
) -> None:
    again = insert_mass(mediastinum, np.random.default_rng(0))
    assert np.array_equal(again.ct.voxels, masses[0].ct.voxels)


def test_a_scan_without_lungs_is_refused(chest: Volume) -> None:
    with pytest.raises(RefusalError):
        Mediastinum.of(chest.with_voxels(np.zeros_like(chest.voxels)))
