"""The segmentation files of a cohort."""

from pathlib import Path

from thoraxai.cohort.storage import saving
from thoraxai.imaging.image_files import ImageFile
from thoraxai.imaging.mask_files import read_segmentation, write_segmentation
from thoraxai.imaging.segments import Segmentation
from thoraxai.imaging.volume import Grid

SUFFIX = ".seg.nrrd"


def read_outline(path: Path, onto: Grid | None = None) -> Segmentation:
    """A stored segmentation, on the given grid or else on its own."""
    return read_segmentation(path, onto or ImageFile.open(path).header.grid)


def write_outline(path: Path, segmentation: Segmentation) -> None:
    """Write a segmentation under a new name."""
    with saving():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()  # Unlike ITK, this says why a folder cannot be written to.
        write_segmentation(path, segmentation)
