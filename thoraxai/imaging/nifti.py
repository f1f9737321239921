"""NIfTI, through nibabel: ITK's reader hides NaN and truncation, and rejects shear.

Slicer does not bundle nibabel, so it is imported only when a NIfTI file is met.
"""

import gzip
import io
import logging
from pathlib import Path
from typing import Any

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.image_header import ImageHeader, no_orientation, spatial_shape
from thoraxai.imaging.volume import Array, Grid, Volume

SCANNER_COORDINATES = 1
MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
NIFTI2_HEADER_BYTES = 540

_header_repairs = logging.getLogger(__name__)
_header_repairs.addHandler(logging.NullHandler())


def read_header(path: Path) -> ImageHeader:
    """The geometry of a NIfTI-1 or NIfTI-2 file."""
    with _open(path) as stream:
        header = _parse_header(stream)
    if header.get_data_dtype().kind not in "iuf":
        raise RefusalError("The image holds colours or complex numbers. Use one with grey values.")
    shape = spatial_shape(header.get_data_shape())
    matrix, warnings = _choose_matrix(header, shape)
    return ImageHeader(Grid(shape, matrix), warnings=warnings)


def read_voxels(path: Path) -> Array:
    """The values with the header's scaling applied, in the file's order."""
    from nibabel.volumeutils import array_from_file

    with _open(path) as stream:
        header = _parse_header(stream)
        stored = array_from_file(
            header.get_data_shape(),
            header.get_data_dtype(),
            stream,
            max(header.get_data_offset(), header.single_vox_offset),
            mmap=False,
        ).T
        stream.seek(0, io.SEEK_END)  # gzip compares its checksum only on reaching the end.
    slope, intercept = header.get_slope_inter()
    if (slope, intercept) in ((None, None), (1, 0)):
        return stored.astype(stored.dtype.newbyteorder("="), copy=False)
    scaled = np.multiply(stored, slope, dtype=np.float32)
    scaled += intercept
    return np.asarray(scaled)


def write(path: Path, volume: Volume) -> None:
    """Write NIfTI-1. The sform is exact; the qform is the nearest matrix without shear."""
    from nibabel.nifti1 import Nifti1Image

    image = Nifti1Image(volume.voxels.T, volume.ijk_to_ras_mm, dtype=volume.voxels.dtype)
    image.set_sform(volume.ijk_to_ras_mm, SCANNER_COORDINATES)
    image.set_qform(volume.ijk_to_ras_mm, SCANNER_COORDINATES)
    image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    compressed = path.suffix.lower() == ".gz"
    path.write_bytes(gzip.compress(content, compresslevel=1, mtime=0) if compressed else content)


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _parse_header(stream: Any) -> Any:
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header

    start = stream.read(NIFTI2_HEADER_BYTES)
    kind = Nifti2Header if Nifti2Header.may_contain_header(start) else Nifti1Header
    header = kind(start[: kind.sizeof_hdr], check=False)
    header.check_fix(logger=_header_repairs)
    return header


def _choose_matrix(header: Any, shape: tuple[int, ...]) -> tuple[Array, tuple[str, ...]]:
    """The voxel-to-RAS matrix in millimetres, and a warning if the header holds two."""
    to_mm = np.diag([MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)] * 3 + [1.0])
    if not header["sform_code"] and not header["qform_code"]:
        raise no_orientation()
    if not header["qform_code"]:
        return to_mm @ header.get_sform(), ()
    qform = to_mm @ header.get_qform()
    sform = to_mm @ header.get_sform()
    if not header["sform_code"] or not abs(np.linalg.det(sform)) > 0:
        return qform, ()

    # A qform cannot hold shear, so the best it can do is to match the sform without its shear.
    unsheared = _without_shear(sform)
    if Grid(shape, unsheared).matches(Grid(shape, qform)):
        return sform, ()
    if _rightward_axis(sform) != _rightward_axis(qform):
        raise RefusalError(
            "The NIfTI header's qform and sform disagree on which side is the patient's left. "
            "Convert the image again from the DICOM series."
        )
    itk_takes_sform = header["sform_code"] == SCANNER_COORDINATES and np.allclose(
        sform, unsheared, atol=1e-4
    )
    name, matrix = ("sform", sform) if itk_takes_sform else ("qform", qform)
    return matrix, (
        f"The NIfTI header's qform and sform disagree. The {name} was used, as in Slicer; "
        "other programs may place the image differently.",
    )


def _without_shear(matrix: Array) -> Array:
    spacing_mm = np.linalg.norm(matrix[:3, :3], axis=0)
    left, _, right = np.linalg.svd(matrix[:3, :3] / spacing_mm)
    unsheared = matrix.copy()
    unsheared[:3, :3] = left @ right * spacing_mm
    return unsheared


def _rightward_axis(matrix: Array) -> tuple[int, bool]:
    """The array axis that runs across the patient, and whether it runs to the right."""
    cosines = matrix[0, :3] / np.linalg.norm(matrix[:3, :3], axis=0)
    axis = int(np.abs(cosines).argmax())
    return axis, bool(cosines[axis] > 0)
