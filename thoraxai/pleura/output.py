"""A PleuraAI result as files."""

from pathlib import Path
from typing import Any

import numpy as np

from thoraxai.imaging.reading import Scan
from thoraxai.imaging.windows import MEDIASTINAL
from thoraxai.pleura.malignancy.finding import form_rows, mpe_rows
from thoraxai.pleura.result import PleuraResult, table
from thoraxai.reporting.case_folder import Report, Section, write_case_folder
from thoraxai.reporting.pictures import Picture, Plane, key_image

METHOD = (
    "Depth is the greatest thickness in an axial slice. The size grade follows Moy et al., "
    "Chest 2013. Attenuation leaves out a 2 mm rim. Images are in a mediastinal window."
)


def write_pleura_result(folder: Path | str, scan: Scan, result: PleuraResult) -> dict[str, Any]:
    """Write the masks, the report and `result.json`, and return what the last holds."""
    result_json = result.to_json() | {
        "scan": scan.source,
        "warnings": [*scan.warnings, *result.warnings],
    }
    sections = []
    if rows := mpe_rows(result_json):
        sections.append(Section([rows, form_rows(result_json)], _heat_pictures(scan, result)))
    report = Report(
        "Pleural effusion", table(result_json), _pictures(scan, result), METHOD, sections
    )
    write_case_folder(Path(folder), result_json, result.segmentation, result.all_segments, report)
    return result_json


def _pictures(scan: Scan, result: PleuraResult) -> list[Picture]:
    views = [
        (plane, effusion.deepest_ras_mm, f"{side} side at its deepest, {plane.name.lower()}")
        for side, effusion in (("Right", result.right), ("Left", result.left))
        if effusion.deepest_ras_mm
        for plane in (Plane.AXIAL, Plane.SAGITTAL)
    ] or [
        (
            plane,
            tuple(scan.volume.grid.corners_ras_mm.mean(axis=0)),
            f"Middle of the scan, {plane.name.lower()}",
        )
        for plane in (Plane.AXIAL, Plane.CORONAL)
    ]
    return [
        key_image(scan.volume, result.segmentation, plane, point_ras_mm, MEDIASTINAL, caption)
        for plane, point_ras_mm, caption in views
    ]


def _heat_pictures(scan: Scan, result: PleuraResult) -> list[Picture]:
    if not (result.mpe and (heat := result.mpe.heat)):
        return []
    peak_ras_mm = heat.grid.to_ras_mm(np.unravel_index(heat.voxels.argmax(), heat.voxels.shape))
    # The network's input may reach past the scan, where there is nothing to show.
    inside_kji = scan.volume.grid.to_kji(peak_ras_mm).clip(
        0, np.subtract(scan.volume.grid.shape, 1)
    )
    what = "A demonstration's heat map" if result.mpe.is_demonstration else "The MPE heat map"
    return [
        key_image(
            scan.volume,
            result.segmentation,
            plane,
            scan.volume.grid.to_ras_mm(inside_kji),
            MEDIASTINAL,
            f"{what} at its peak, {plane.name.lower()}",
            heat=heat,
        )
        for plane in (Plane.AXIAL, Plane.SAGITTAL)
    ]
