"""Labelled lesions, each cut out both ways, and how a cohort becomes them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.reader import Reader
from thoraxai.cohort.readings import Reading, Status
from thoraxai.cohort.scans import read_case
from thoraxai.cohort.vocabulary import Task
from thoraxai.errors import RefusalError
from thoraxai.imaging.calipers import measure_diameters
from thoraxai.imaging.mask_files import read_segmentation
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.validation import check_ct
from thoraxai.imaging.volume import Volume
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.cube import Cutout, cut_out
from thoraxai.thymoma.labels import is_filled_box, largest_part, thymoma_of
from thoraxai.thymoma.measurements import slice_spacing_mm
from thoraxai.thymoma.settings import Roi, StageSettings

LABEL_BY_STAGE = {"I": 0, "II": 1}


@dataclass(frozen=True, eq=False)
class Example:
    """One lesion. It holds no more of its scan than the network sees.

    Attributes:
        case: A name that may be shown.
        patient: The same, shared by all cases of a patient.
        label: 1 for stage II, 0 for stage I.
        cutouts: The lesion as a segmentation and as a box.
        diameter_mm: Its longest in an axial slice.
        slice_mm: Its scan's slice spacing.
        box_was_drawn: If not, the box is the tightest around the outline.
    """

    case: str
    patient: str
    label: int
    cutouts: Mapping[Roi, Cutout]
    diameter_mm: float
    slice_mm: float
    box_was_drawn: bool

    @staticmethod
    def of(
        case: str,
        patient: str,
        label: int,
        *,
        ct: Volume,
        segment: Segment,
        box: Prompt | None,
        settings: StageSettings,
    ) -> "Example":
        """Cut out a segment that is not empty, and its box."""
        part = largest_part(segment)
        cutouts = {
            Roi.SEGMENTATION: cut_out(ct, segment, settings),
            Roi.BOX: cut_out(ct, box or Prompt.around(part, ct.grid), settings),
        }
        diameter_mm = measure_diameters(part, ct.grid).long.length_mm
        return Example(
            case, patient, label, cutouts, diameter_mm, slice_spacing_mm(ct), box is not None
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples, and what a model's card must say of them.

    Attributes:
        examples: In a fixed order.
        settings: With which they were cut out. Its `truth` says what the labels are.
        label_meaning: The same in words.
        licence: The terms that a model trained on them has.
        source: The collection's entry in the card.
        left_out: The names of the cases that could not be used, by reason.
    """

    examples: Sequence[Example]
    settings: StageSettings
    label_meaning: str
    licence: str
    source: Mapping[str, object]
    left_out: Mapping[str, list[str]] = field(default_factory=dict)


def read_cohort(cohort: Cohort, settings: StageSettings, reader: str | None = None) -> Dataset:
    """The cases with a confirmed stage I or II and an outline.

    The outline and box are those of the newest finished reading, by anyone or by `reader`. A case
    without one uses the mask that it was added with, unless a reader is named.
    """
    if cohort.task is not Task.THYMOMA:
        raise RefusalError(f"This cohort is for {cohort.task}. Give a thymoma cohort.")
    readers = [one for one in Reader.all_of(cohort) if reader in (None, one.name)]
    if reader and not readers:
        raise RefusalError(f"The cohort has no reader '{reader}'.")
    examples, left_out = [], defaultdict(list)
    for case in cohort.cases:
        name = case.id
        if case.named_after_file:
            name = cohort.pseudonym(case.id).replace("patient", "case")
        try:
            examples.append(_example(cohort, case, name, readers, settings, mask_serves=not reader))
        except _UnusableError as reason:
            left_out[str(reason)].append(name)
        except RefusalError:
            # Its message may hold a path, and so a patient's name.
            left_out["the scan, outline or reading cannot be used"].append(name)
    return Dataset(
        examples,
        settings,
        "It learnt Masaoka-Koga stage II against stage I from this site's pathology.",
        "This site's own",
        {"collection": "This site's cohort"},
        dict(left_out),
    )


class _UnusableError(Exception):
    """Why a case is no example."""


def _example(
    cohort: Cohort,
    case: Case,
    name: str,
    readers: Sequence[Reader],
    settings: StageSettings,
    *,
    mask_serves: bool,
) -> Example:
    if case.diagnosis is None:
        raise _UnusableError("no confirmed stage")
    if case.diagnosis.value not in LABEL_BY_STAGE:
        raise _UnusableError("stage III or IV")
    finished = [
        (reading, reader)
        for reader in readers
        if (reading := reader.reading(case.id)).status is Status.DONE and reading.outline
    ]
    if not finished and not (case.mask and mask_serves):
        raise _UnusableError("no finished outline")
    ct = read_case(case).volume
    check_ct(ct, every_voxel=False)
    if finished:
        reading, reader = max(finished, key=lambda one: str(one[0].saved_at))
        outline, box = reader.segmentation(case.id, reading, ct.grid), _box_of(reading)
    else:
        outline, box = read_segmentation(case.mask or "", ct.grid), None
    segment = thymoma_of(outline)
    if not segment.voxel_count or is_filled_box(segment):
        raise _UnusableError("the outline is empty, or a filled box")
    patient = cohort.pseudonym(case.patient_id or f"of case {case.id}")
    label = LABEL_BY_STAGE[case.diagnosis.value]
    return Example.of(name, patient, label, ct=ct, segment=segment, box=box, settings=settings)


def _box_of(reading: Reading) -> Prompt | None:
    """The upright box that holds the last one drawn."""
    if not reading.boxes:
        return None
    box = reading.boxes[-1]
    return Prompt(box.center_ras_mm, tuple((box.size_mm @ np.abs(box.axes_ras)).tolist()))
