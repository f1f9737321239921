"""Enhancement against a planted rise: `python -m benchmarks.thymoma_enhancement CHESTS`.

No open pair of scans has a mediastinal mass. So a mass is inserted into each real chest, and both
phases are made from that: one with contrast painted in, the other moved, bent and with new noise.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage
from scipy.spatial.transform import Rotation

from thoraxai import RefusalError, Volume, analyse_thymoma, read_scan
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.lesion.masses import InsertedMass, insert_mass
from thoraxai.lesion.mediastinum import Mediastinum
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.labels import THYMOMA
from thoraxai.thymoma.measurements import looks_enhanced

PAIRS_PER_CHEST = 3
SHIFT_MM, TURN_DEGREES, BEND_MM, NOISE_HU = 12, 4, 1.5, 12
UNENHANCED_UP_TO_HU = 55


@dataclass(frozen=True, eq=False)
class Pair:
    """Two phases, between which all of the outline rises by `rise_hu`."""

    enhanced: Volume
    unenhanced: Volume
    outline: Segmentation
    rise_hu: float


def make_pair(mass: InsertedMass, rng: np.random.Generator) -> Pair:
    """Both phases of one inserted mass."""
    grid, rise_hu = mass.ct.grid, rng.uniform(15, 70)
    plain = mass.ct.voxels.astype(np.float32)
    soft = (mass.vessels | mass.mask) & (plain < 400)
    plain[soft] = plain[soft].clip(max=UNENHANCED_UP_TO_HU)
    contrast_hu = rise_hu * mass.mask + rng.uniform(80, 220) * mass.vessels
    enhanced = plain + ndimage.gaussian_filter(contrast_hu, 0.6)

    knots = rng.normal(0, BEND_MM, (3, 3, 3, 3)) / grid.spacing_mm[:, None, None, None]
    bend = ndimage.zoom(knots, (1, *np.divide(grid.shape, 3)), order=1)
    plain = ndimage.map_coordinates(plain, np.indices(grid.shape) + bend, order=1, mode="nearest")
    move, centre_mm = np.eye(4), grid.corners_ras_mm.mean(axis=0)
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * TURN_DEGREES, degrees=True)
    move[:3, :3] = turn.as_matrix()
    move[:3, 3] = centre_mm - turn.apply(centre_mm) + rng.uniform(-1, 1, 3) * SHIFT_MM
    return Pair(
        mass.ct.with_voxels(enhanced + rng.normal(0, NOISE_HU, grid.shape)),
        Volume(plain + rng.normal(0, NOISE_HU, grid.shape), move @ grid.ijk_to_ras_mm),
        Segmentation(grid, (Segment.from_mask(THYMOMA, mass.mask),)),
        rise_hu,
    )


def measured_hu(enhanced: Volume, outline: Segmentation, unenhanced: Volume) -> float | None:
    """The enhancement, or None if it is withheld."""
    return analyse_thymoma(enhanced, outline, unenhanced=unenhanced).lesion.form.enhancement_hu


def main(chests: Path, seed: int = 1) -> None:
    """Print the errors, and how often a wrong pair or a scan without contrast is noticed."""
    with (chests / "cases.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    rng, errors_hu, strangers, noticed, previous = np.random.default_rng(seed), [], [], {}, None
    for row in rows:
        try:
            chest = Mediastinum.of(read_scan(chests / f"{row['case']}.nii.gz").volume)
            masses = [insert_mass(chest, rng) for _ in range(PAIRS_PER_CHEST)]
        except RefusalError:
            continue
        for mass in masses:
            pair = make_pair(mass, rng)
            found_hu = measured_hu(pair.enhanced, pair.outline, pair.unenhanced)
            errors_hu.append(np.nan if found_hu is None else abs(found_hu - pair.rise_hu))
            box = Prompt.around(pair.outline.segments[0], pair.outline.grid)
            is_warned = not looks_enhanced(mass.ct, box)
            noticed.setdefault(row["contrast_model_labelled"], []).append(is_warned)
            if previous:
                matrix = previous.ijk_to_ras_mm.copy()
                matrix[:3, 3] += box.center_ras_mm - previous.grid.corners_ras_mm.mean(axis=0)
                strangers.append(
                    measured_hu(pair.enhanced, pair.outline, Volume(previous.voxels, matrix))
                )
        previous = pair.unenhanced
    print(f"{len(errors_hu)} pairs, {np.isnan(errors_hu).sum()} withheld")
    print(
        "Error in HU (median, 95th, largest):", np.nanpercentile(errors_hu, [50, 95, 100]).round(1)
    )
    print(f"Another patient's scan: {strangers.count(None)} of {len(strangers)} withheld")
    for contrast, warned in noticed.items():
        print(f"Contrast '{contrast}': {sum(warned)} of {len(warned)} called unenhanced")


if __name__ == "__main__":
    typer.run(main)
