"""The LIDC nodule patches, read from a folder of `nodules.csv` and `cases/*.npz`."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from thoraxai.imaging.resampling import UPRIGHT_DIRECTIONS_RAS
from thoraxai.imaging.validation import scan_digest
from thoraxai.imaging.volume import Array, Grid, Mask, Volume
from thoraxai.learning.credits import credited

RATINGS = (
    "malignancy",
    "spiculation",
    "lobulation",
    "margin",
    "texture",
    "subtlety",
    "sphericity",
    "calcification",
)


@dataclass(frozen=True, eq=False)
class RatedNodule:
    """A 50 mm patch at 1 mm, with what the radiologists made of the nodule in its middle.

    Attributes:
        mask: Inside at least half of the readers' outlines.
        reader_share: The share of the readers whose outline holds each voxel.
        other_nodules: Any other nodule in the patch.
        label: 1 if the mean malignancy rating is above 3, 0 if below, None at 3.
        diameter_mm: The readers' own.
        ratings: Each reader's, for each of `RATINGS`.
    """

    case: str
    patient: str
    series_uid: str
    fold: int
    ct: Volume
    mask: Mask
    reader_share: Array
    other_nodules: Mask
    label: int | None
    diameter_mm: float
    ratings: dict[str, Array]


def read_nodules(folder: Path, every: int = 1) -> list[RatedNodule]:
    """The nodules of the table, or every so many of them."""
    with (folder / "nodules.csv").open(newline="", encoding="utf-8") as table:
        return [_nodule(folder, row) for row in list(csv.DictReader(table))[::every]]


def training_data(nodules: Sequence[RatedNodule]) -> dict[str, object]:
    """Their entry in a model's card."""
    series = {one.patient: one.series_uid for one in nodules}
    return credited("LUNA16", series, [scan_digest(one.ct) for one in nodules])


def _nodule(folder: Path, row: dict[str, str]) -> RatedNodule:
    with np.load(folder / row["file"]) as arrays:
        hu = np.ascontiguousarray(arrays["image"])
        grid = Grid.from_steps(hu.shape, UPRIGHT_DIRECTIONS_RAS, np.zeros(3))
        return RatedNodule(
            case=row["case_id"],
            patient=row["patient_id"],
            series_uid=row["series_uid"],
            fold=int(row["fold"]),
            ct=Volume(hu, grid.ijk_to_ras_mm),
            mask=arrays["mask"].astype(bool),
            reader_share=arrays["reader_masks"].mean(axis=0, dtype=np.float32).astype(np.float16),
            other_nodules=arrays["other_mask"].astype(bool),
            label=int(float(row["label"])) if row["label"] else None,
            diameter_mm=float(row["diameter_mm"]),
            ratings={name: np.array(row[f"{name}_ratings"].split(";"), int) for name in RATINGS},
        )
