"""NRRD and MetaImage, through SimpleITK."""

import errno
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from thoraxai.errors import RefusalError
from thoraxai.imaging.image_header import LPS_TO_RAS, ImageHeader, no_orientation, spatial_shape
from thoraxai.imaging.volume import Array, Grid

METAIMAGE_SUFFIXES = (".mha", ".mhd")
METAIMAGE_ORIENTATION_KEYS = {"TransformMatrix", "Orientation", "Rotation"}
METAIMAGE_HEADER_BYTES = 2**20


@contextmanager
def quiet_itk() -> Iterator[None]:
    """Keep ITK's warnings off standard error. Its errors still arrive as exceptions."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def read_header(path: Path) -> ImageHeader:
    """The geometry and free-text fields of a file."""
    if _is_metaimage(path) and not METAIMAGE_ORIENTATION_KEYS & _metaimage_fields(path)[0].keys():
        raise no_orientation()
    reader = _reader(path)
    with quiet_itk():
        reader.ReadImageInformation()
    shape = spatial_shape(reader.GetSize())
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if not _is_metaimage(path) and "NRRD_space" not in fields:
        raise no_orientation()
    directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
    steps_lps_mm = (directions * reader.GetSpacing())[:3, 2::-1].T
    grid = Grid.from_steps(shape, steps_lps_mm * LPS_TO_RAS, reader.GetOrigin()[:3] * LPS_TO_RAS)
    return ImageHeader(grid, reader.GetNumberOfComponents(), fields)


def read_voxels(path: Path) -> Array:
    """The values in the file's order, with layers last."""
    with quiet_itk():
        if _is_metaimage(path):
            _check_metaimage_data(path)
        return np.asarray(sitk.GetArrayFromImage(_reader(path).Execute()))


def write(path: Path, voxels: Array, grid: Grid, fields: Mapping[str, str]) -> None:
    """Write voxels indexed K, J, I, and then by layer if they have a fourth axis."""
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    directions_lps = grid.steps_ras_mm / grid.spacing_mm[:, None] * LPS_TO_RAS
    image.SetDirection(directions_lps[::-1].T.ravel().tolist())
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetOrigin((grid.to_ras_mm([0, 0, 0]) * LPS_TO_RAS).tolist())
    for key, text in fields.items():
        image.SetMetaData(key, text)
    # ITK knows its suffixes only in lower case.
    written = path.with_suffix(path.suffix.lower())
    with quiet_itk():
        sitk.WriteImage(image, str(written), useCompression=True, compressionLevel=1)
    written.replace(path)
    # ITK does not notice a disk that fills up during the last few kilobytes.
    end_of_header = b"ElementDataFile = LOCAL\n" if _is_metaimage(path) else b"\n\n"
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    inflater.decompress(path.read_bytes().partition(end_of_header)[2])
    if not inflater.eof:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in METAIMAGE_SUFFIXES


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if _is_metaimage(path) else "NrrdImageIO")
    reader.SetFileName(str(path))
    return reader


def _metaimage_fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields and its length in bytes."""
    fields = {}
    with path.open("rb") as stream:
        while stream.tell() < METAIMAGE_HEADER_BYTES and (line := stream.readline(2**16)):
            key, _, text = line.decode(errors="replace").partition("=")
            fields[key.strip()] = text.strip()
            if fields.keys() >= {"NDims", "DimSize", "ElementType", "ElementDataFile"}:
                return fields, stream.tell()
    raise ValueError("no MetaImage header")


def _check_metaimage_data(path: Path) -> None:
    """Meet missing or damaged data before MetaIO does: it prints, and may return garbage."""
    fields, start = _metaimage_fields(path)
    reader = _reader(path)
    reader.ReadImageInformation()
    pixel = sitk.Image([1, 1], reader.GetPixelID(), reader.GetNumberOfComponents())
    needed_bytes = math.prod(reader.GetSize()) * sitk.GetArrayViewFromImage(pixel).nbytes
    if fields["ElementDataFile"].upper() != "LOCAL":
        path = path.parent / fields["ElementDataFile"]
        start = max(int(fields.get("HeaderSize", 0)), 0)
    if not path.is_file():
        raise RefusalError(
            "The data file that the MetaImage header names is missing. Keep the two together."
        )
    if fields.get("CompressedData", "").lower() == "true":
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        found_bytes = len(inflater.decompress(path.read_bytes()[start:], needed_bytes + 1))
        complete = inflater.eof and found_bytes == needed_bytes
    else:
        complete = path.stat().st_size - start >= needed_bytes
    if not complete:
        raise EOFError("MetaImage data is cut short")
