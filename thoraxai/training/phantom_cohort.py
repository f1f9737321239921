"""A small labelled cohort of generated nodules, to try training with. It needs no torch."""

from pathlib import Path

import numpy as np

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.vocabulary import Diagnosis, Task
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.imaging.neighbourhood import centred_grid
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.volume import Volume
from thoraxai.learning.phantom_marks import NODULE_MARK
from thoraxai.nodule.phantom import Ball, with_nodules

SIDE_VOXELS = 36
LUNG_HU, NOISE_HU = -860, 25


def nodule_in_lung(number: int) -> tuple[Volume, Segmentation]:
    """One of an endless series. The odd ones are spiculated, and alike in size to the even."""
    rng = np.random.default_rng([4, number])
    grid = centred_grid((0.0, 0.0, 0.0), SIDE_VOXELS, 1.0)
    lung = Volume(rng.normal(LUNG_HU, NOISE_HU, grid.shape).astype(np.int16), grid.ijk_to_ras_mm)
    ball = Ball((0, 0, 0), rng.uniform(8, 14), rng.uniform(0, 60), spicules=20 * (number % 2))
    ct, outline = with_nodules(lung, [ball])
    return ct.with_voxels(NODULE_MARK.marked(ct.voxels)), outline


def write_phantom_cohort(folder: Path | str, count: int = 20, first: int = 0) -> Cohort:
    """Make `folder` a nodule cohort with its scans inside. It can only teach a demonstration."""
    cohort, cases = Cohort.create(folder, Task.NODULE), []
    for number in range(first, first + count):
        name = f"phantom-{number}"
        image, mask = (cohort.folder / "scans" / f"{name}{end}.nii" for end in ("", "-mask"))
        ct, outline = nodule_in_lung(number)
        write_label_image(image, ct)
        write_label_image(mask, outline.to_label_image())
        diagnosis = Diagnosis("malignant" if number % 2 else "benign", "histology")
        cases.append(Case(name, image, mask=mask, patient_id=name, diagnosis=diagnosis))
    cohort.add(cases)
    return cohort
