"""The form's shape and contour, from the outline alone.

The paper's radiologists judged both by eye. These definitions and their limits are ours.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from thoraxai.imaging.volume import Array

ROUND_UP_TO_ELONGATION = 1.25
CONVEX_FROM_SOLIDITY = 0.93
SMOOTH_UP_TO_MM = 2.5
SMOOTHING_MM = 4.0
PIXEL_STEPS_MM = 1.0
"""Detail below this is the outline's pixels, and no part of the contour."""


@dataclass(frozen=True)
class Outline:
    """The geometry of an outline.

    Attributes:
        elongation: The longest of its principal axes over the shortest.
        solidity: Its volume over that of its convex hull.
        roughness_mm: How far the roughest 1% of its surface lies from the smoothed surface.
    """

    elongation: float
    solidity: float
    roughness_mm: float

    @property
    def contour(self) -> str:
        """`smooth` or `irregular`."""
        return "smooth" if self.roughness_mm <= SMOOTH_UP_TO_MM else "irregular"

    @property
    def shape(self) -> str:
        """`round` or `oval` if it is convex; else `lobulated` or `irregular`, by its contour."""
        if self.solidity >= CONVEX_FROM_SOLIDITY:
            return "round" if self.elongation <= ROUND_UP_TO_ELONGATION else "oval"
        return "lobulated" if self.contour == "smooth" else "irregular"


def measure_outline(share: Array, voxel_mm: float, slice_mm: float) -> Outline | None:
    """Measure a lesion's share of each cubic voxel of an upright grid. None if it is too thin."""
    steps_mm = np.array([max(slice_mm / 2, PIXEL_STEPS_MM), PIXEL_STEPS_MM, PIXEL_STEPS_MM])
    soft = ndimage.gaussian_filter(share, steps_mm / voxel_mm)
    inside, surface = soft >= 0.5, _surface_points(soft)
    once = ndimage.gaussian_filter(soft, SMOOTHING_MM / voxel_mm, truncate=3)
    # Adding back the blurred difference keeps a smooth surface from shrinking.
    smoothed = once + ndimage.gaussian_filter(soft - once, SMOOTHING_MM / voxel_mm, truncate=3)
    if not inside.any() or smoothed.max() < 0.75:
        return None
    apart = spatial.KDTree(_surface_points(smoothed)).query(surface)[0]
    variances = np.linalg.eigvalsh(np.cov(np.argwhere(inside).T))
    return Outline(
        elongation=round(float(np.sqrt(variances[-1] / variances[0])), 2),
        solidity=round(min(float(inside.sum() / spatial.ConvexHull(surface).volume), 1.0), 3),
        roughness_mm=round(float(np.percentile(apart, 99) * voxel_mm), 1),
    )


def _surface_points(values: Array) -> Array:
    """Where the values cross one half between neighbouring voxels."""
    points = []
    for step in np.eye(3, dtype=int):
        before = np.argwhere(np.diff(values >= 0.5, axis=step.argmax()))
        first, second = values[tuple(before.T)], values[tuple((before + step).T)]
        points.append(before + ((0.5 - first) / (second - first))[:, None] * step)
    return np.concatenate(points)
