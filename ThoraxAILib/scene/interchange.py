"""The reader's outline to and from files, for ITK-SNAP and for other copies of Slicer."""

from pathlib import Path

from thoraxai.imaging.itksnap import description_beside, export_for_itksnap, import_from_itksnap
from thoraxai.imaging.mask_files import write_segmentation
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.volumes import own_grid


def import_outline(session: Session, image: Path, description: Path | None = None) -> None:
    """Make a file the reader's outline. A description that lies beside it is used unasked."""
    if description is None and description_beside(image).is_file():
        description = description_beside(image)
    imported = import_from_itksnap(image, description, own_grid(session.scan), session.task.labels)
    session.set_readers_outline(imported.segments, None)


def export_outline(session: Session, path: Path) -> None:
    """Write a .seg.nrrd, which can hold overlap, or else a label image with its description."""
    session.begin_labelling()
    assert session.outlines is not None
    segmentation = session.outlines.segments(Author.READER)
    if path.name.lower().endswith(".seg.nrrd"):
        write_segmentation(path, segmentation)
    else:
        export_for_itksnap(path, segmentation)
