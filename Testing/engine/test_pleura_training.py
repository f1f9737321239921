from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from thoraxai.imaging.phantom import chest_phantom
from thoraxai.imaging.resampling import resample
from thoraxai.learning.augmentation import warped_patch
from thoraxai.learning.trainer import Schedule
from thoraxai.learning.unet import SpatialWeighting
from thoraxai.pleura.cascade import coarse_probability
from thoraxai.pleura.dataset import LabelledScan, split
from thoraxai.pleura.examples import Chest, Source
from thoraxai.pleura.pipeline import make_ruler
from thoraxai.pleura.settings import CascadeSettings
from thoraxai.pleura.training import Recipe, train_cascade

CPU = torch.device("cpu")
SMALL = CascadeSettings(
    spacing_mm=(5, 3, 3), window=(16, 48, 48), coarse_channels=(8, 8), fine_channels=(8, 8)
)


def chest(**depths_mm):
    phantom = chest_phantom(spacing_mm=SMALL.spacing_mm, **depths_mm)
    upright = make_ruler(phantom.ct, SMALL).chest
    fluid = phantom.ct.with_voxels(phantom.right_fluid | phantom.left_fluid)
    return Chest(upright, resample(fluid, upright.grid).voxels > 0.5)


@pytest.fixture(scope="module")
def dry():
    return chest(right_depth_mm=0, left_depth_mm=0)


@pytest.fixture(scope="module")
def wet():
    return chest(left_depth_mm=0)


def test_spatial_weighting_is_the_outer_product_of_three_bottlenecks():
    layer, features = SpatialWeighting([4, 8, 12]), torch.randn(2, 3, 4, 8, 12)
    k = layer.along_k(features.mean((3, 4)))
    j = layer.along_j(features.mean((2, 4)))
    i = layer.along_i(features.mean((2, 3)))
    torch.testing.assert_close(
        layer(features), features * torch.einsum("bck,bcj,bci->bckji", k, j, i)
    )
    assert layer.along_i[0].out_features == 3


@pytest.mark.parametrize("source", [Source.SIMULATED, Source.TRANSPLANTED])
@pytest.mark.parametrize("seed", range(4))
def test_added_fluid_has_the_density_of_fluid_and_spares_the_bones(dry, wet, source, seed):
    hu, fluid = dry.variant(source, list(wet.grafts()), np.random.default_rng(seed))
    assert fluid.sum() * dry.ct.grid.voxel_ml > 20
    assert -30 < np.median(hu[fluid]) < 35
    assert (dry.ct.voxels[fluid] > 200).mean() < 0.005
    assert not dry.fluid.any()


def test_mimics_fill_lung_without_being_called_fluid(dry):
    hu, fluid = dry.variant(Source.MIMICS, [], np.random.default_rng(2))
    solid = (dry.ct.voxels < -700) & (hu > 0) & dry.body
    assert (solid & ~fluid).sum() * dry.ct.grid.voxel_ml > 20


def test_a_fatty_liver_is_as_dark_as_fluid_and_is_not_labelled(dry):
    liver = (np.abs(dry.ct.voxels - 60) < 6) & dry.body
    liver[20:] = liver[:, :, 50:] = False
    hu, fluid = dry.variant(Source.FATTY_LIVER, [], np.random.default_rng(0))
    assert np.median(hu[liver]) < 40
    assert fluid[liver].mean() < 0.2  # Added fluid may press the dome down into it.


def test_a_real_effusion_is_left_as_it_was_labelled(wet):
    hu, fluid = wet.variant(Source.SIMULATED, [], np.random.default_rng(0))
    assert fluid[wet.fluid].all()
    np.testing.assert_array_equal(hu[wet.fluid], wet.ct.voxels[wet.fluid])


def test_warping_moves_the_label_with_the_image(wet):
    layers = np.stack([np.where(wet.fluid, 0, -1000), wet.fluid * 1000]).astype(np.int16)
    centre = np.argwhere(wet.fluid).mean(axis=0)
    patch = warped_patch(layers, centre, (8, 32, 32), np.random.default_rng(0), CPU)
    assert patch[1].max() == pytest.approx(1000, abs=0.1)
    torch.testing.assert_close(patch[0] + 1000, patch[1], atol=0.01, rtol=0)


def test_every_patient_is_scored_once_and_never_by_a_model_that_saw_them():
    scans = [LabelledScan(f"p{n}", Path(), "", "", n < 5, doubtful=n > 10) for n in range(13)]
    folds = split(scans, 5)
    assert sorted(scan.case for _, held in folds for scan in held) == sorted(
        one.case for one in scans
    )
    for training, held in folds:
        assert not set(training) & set(held)
        assert not any(scan.doubtful for scan in training)
        assert sum(scan.has_mask for scan in held) == 1


def test_the_cascade_learns_and_a_second_call_resumes(dry, wet, tmp_path):
    recipe = replace(Recipe(), coarse=Schedule(80, 0.02), fine=Schedule(3), variants=1)
    trained = train_cascade([dry, wet], SMALL, recipe, work_folder=tmp_path, device=CPU)
    with torch.inference_mode():
        probability = coarse_probability(trained["coarse"], wet.ct.voxels, SMALL, CPU)
    assert probability[wet.fluid].mean() > 10 * probability[~wet.fluid].mean()

    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    again = train_cascade([dry, wet], SMALL, recipe, work_folder=tmp_path, device=CPU)
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    assert torch.equal(again["fine"].head.weight, trained["fine"].head.weight)
