"""Labelled lesions, each cut out both ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from thoraxai.imaging.calipers import measure_diameters
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Volume
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.cube import Cutout, cut_out
from thoraxai.thymoma.labels import largest_part
from thoraxai.thymoma.measurements import slice_spacing_mm
from thoraxai.thymoma.settings import Roi, StageSettings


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
        source: The collection's entry in the card. Unless it lists `patients`, the examples' are.
        left_out: The names of the cases that could not be used, by reason.
    """

    examples: Sequence[Example]
    settings: StageSettings
    label_meaning: str
    licence: str
    source: Mapping[str, object]
    left_out: Mapping[str, list[str]] = field(default_factory=dict)
