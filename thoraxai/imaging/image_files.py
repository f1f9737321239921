"""Images held in one file: NIfTI, NRRD and MetaImage, told apart by suffix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from thoraxai.errors import RefusalError
from thoraxai.imaging import itk_files, nifti
from thoraxai.imaging.image_header import ImageHeader
from thoraxai.imaging.validation import check_matrix, check_size
from thoraxai.imaging.volume import Array

FORMAT_BY_SUFFIX = {
    ".nii.gz": "NIfTI",
    ".nii": "NIfTI",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
    ".mha": "MetaImage",
    ".mhd": "MetaImage",
}


def format_of(path: Path) -> str | None:
    """The format that a file's name announces, in any letter case."""
    name = path.name.lower()
    return next((kind for suffix, kind in FORMAT_BY_SUFFIX.items() if name.endswith(suffix)), None)


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Turn a parser's failure on `what`, such as "The NRRD file", into a refusal."""
    try:
        yield
    except (RefusalError, ImportError):
        raise
    except PermissionError as error:
        raise RefusalError(f"{what} may not be read. Check its permissions.") from error
    except MemoryError as error:
        raise RefusalError(
            f"{what} does not fit in memory. Close other programs, or use a smaller image."
        ) from error
    except Exception as error:  # Parsers raise nearly every type of error on damaged input.
        raise RefusalError(
            f"{what} is truncated, damaged or incomplete. Copy or export it again."
        ) from error


@dataclass(frozen=True)
class ImageFile:
    """A file whose header has been read and found usable."""

    path: Path
    header: ImageHeader

    @staticmethod
    def open(path: Path) -> "ImageFile":
        """Read the header of a file that `format_of` knows."""
        with refusing_damage(f"The {format_of(path)} file"):
            header = _library(path).read_header(path)
        check_size((header.layers, *header.grid.shape) if header.layers > 1 else header.grid.shape)
        check_matrix(header.grid)
        return ImageFile(path, header)

    def read_layers(self) -> Array:
        """The values, indexed K, J, I and layer."""
        with refusing_damage(f"The {format_of(self.path)} file"):
            voxels: Array = _library(self.path).read_voxels(self.path)
            return voxels.reshape(*self.header.grid.shape, self.header.layers)


def _library(path: Path) -> ModuleType:
    return nifti if format_of(path) == "NIfTI" else itk_files
