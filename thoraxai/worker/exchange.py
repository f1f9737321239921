"""Passing arrays between processes: mapped files, named in the JSON that goes over the pipes."""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from thoraxai.imaging.segments import Label, Segment, Segmentation
from thoraxai.imaging.volume import Array, Grid, Volume
from thoraxai.tasks import Json

_released: set[Path] = set()


def share_scan(volume: Volume, warnings: Sequence[str], folder: Path) -> Json:
    """Put a scan where another process can map it, until `release`. Its results get `warnings`."""
    matrix = volume.ijk_to_ras_mm.tolist()
    return {"file": _share(volume.voxels, folder), "matrix": matrix, "warnings": list(warnings)}


def map_volume(shared: Json) -> Volume:
    """A shared volume, read-only and without a copy."""
    return Volume(np.asarray(np.load(shared["file"], mmap_mode="r")), np.array(shared["matrix"]))


def release(shared: Json) -> None:
    """Delete a shared array. Windows refuses while it is mapped, so those are tried again."""
    _released.add(Path(shared["file"]))
    for path in tuple(_released):
        with contextlib.suppress(PermissionError):
            path.unlink(missing_ok=True)
            _released.remove(path)


def share_segments(segmentation: Segmentation, folder: Path) -> list[Json]:
    """Hand segments over to one call of `take_segments`."""
    return [
        {
            "label": astuple(segment.label),
            "box": [(int(side.start), int(side.stop)) for side in segment.box],
            "file": _share(segment.mask, folder),
        }
        for segment in segmentation.segments
    ]


def take_segments(shared: list[Json], grid: Grid) -> Segmentation:
    """Read shared segments and delete their files."""
    segments = []
    for entry in shared:
        box = tuple(slice(*side) for side in entry["box"])
        segments.append(Segment(take_label(entry["label"]), box, np.load(entry["file"])))
    discard_segments(shared)
    return Segmentation(grid, tuple(segments))


def take_label(fields: Sequence[Any]) -> Label:
    """A label from its fields as JSON."""
    value, name, color_rgb, terminology = fields
    return Label(value, name, tuple(color_rgb), terminology)


def discard_segments(shared: list[Json]) -> None:
    """Delete shared segments unread."""
    for entry in shared:
        release(entry)


def _share(array: Array, folder: Path) -> str:
    path = folder / f"{uuid.uuid4().hex}.npy"
    np.save(path, array)
    return str(path)
