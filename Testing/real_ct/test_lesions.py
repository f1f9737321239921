"""The bundled models were trained on these, so this guards the pipeline and measures nothing."""

import numpy as np
import pytest

from thoraxai import Prompt, analyse_nodules, outline_lesion, read_scan, read_segmentation
from thoraxai.learning.discrimination import auc
from thoraxai.lesion.evaluation import LESION, dice, outline_from_click
from thoraxai.lesion.lidc import read_nodules


@pytest.fixture(scope="module")
def nodules(data_folder):
    return read_nodules(data_folder / "nodules", every=25)


def test_real_nodules_are_outlined_and_ranked(nodules, outliner, nodule_model):
    outlines = [outline_from_click(one, outliner) for one in nodules]
    assert (
        np.mean([dice(drawn, one.mask) for drawn, one in zip(outlines, nodules, strict=True)])
        > 0.78
    )
    labels, scores = zip(
        *(
            (one.label, nodule_model.score(one.ct, drawn).probability)
            for drawn, one in zip(outlines, nodules, strict=True)
            if one.label is not None and drawn.voxel_count
        ),
        strict=True,
    )
    assert auc(labels, scores) > 0.88


def test_a_nodule_in_a_whole_thick_scan(data_folder, outliner, nodule_model):
    ct = read_scan(data_folder / "chest" / "LIDC-IDRI-0001.nii.gz").volume
    (truth,) = read_segmentation(
        data_folder / "chest" / "LIDC-IDRI-0001_nodules.nii.gz", ct.grid
    ).segments
    result = analyse_nodules(
        ct, [Prompt.around(truth, ct.grid).center_ras_mm], outliner, nodule_model
    )
    (nodule,) = result.nodules
    assert dice(nodule.segment, truth.to_mask(ct.grid)) > 0.75
    assert nodule.malignancy.probability > 0.8
    assert "5 mm apart" in result.warnings[0]


def test_a_real_tumour_from_its_box(data_folder, outliner):
    ct = read_scan(data_folder / "chest" / "LUNG1-001.nii.gz").volume
    (truth,) = read_segmentation(
        data_folder / "chest" / "LUNG1-001_tumour.nii.gz", ct.grid
    ).segments
    drawn = outline_lesion(ct, Prompt.around(truth, ct.grid), outliner, LESION)
    assert dice(drawn, truth.to_mask(ct.grid)) > 0.75
