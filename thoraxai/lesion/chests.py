"""What a whole chest teaches the lesion model: inserted masses, a real tumour, and empty places."""

import contextlib
import csv
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.files import replacing
from thoraxai.imaging.anatomy import upright_chest
from thoraxai.imaging.mask_files import read_segmentation
from thoraxai.imaging.reading import read_scan
from thoraxai.imaging.resampling import reorient
from thoraxai.imaging.validation import scan_digest
from thoraxai.imaging.volume import Mask, Volume, bounding_box
from thoraxai.lesion.examples import Elsewhere, Lesion
from thoraxai.lesion.masses import InsertedMass, insert_mass
from thoraxai.lesion.mediastinum import Mediastinum

MASSES_PER_CHEST = 40


@dataclass(frozen=True, eq=False)
class TeachingChest:
    """One scan of `cases.csv`.

    Attributes:
        tumour: Its real tumour, if it has a contour.
        elsewhere: Places without a lesion, unless it is known to have one without a contour.
    """

    patient: str
    collection: str
    series_uid: str
    digest: str
    is_enhanced: bool
    masses: list[InsertedMass]
    tumour: Lesion | None
    elsewhere: Elsewhere | None


def read_chests(folder: Path, cache: Path) -> list[TeachingChest]:
    """Every scan of the folder. The inserted masses are made once, and kept in `cache`."""
    with (folder / "cases.csv").open(newline="", encoding="utf-8") as table:
        return [_chest(folder, row, cache) for row in csv.DictReader(table)]


def _chest(folder: Path, row: dict[str, str], cache: Path) -> TeachingChest:
    case = row["case"]
    ct = read_scan(folder / f"{case}.nii.gz").volume
    tumour = None
    if (contour := folder / f"{case}_tumour.nii.gz").exists():
        mask = reorient(ct.with_voxels(_mask(contour, ct)))
        tumour = Lesion.of(reorient(ct), mask.voxels)
    is_plain = row["collection"] == "LIDC-IDRI" and "mass" not in row["notes_model_labelled"]
    return TeachingChest(
        patient=case,
        collection=row["collection"],
        series_uid=row["series_uid"],
        digest=scan_digest(ct),
        is_enhanced=row["contrast_model_labelled"] == "yes",
        masses=_masses(ct, case, cache / f"{case}-masses.npz"),
        tumour=tumour,
        elsewhere=_elsewhere(reorient(ct)) if is_plain else None,
    )


def _mask(path: Path, ct: Volume) -> Mask:
    return read_segmentation(path, ct.grid).to_label_image().voxels > 0


def _elsewhere(ct: Volume) -> Elsewhere:
    """Anywhere in the chest. Its few small nodules are too rare a draw to matter."""
    chest = upright_chest(ct, (5.0, 3.0, 3.0))
    box = bounding_box(chest.voxels > -300)
    assert box is not None
    low, high = (
        np.array([(side.start, side.stop) for side in box]) @ [[0.85, 0.15], [0.15, 0.85]]
    ).T
    return Elsewhere(
        ct, chest.grid.to_ras_mm(np.random.default_rng(0).uniform(low, high, (500, 3)))
    )


def _masses(ct: Volume, case: str, path: Path) -> list[InsertedMass]:
    if not path.exists():
        rng = np.random.default_rng(zlib.crc32(case.encode()))
        arrays: dict[str, Any] = {}
        with contextlib.suppress(RefusalError):
            mediastinum = Mediastinum.of(ct)
            for number in range(MASSES_PER_CHEST):
                mass = insert_mass(mediastinum, rng)
                parts = mass.ct.voxels, mass.ct.ijk_to_ras_mm, mass.mask, mass.vessels, mass.kind
                arrays |= {f"{number}-{index}": part for index, part in enumerate(parts)}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
    with np.load(path) as stored:
        masses = (
            [stored[f"{number}-{index}"] for index in range(5)]
            for number in range(len(stored) // 5)
        )
        return [
            InsertedMass(Volume(hu, matrix), mask, vessels, str(kind))
            for hu, matrix, mask, vessels, kind in masses
        ]
