"""Labelled scans for training and scoring the cascade, laid out as docs/pleura-model.md says."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.mask_files import read_segmentation
from thoraxai.imaging.reading import read_scan
from thoraxai.imaging.resampling import resample
from thoraxai.imaging.volume import Mask, Volume
from thoraxai.pleura.examples import Chest
from thoraxai.pleura.pipeline import make_ruler


@dataclass(frozen=True)
class LabelledScan:
    """One patient's scan. A doubtful label is never trained on, and is scored apart."""

    case: str
    folder: Path
    collection: str
    series_uid: str
    has_mask: bool
    doubtful: bool

    def read(self) -> tuple[Volume, Mask]:
        """The CT and its fluid."""
        ct = read_scan(self.folder / f"{self.case}.nii.gz").volume
        if not self.has_mask:
            return ct, np.zeros(ct.voxels.shape, bool)
        outline = read_segmentation(self.folder / f"{self.case}_effusion.nii.gz", ct.grid)
        return ct, outline.to_label_image().voxels > 0

    @cached_property
    def chest(self) -> Chest:
        """Both on the cascade's grid, by the same steps that prediction takes."""
        ct, fluid = self.read()
        upright = make_ruler(ct).chest
        return Chest(upright, resample(ct.with_voxels(fluid), upright.grid).voxels > 0.5)


def read_dataset(folders: Iterable[Path]) -> list[LabelledScan]:
    """The scans that each folder's `cases.csv` lists."""
    scans = []
    for folder in folders:
        with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as table:
            for row in csv.DictReader(table):
                has_mask = "effusion" in row["masks"].split()
                trusted = row["use_for_scoring"] == "yes" and has_mask == (row["effusion"] == "yes")
                identity = row["case"], folder, row["collection"], row["series_uid"]
                scans.append(LabelledScan(*identity, has_mask, doubtful=not trusted))
    if len({scan.case for scan in scans}) < len(scans):
        raise RefusalError("A patient is listed twice, and could land on both sides of a split.")
    return scans


def split(
    scans: Sequence[LabelledScan], folds: int
) -> list[tuple[list[LabelledScan], list[LabelledScan]]]:
    """For each fold, the scans to train on and those to score. Effusions are dealt out evenly."""
    dealt = sorted(scans, key=lambda scan: (scan.doubtful, not scan.has_mask, scan.case))
    held_out = [dealt[fold::folds] for fold in range(folds)]
    return [([one for one in trusted(dealt) if one not in held], held) for held in held_out]


def trusted(scans: Iterable[LabelledScan]) -> list[LabelledScan]:
    """The scans whose labels are good enough to train on and to report."""
    return [scan for scan in scans if not scan.doubtful]
