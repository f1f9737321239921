import numpy as np
import pytest
from builders.layouts import LAYOUTS, laid_out
from builders.lungs import EMPTY_RAS_MM, SMALL, SPICULATED, lung_with

from thoraxai import Prompt, RefusalError, Volume, outline_lesion
from thoraxai.imaging.neighbourhood import segment_points_ras_mm
from thoraxai.learning.trainer import Schedule
from thoraxai.lesion.evaluation import LESION, dice
from thoraxai.lesion.examples import Lesion, Pool, draw_batch
from thoraxai.lesion.settings import LesionSettings
from thoraxai.lesion.training import train_lesion_network
from thoraxai.nodule.phantom import Ball
from thoraxai.thymoma.phantom import thymoma_phantom


@pytest.mark.parametrize("diameter_mm", [6, 12, 28, 44])
def test_a_click_anywhere_in_a_ball_or_a_box_around_it_outlines_it(outliner, diameter_mm):
    ct, truth = lung_with(Ball((0, 0, 0), diameter_mm))
    prompts = [Prompt.click(np.multiply(way, diameter_mm)) for way in ((0, 0, 0), (0.3, -0.2, 0.1))]
    prompts.append(Prompt.box(np.multiply([[-0.6] * 3, [0.55] * 3], diameter_mm)))
    mask = truth.segments[0].to_mask(ct.grid)
    for prompt in prompts:
        assert dice(outline_lesion(ct, prompt, outliner, LESION), mask) > 0.8


def test_empty_lung_gives_nothing(outliner):
    ct, _ = lung_with(SPICULATED, SMALL)
    assert outline_lesion(ct, Prompt.click(EMPTY_RAS_MM), outliner, LESION).voxel_count == 0


def test_a_mediastinal_mass_is_outlined_from_its_box(outliner):
    phantom = thymoma_phantom(breach=False, field_mm=130)
    assert dice(outline_lesion(phantom.ct, phantom.box, outliner, LESION), phantom.mask) > 0.85


def test_every_layout_gives_the_same_voxels(outliner):
    ct, _ = lung_with(SMALL, extent_mm=(40, 60, 70))
    outlines = set()
    for layout in LAYOUTS[::5]:
        turned = laid_out(ct, *layout)
        segment = outline_lesion(turned, Prompt.click(SMALL.center_ras_mm), outliner, LESION)
        outlines.add(frozenset(map(tuple, segment_points_ras_mm(segment, turned.grid).round(2))))
    assert len(outlines) == 1
    assert len(outlines.pop()) > 100


def test_a_scan_too_large_to_read_costs_nothing(outliner):
    """Two gigabytes if it were copied, but only a view of one column of voxels."""
    ct, _ = lung_with(Ball((0, 0, 0), 10), extent_mm=(70, 10, 10))
    column = ct.voxels[:, 6, 6].astype(np.float32)
    huge = Volume(
        np.broadcast_to(column[:, None, None], (len(column), 3000, 3000)), ct.ijk_to_ras_mm
    )
    assert outline_lesion(huge, Prompt.click((0, 0, 25)), outliner, LESION).voxel_count == 0


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (Prompt.click((200, 0, 0)), "RAS millimetres"),
        (Prompt.click((np.nan, 0, 0)), "three finite numbers"),
        (Prompt.click((1, 2)), "three finite numbers"),
        (Prompt.box([(0, 0, 0), (10, 10, 0)]), "Each side"),
        (Prompt.box([(-400, -9, -9), (400, 9, 9)]), "Each side"),
    ],
)
def test_a_prompt_that_points_at_nothing_is_refused(outliner, prompt, cause):
    with pytest.raises(RefusalError, match=cause):
        outline_lesion(lung_with()[0], prompt, outliner, LESION)


def test_one_nan_near_the_click_is_refused(outliner):
    ct, _ = lung_with(SMALL)
    voxels = ct.voxels.astype(np.float32)
    voxels[tuple(ct.grid.to_kji(SMALL.center_ras_mm).astype(int) + 3)] = np.nan
    with pytest.raises(RefusalError, match="NaN"):
        outline_lesion(ct.with_voxels(voxels), Prompt.click(SMALL.center_ras_mm), outliner, LESION)


def test_training_learns_what_it_is_shown(tmp_path):
    ct, truth = lung_with(Ball((0, 0, 0), 5), extent_mm=(30, 30, 30))
    pools = [Pool([Lesion.of(ct, truth.segments[0].to_mask(ct.grid))], 1, box_share=0.5)]
    settings = LesionSettings(cube_voxels=16, channels=(16, 16))
    network = train_lesion_network(pools, settings, Schedule(60, 0.02), tmp_path / "checkpoint")
    inputs, targets = draw_batch(pools, settings, 8, np.random.default_rng(99))
    assert (
        ((network(inputs) > 0) == (targets > 0.5)).float().mean()
        > 0.95
        > (targets < 0.5).float().mean()
    )
