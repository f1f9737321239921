"""The segments of a pleural effusion: fixed numbers, names, colours and SNOMED CT codes."""

from thoraxai.imaging.segments import Label

RIGHT_CODE = "SCT^24028007^Right"
LEFT_CODE = "SCT^7771000^Left"
NO_CODE = "^^"


def _effusion_terminology(side_code: str) -> str:
    return "~".join(
        [
            "ThoraxAI",
            "SCT^49755003^Morphologically Altered Structure",
            "SCT^60046008^Pleural effusion",
            side_code,
            "Anatomic codes - DICOM master list",
            "SCT^3120008^Pleura",
            NO_CODE,
        ]
    )


RIGHT = Label(1, "Right pleural effusion", (0, 158, 255), _effusion_terminology(RIGHT_CODE))
LEFT = Label(2, "Left pleural effusion", (255, 159, 0), _effusion_terminology(LEFT_CODE))
COARSE = Label(3, "Pleural effusion (coarse)", (204, 121, 167), _effusion_terminology(NO_CODE))
