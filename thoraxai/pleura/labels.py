"""The segments of a pleural effusion: fixed numbers, names, colours and SNOMED CT codes."""

from thoraxai.imaging.segments import Label

EFFUSION_CODE = "SCT^60046008^Pleural effusion"
RIGHT_CODE = "SCT^24028007^Right"
LEFT_CODE = "SCT^7771000^Left"
NO_CODE = "^^"


def _effusion_terminology(side_code: str) -> str:
    return "~".join(
        [
            "ThoraxAI",
            "SCT^49755003^Morphologically Altered Structure",
            EFFUSION_CODE,
            side_code,
            "Anatomic codes - DICOM master list",
            "SCT^3120008^Pleura",
            NO_CODE,
        ]
    )


RIGHT = Label(1, "Right pleural effusion", (0, 158, 255), _effusion_terminology(RIGHT_CODE))
LEFT = Label(2, "Left pleural effusion", (255, 159, 0), _effusion_terminology(LEFT_CODE))
COARSE = Label(3, "Pleural effusion (coarse)", (204, 121, 167), _effusion_terminology(NO_CODE))


def side_of(label: Label) -> Label | None:
    """Which of the two sides a label is: by name or, once renamed, by number and code."""
    for side in (RIGHT, LEFT):
        renamed = label.value == side.value and EFFUSION_CODE in label.terminology
        if renamed or label.name.casefold() == side.name.casefold():
            return side
    return None
