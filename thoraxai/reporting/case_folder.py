"""The four files that a run leaves, the same for every task."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thoraxai.files import write_text
from thoraxai.imaging.mask_files import write_label_image, write_segmentation
from thoraxai.imaging.segments import Segmentation
from thoraxai.reporting.pages import render_page
from thoraxai.reporting.pictures import Picture

FILE_NAMES = ("labels.nii.gz", "segments.seg.nrrd", "report.html", "result.json")


@dataclass(frozen=True)
class Section:
    """The tables and pictures of one finding among several."""

    tables: Sequence[Sequence[Sequence[str]]]
    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Report:
    """What a task shows on its page. The first row of `table` is its header; `notes` follow it."""

    title: str
    table: Sequence[Sequence[str]]
    pictures: Sequence[Picture]
    method: str
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()


def write_case_folder(
    folder: Path,
    result_json: dict[str, Any],
    final: Segmentation,
    all_segments: Segmentation,
    report: Report,
) -> None:
    """Write the files. `result.json` comes last, so it marks a folder that is complete."""
    labels_path, segments_path, report_path, result_path = (folder / name for name in FILE_NAMES)
    labels = final.to_label_image()
    page = render_page("report.html", report=report, result=result_json)
    result_path.unlink(missing_ok=True)
    write_label_image(labels_path, labels)
    write_segmentation(segments_path, all_segments)
    write_text(report_path, page)
    write_text(result_path, json.dumps(result_json, indent=2, allow_nan=False) + "\n")
