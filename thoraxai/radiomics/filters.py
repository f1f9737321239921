"""The sixteen image types, each computed only inside the lesion's bounding box.

The linear filters are separable, so each pass is one matrix product.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from thoraxai.imaging.volume import Array, Box, Mask

LOG_SIGMAS_MM = (1.0, 2.0)
WAVELET_BANDS = tuple(map("".join, product("LH", repeat=3)))
"""Low or high pass along I, J and K, in that order."""

IMAGE_TYPES = (
    "original",
    *(f"log-sigma-{sigma_mm:.1f}-mm-3D".replace(".", "-") for sigma_mm in LOG_SIGMAS_MM),
    *(f"wavelet-{band}" for band in WAVELET_BANDS),
    *("square", "squareroot", "logarithm", "exponential", "gradient"),
)

# The taps for the voxels from two before to three after.
COIFLET_LOW = ([1, 5, 14, 14, 1, -3] + np.sqrt(7) * np.array([-1, 1, 2, -2, -1, 1])) / np.sqrt(512)
COIFLET_HIGH = COIFLET_LOW[::-1] * [1, -1, 1, -1, 1, -1]

# Deriche's fit of two damped waves to a Gaussian and to its second derivative, as ITK uses it.
WAVE_EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
GAUSSIAN_AMPLITUDES = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
CURVATURE_AMPLITUDES = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
WAVE_REACH_SIGMAS = 35


def filtered_values(image: Array, box: Box, mask: Mask) -> Iterator[Array]:
    """For each of `IMAGE_TYPES`, the values under `mask`, which covers `box` of a 1 mm image."""
    inside = np.flatnonzero(mask)
    original = image[box].take(inside)
    yield original
    for sigma_mm in LOG_SIGMAS_MM:
        yield _laplacian_of_gaussian(image, box, sigma_mm).take(inside).astype(float)
    for band in _wavelet_bands(image, box):
        yield band.take(inside)
    yield from _remapped(original, max(image.max(), -image.min(), 1.0))
    yield _gradient_magnitude(image, box).take(inside).astype(float)


def _remapped(values: Array, peak: float) -> Iterator[Array]:
    """The square, square root, logarithm and exponential, each scaled to keep the peak."""
    size = np.abs(values)
    yield values * values / peak
    yield np.copysign(np.sqrt(size * peak), values)
    yield np.copysign(np.log1p(size) * (peak / np.log1p(peak)), values)
    yield np.exp(values * (np.log(peak) / peak))


def _gradient_magnitude(image: Array, box: Box) -> Array:
    def moved(axis: int, step: int) -> Array:
        side = slice(box[axis].start + step, box[axis].stop + step)
        return image[(*box[:axis], side, *box[axis + 1 :])]

    squares = sum((moved(axis, 1) - moved(axis, -1)) ** 2 for axis in (2, 1, 0))
    return np.asarray(np.sqrt(squares) / 2, np.float32)


def _wavelet_bands(image: Array, box: Box) -> Iterator[Array]:
    """One level of the undecimated Coiflet-1 transform."""
    near = image[tuple(slice(side.start - 2, side.stop + 3) for side in box)]
    for rows in _low_and_high(near, 2):
        for planes in _low_and_high(rows, 1):
            yield from _low_and_high(planes, 0)


def _low_and_high(values: Array, axis: int) -> Iterator[Array]:
    """Filter by way of the steps between voxels, and lose five voxels of length.

    An even area then gives exactly 0, which is a bin edge, and not rounding noise on both sides.
    """
    steps = np.diff(values, axis=axis)
    low, high = _wavelet_operators(steps.shape[axis])
    smooth = _apply(low, steps, axis)
    smooth += np.sqrt(2) * values[(slice(None),) * axis + (slice(5, None),)]
    yield smooth
    yield _apply(high, steps, axis)


@lru_cache(maxsize=32)
def _wavelet_operators(size: int) -> list[Array]:
    return [
        _operator(-np.cumsum(taps)[:-1], np.arange(5), size)[:-4]
        for taps in (COIFLET_LOW, COIFLET_HIGH)
    ]


def _laplacian_of_gaussian(image: Array, box: Box, sigma_mm: float) -> Array:
    """Rounded to float32 after each pass as in ITK, so that every voxel falls in the same bin."""
    total = np.zeros([side.stop - side.start for side in box], np.float32)
    for curved in (2, 1, 0):
        values = image
        for axis in (curved, *(other for other in (2, 1, 0) if other != curved)):
            operator = _gaussian_operators(image.shape[axis], sigma_mm)[axis == curved]
            values = _apply(operator[box[axis]], values, axis).astype(np.float32)
        total += values
    return total


@lru_cache(maxsize=32)
def _gaussian_operators(size: int, sigma_mm: float) -> tuple[Array, Array]:
    """Smoothing, and its second derivative times sigma squared."""
    reach = int(WAVE_REACH_SIGMAS * sigma_mm)
    offsets = np.arange(-reach, reach + 1)
    waves = np.exp(np.abs(offsets)[:, None] / sigma_mm * WAVE_EXPONENTS)
    smooth, curve = (waves @ GAUSSIAN_AMPLITUDES).real, (waves @ CURVATURE_AMPLITUDES).real
    smooth /= smooth.sum()
    curve -= curve.sum() * smooth
    curve *= 2 * sigma_mm**2 / (curve @ offsets**2)
    return _operator(smooth, offsets, size), _operator(curve, offsets, size)


def _operator(taps: Array, offsets: Array, size: int) -> Array:
    """The matrix that weighs the voxels at `offsets` by `taps`, where the ends of a line go on."""
    rows = np.arange(size)[:, None]
    cells = rows * size + (rows + offsets).clip(0, size - 1)
    return np.bincount(cells.ravel(), np.tile(taps, size), size * size).reshape(size, size)


def _apply(operator: Array, values: Array, axis: int) -> Array:
    values = np.ascontiguousarray(values, float)
    if axis == 0:
        return np.asarray(operator @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
    if axis == 1:
        return np.asarray(operator @ values)
    rows = values.reshape(-1, values.shape[2])
    return np.asarray(rows @ operator.T).reshape(*values.shape[:2], -1)
