"""Telling a CT in Hounsfield units from everything else that arrives as a volume."""

import hashlib
import math

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array, Grid, Volume

MAX_VOXELS = 2_000_000_000
MIN_SLICES = 5
SPACING_RANGE_MM = (0.09, 25.0)
MAX_EXTENT_MM = 3000.0
MAX_SHEAR_DEGREES = 60.0
MAX_AIRLESS_EXTENT_MM = 250.0
"""A crop of the mediastinum may hold no air. Anything wider takes in lung or the room."""
SAMPLES_PER_HALF_AXIS = 24

USE_ORIGINAL = "Use the original CT, in Hounsfield units."


def check_ct(volume: Volume, *, every_voxel: bool = True) -> None:
    """Refuse a volume that cannot be a CT in Hounsfield units, whatever its axis order.

    Without `every_voxel` only a sample is read, and the caller uses `check_finite` on its part.

    Raises:
        RefusalError: Naming the cause.
    """
    voxels = volume.voxels
    if voxels.ndim != 3 or voxels.dtype.kind not in "biuf":
        raise RefusalError(f"The image is not a 3D volume of grey values. {USE_ORIGINAL}")
    check_size(voxels.shape)
    check_slice_count(min(voxels.shape))
    check_matrix(volume.grid)
    _check_scale(volume.grid)
    sample = _sample(voxels)
    check_finite(voxels if every_voxel else sample)
    if fault := _intensity_fault(sample, _extent_mm(volume.grid)):
        raise RefusalError(f"{fault}. {USE_ORIGINAL}")


def check_finite(voxels: Array) -> None:
    """Refuse even a single NaN, which is enough to spoil a network's output."""
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise RefusalError(f"The image holds NaN or infinite values. {USE_ORIGINAL}")


def scan_digest(volume: Volume) -> str:
    """Tells one scan from another, whatever its file format and axis order, from a sample."""
    values = np.sort(_sample(volume.voxels).round()).astype(np.int32)
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse more than `MAX_VOXELS`. Readers call this on the header, before they allocate."""
    if math.prod(shape) > MAX_VOXELS:
        raise RefusalError(
            f"The image has {' x '.join(map(str, shape[::-1]))} voxels, above the limit of "
            f"{MAX_VOXELS:,}. Crop it to the chest, or use thicker slices."
        )


def check_slice_count(count: int) -> None:
    """Refuse a scout, or too few slices to make a volume."""
    if count == 1:
        raise RefusalError("The image is a single slice or a scout. Use the whole axial series.")
    if count < MIN_SLICES:
        raise RefusalError(
            f"The image has only {count} slices, and at least {MIN_SLICES} are needed. "
            "Use the whole axial series."
        )


def check_matrix(grid: Grid) -> None:
    """Refuse a matrix that does not give every voxel a place of its own."""
    if not (
        np.isfinite(grid.ijk_to_ras_mm).all()
        and grid.voxel_ml * 1000 > grid.spacing_mm.prod() * np.cos(np.radians(MAX_SHEAR_DEGREES))
    ):
        raise RefusalError(
            "The image's geometry is degenerate: a spacing is zero or not a number, or two axes "
            "nearly coincide. Convert it again from the DICOM series."
        )


def _extent_mm(grid: Grid) -> float:
    return float((grid.spacing_mm * grid.shape).max())


def _check_scale(grid: Grid) -> None:
    finest_mm, coarsest_mm = SPACING_RANGE_MM
    spacing_mm = grid.spacing_mm.round(6)
    if spacing_mm.min() < finest_mm:
        fault = "too fine for a chest CT; it may be in metres or centimetres"
    elif spacing_mm.max() > coarsest_mm or _extent_mm(grid) > MAX_EXTENT_MM:
        fault = "too coarse for a chest CT of this many voxels"
    else:
        return
    listed = " x ".join(f"{step_mm:.3g}" for step_mm in np.sort(spacing_mm))
    raise RefusalError(f"A voxel spacing of {listed} mm is {fault}. Correct it to millimetres.")


def _sample(voxels: Array) -> Array:
    """A lattice of voxels that is its own mirror image, so every layout gives the same values."""
    indices = []
    for size in voxels.shape:
        half = np.linspace(0, size // 2, SAMPLES_PER_HALF_AXIS, dtype=int)
        indices.append(np.union1d(half, size - 1 - half))
    return np.asarray(voxels[np.ix_(*indices)], np.float64).ravel()


def _intensity_fault(values: Array, extent_mm: float) -> str | None:
    """Why these cannot be Hounsfield units, if they cannot."""

    def share(above: float, below: float) -> float:
        return float(np.mean((values > above) & (values < below)))

    lowest, highest = values.min(), values.max()
    span = f"Values run from {lowest:.5g} to {highest:.5g}"
    if lowest == highest:
        return f"The image is blank, with {lowest:.5g} throughout"
    if lowest > -50 and highest < 50:
        return f"{span}, as in a normalised image or a mask"
    if lowest >= 0 and highest <= 255:
        return f"{span}, as in a 0-255 picture"
    # Padding may lie anywhere below -900, so the lack of lung and fat is the sign to go by.
    if share(-900, -150) < 0.005 and share(850, 1150) > max(0.03, 2 * share(550, 850)):
        return "Air is near 0 and soft tissue near 1000, so the values seem offset by +1024"
    if share(-1950, -1200) > 0.05 and share(-1150, -850) > 0.05 and share(-200, 200) < 0.015:
        return "Soft tissue is near -1000, so the values seem offset by -1024"
    if -900 < lowest < -10 and np.mean(values == lowest) > 0.05:
        return f"Values are cut off at {lowest:.5g}, as by a display window, and no air is left"
    holds_air = share(-1100, -500) > 0.001
    is_soft_tissue_crop = extent_mm < MAX_AIRLESS_EXTENT_MM and share(-500, -30) > 0.01
    if share(600, np.inf) > 0.25 or not (holds_air or is_soft_tissue_crop):
        return f"{span} without the air and soft tissue of a CT; this may be MR or PET"
    return None
