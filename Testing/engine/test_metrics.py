import math

import numpy as np
import pytest

from thoraxai.imaging.volume import Grid
from thoraxai.learning.metrics import Estimate, score_outline

GRID = Grid.from_steps((12, 12, 12), np.diag([5.0, 1, 1]), (0, 0, 0))


def slices(first, last):
    mask = np.zeros(GRID.shape, bool)
    mask[first : last + 1, 2:10, 2:10] = True
    return mask


def test_overlap_scores():
    scores = score_outline(slices(0, 3), slices(1, 6), GRID)
    assert (scores.dice, scores.precision, scores.sensitivity) == (0.6, 0.75, 0.5)
    assert scores.jaccard == pytest.approx(3 / 7)


def test_distances_are_in_millimetres():
    scores = score_outline(slices(2, 2), slices(5, 5), GRID)
    assert (scores.hd95_mm, scores.asd_mm) == (15, 15)


def test_hd95_takes_the_worse_direction():
    outline, truth = slices(2, 2), slices(2, 2) | slices(8, 8)
    assert (
        score_outline(outline, truth, GRID).hd95_mm
        == score_outline(truth, outline, GRID).hd95_mm
        == 30
    )
    assert score_outline(outline, truth, GRID).asd_mm == 10


def test_a_missed_lesion_scores_zero_and_has_no_distance():
    scores = score_outline(np.zeros(GRID.shape, bool), slices(2, 2), GRID)
    assert scores.dice == 0
    assert math.isnan(scores.hd95_mm)


def test_the_interval_is_that_of_a_mean():
    values = np.random.default_rng(1).normal(0, 1, 400)
    estimate = Estimate.of(values.tolist())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
