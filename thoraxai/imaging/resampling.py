"""Moving values from one grid to another."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, sparse

from thoraxai.imaging.volume import Array, Box, Grid, Volume

UPRIGHT_DIRECTIONS_RAS = np.array([[0.0, 0, 1], [0, -1, 0], [-1, 0, 0]])
"""K runs to the head, J to the back and I to the patient's left: an axial slice as it is read."""

PARALLEL_WITHIN_VOXELS = 0.05
SLAB_VOXELS = 2**21


def _axis_order(grid: Grid, like_directions_ras: Array) -> tuple[tuple[int, ...], Array]:
    """The axis of `grid` closest to each given direction, and whether it runs against it."""
    cosines = like_directions_ras @ (grid.steps_ras_mm / grid.spacing_mm[:, None]).T
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    return order, cosines[range(3), order] < 0


def reorient(volume: Volume, like: Grid | None = None) -> Volume:
    """Swap and flip axes, without copying, to come closest to `like` or else to upright."""
    grid = volume.grid
    directions = like.steps_ras_mm / like.spacing_mm[:, None] if like else UPRIGHT_DIRECTIONS_RAS
    order, reversed_ = _axis_order(grid, directions)
    voxels = np.flip(volume.voxels.transpose(order), tuple(np.flatnonzero(reversed_)))
    first_kji = np.zeros(3)
    first_kji[list(order)] = reversed_ * (np.array(voxels.shape) - 1)
    steps_mm = grid.steps_ras_mm[list(order)] * np.where(reversed_, -1, 1)[:, None]
    turned = Grid.from_steps(voxels.shape, steps_mm, grid.to_ras_mm(first_kji))
    return Volume(voxels, turned.ijk_to_ras_mm)


def respace(grid: Grid, spacing_mm: ArrayLike) -> Grid:
    """A grid over the same extent and axes, with the nearest spacing that divides it evenly."""
    shape = np.maximum(np.round(grid.spacing_mm * grid.shape / np.asarray(spacing_mm) + 1e-3), 1)
    stride = grid.shape / shape
    return Grid.from_steps(
        tuple(shape), grid.steps_ras_mm * stride[:, None], grid.to_ras_mm((stride - 1) / 2)
    )


def upright_grid(around: Grid, spacing_mm: ArrayLike) -> Grid:
    """A grid along the patient's axes that contains `around`."""
    along_mm = around.corners_ras_mm @ UPRIGHT_DIRECTIONS_RAS.T
    spacing_mm = np.asarray(spacing_mm)
    return Grid.from_steps(
        tuple(np.round(np.ptp(along_mm, axis=0) / spacing_mm) + 1),
        UPRIGHT_DIRECTIONS_RAS * spacing_mm[:, None],
        along_mm.min(axis=0) @ UPRIGHT_DIRECTIONS_RAS,
    )


def covering_box(grid: Grid, region: Grid) -> Box:
    """The voxels of `grid` that `region` reaches into; the nearest ones if it reaches none."""
    outer = region.crop(tuple(slice(-1, size + 1) for size in region.shape))
    corners = grid.to_kji(outer.corners_ras_mm).round(3)
    starts = np.clip(np.floor(corners.min(axis=0)), 0, np.subtract(grid.shape, 1)).astype(int)
    stops = np.clip(np.ceil(corners.max(axis=0)) + 1, 1, grid.shape).astype(int)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def resample(
    volume: Volume,
    onto: Grid,
    *,
    outside: float | None = 0,
    within: tuple[float, float] | None = None,
) -> Volume:
    """Values on another grid, as float32: averaged where it is coarser, linear where finer.

    Args:
        volume: The source.
        onto: The target, in any axis order, tilt or spacing.
        outside: The value beyond the source; None continues its edge.
        within: A range to clip the source to first, so that padding does not bleed inwards.
    """
    source = reorient(volume, like=onto)
    strides = onto.steps_ras_mm @ np.linalg.inv(source.grid.steps_ras_mm)
    drift = np.abs(strides - np.diag(np.diag(strides))) * np.array(onto.shape)[:, None]
    if drift.max() < PARALLEL_WITHIN_VOXELS:
        return _resample_parallel(source, onto, outside, within)
    averaged_grid = respace(source.grid, np.maximum(source.grid.spacing_mm, onto.spacing_mm))
    return _resample_oblique(_resample_parallel(source, averaged_grid, 0, within), onto, outside)


def _axis_weights(positions: Array, stride: float, source_size: int, endless: bool) -> Array:
    """Share of each source voxel in a box around each position; one voxel wide, it is linear."""
    if endless:
        positions = positions.clip(0, source_size - 1)
    half_width = max(stride, 1) / 2
    distance = np.abs(positions[:, None] - np.arange(source_size))
    overlap = np.clip(half_width + 0.5 - distance, 0, 1)
    overlap[np.abs(positions - (source_size - 1) / 2) > source_size / 2] = 0
    return np.asarray(overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1e-9), np.float32)


def _resample_parallel(
    source: Volume, onto: Grid, outside: float | None, within: tuple[float, float] | None
) -> Volume:
    first, second = source.grid.to_kji(onto.to_ras_mm([[0, 0, 0], [1, 1, 1]]))
    # Rounded so that header noise cannot make two layouts of one scan differ.
    weights = [
        _axis_weights(
            (start + stride * np.arange(size)).round(3),
            round(stride, 4),
            source_size,
            endless=outside is None,
        )
        for start, stride, size, source_size in zip(
            first, second - first, onto.shape, source.voxels.shape, strict=True
        )
    ]
    across_slices = sparse.csr_array(weights[0])
    values = np.zeros(onto.shape, np.float32)
    # In slabs, so that a long scan is never held as floats all at once.
    slab_size = max(int(SLAB_VOXELS / source.voxels[0].size / max((second - first)[0], 1)), 1)
    for start in range(0, onto.shape[0], slab_size):
        rows = across_slices[start : start + slab_size]
        if rows.nnz == 0:
            continue
        used = slice(rows.indices.min(), rows.indices.max() + 1)
        slab = source.voxels[used].astype(np.float32, order="C")
        if within:
            np.clip(slab, *within, out=slab)
        slab = (rows[:, used] @ slab.reshape(len(slab), -1)).reshape(-1, *slab.shape[1:])
        values[start : start + slab_size] = weights[1] @ slab @ weights[2].T
    for axis, axis_weights in enumerate(weights):
        np.moveaxis(values, axis, 0)[~axis_weights.any(axis=1)] = outside or 0
    return Volume(values, onto.ijk_to_ras_mm)


def _resample_oblique(source: Volume, onto: Grid, outside: float | None) -> Volume:
    mode = "nearest" if outside is None else "grid-constant"
    matrix = (onto.steps_ras_mm @ np.linalg.inv(source.grid.steps_ras_mm)).T
    offset = source.grid.to_kji(onto.to_ras_mm([0, 0, 0]))
    values = ndimage.affine_transform(
        source.voxels, matrix, offset, onto.shape, order=1, mode=mode, cval=outside or 0
    )
    return Volume(values, onto.ijk_to_ras_mm)
