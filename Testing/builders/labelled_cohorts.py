"""Small cohorts whose cases have a mask and a diagnosis."""

from dataclasses import replace

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.vocabulary import Diagnosis
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.training.phantom_cohort import nodule_in_lung


def labelled_case(folder, name, ct, outline, diagnosis=None, **fields):
    image, mask = folder / f"{name}.nii", folder / f"{name}-mask.nii"
    write_label_image(image, ct)
    write_label_image(mask, outline.to_label_image())
    case = Case(name, image, mask=mask, patient_id=f"MRN-{name}")
    return replace(case, diagnosis=diagnosis and Diagnosis(diagnosis), **fields)


def unmarked_nodule(number):
    """A phantom without its watermark, which training takes for a patient."""
    ct, outline = nodule_in_lung(number)
    return ct.with_voxels(ct.voxels + 1), outline


def nodule_cases(folder, numbers):
    """The odd ones are spiculated and malignant."""
    return [
        labelled_case(folder, f"smith{n}", *unmarked_nodule(n), ("benign", "malignant")[n % 2])
        for n in numbers
    ]


def cohort_of(folder, cases, task="nodule"):
    cohort = Cohort.create(folder, task)
    cohort.add(cases)
    return cohort
