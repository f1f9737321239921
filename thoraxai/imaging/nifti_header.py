"""The fields of a NIfTI header that place and scale an image.

Slicer bundles no library that reads NIfTI faithfully: ITK turns NaN into zero, pads a truncated
file and rejects shear. The tests compare this with nibabel.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from thoraxai.imaging.volume import Array, Volume

SCANNER_COORDINATES = 1
MILLIMETRES = 2
LONGEST_HEADER_BYTES = 540
DTYPE_BY_CODE = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}

# Each field's type and offset in version 1, then in version 2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S3", 344), ("S3", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_VERSION_1, _VERSION_2 = (
    np.dtype({"names": list(_FIELDS), "formats": formats, "offsets": offsets})
    for formats, offsets in (
        zip(*version, strict=True) for version in zip(*_FIELDS.values(), strict=True)
    )
)
_LAYOUTS = ((_VERSION_1, 348, b"n+1"), (_VERSION_2, LONGEST_HEADER_BYTES, b"n+2"))
_VOXELS_AT = 352


def parse(start_of_file: bytes) -> np.void:
    """The header of either version and byte order."""
    for layout, size, magic in _LAYOUTS:
        for order in ("<", ">"):
            header: np.void = np.frombuffer(start_of_file, layout.newbyteorder(order), 1)[0]
            if header["sizeof_hdr"] == size and header["magic"] == magic:
                return header
    raise ValueError("Not a NIfTI header")


def voxel_dtype(header: np.void) -> np.dtype[np.generic]:
    """The type of the stored values, in the header's byte order."""
    order = header.dtype["datatype"].byteorder
    return np.dtype(DTYPE_BY_CODE[int(header["datatype"])]).newbyteorder(order)


def voxel_offset(header: np.void) -> int:
    """Where the values begin: past the header and its four-byte extension flag at the least."""
    return max(int(header["vox_offset"]), int(header["sizeof_hdr"]) + 4)


def sform(header: np.void) -> Array:
    """The general matrix."""
    return np.vstack([header["srow"].astype(float), [0, 0, 0, 1]])


def qform(header: np.void) -> Array:
    """The matrix of a rotation, three spacings and an optional mirroring of K."""
    vector = header["quatern"].astype(float)
    scalar_squared = 1 - vector @ vector
    # A half turn has a scalar part of zero, which single precision only nearly gives.
    rotation = Rotation.from_quat(
        [*vector, np.sqrt(scalar_squared) if scalar_squared > 1e-7 else 0]
    )
    spacing = np.abs(header["pixdim"][1:4]) * (1, 1, -1 if header["pixdim"][0] < 0 else 1)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([rotation.as_matrix() * spacing, header["qoffset"]])
    return matrix


def without_shear(matrix: Array) -> Array:
    """The nearest matrix that a qform can hold."""
    spacing_mm = np.linalg.norm(matrix[:3, :3], axis=0)
    left, _, right = np.linalg.svd(matrix[:3, :3] / spacing_mm)
    unsheared = matrix.copy()
    unsheared[:3, :3] = left @ right * spacing_mm
    return unsheared


def describing(volume: Volume) -> bytes:
    """A version 1 header for a volume. The sform is exact; the qform lacks any shear."""
    voxels, matrix = volume.voxels, volume.ijk_to_ras_mm
    spacing_mm = volume.grid.spacing_mm[::-1]
    mirror = np.sign(np.linalg.det(matrix))
    rotation = without_shear(matrix)[:3, :3] / spacing_mm * (1, 1, mirror)
    values = {
        "sizeof_hdr": 348,
        "magic": b"n+1",
        "dim": (3, *voxels.shape[::-1], 1, 1, 1, 1),
        "datatype": next(code for code, kind in DTYPE_BY_CODE.items() if voxels.dtype == kind),
        "bitpix": 8 * voxels.itemsize,
        "pixdim": (mirror, *spacing_mm, 1, 1, 1, 1),
        "vox_offset": _VOXELS_AT,
        "scl_slope": 1,
        "xyzt_units": MILLIMETRES,
        "qform_code": SCANNER_COORDINATES,
        "sform_code": SCANNER_COORDINATES,
        "quatern": Rotation.from_matrix(rotation).as_quat(canonical=True)[:3],
        "qoffset": matrix[:3, 3],
        "srow": matrix[:3],
    }
    content = bytearray(_VOXELS_AT)
    header = np.frombuffer(content, _VERSION_1, 1)
    for name, value in values.items():
        header[name] = value
    return bytes(content)
