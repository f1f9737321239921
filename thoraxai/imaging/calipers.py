"""A lesion's diameters, placed as a radiologist would place calipers."""

from dataclasses import dataclass

import numpy as np
from scipy import spatial

from thoraxai.imaging.resampling import reorient
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Grid, Volume

Point = tuple[float, float, float]
STEP_MM = 0.05


@dataclass(frozen=True)
class Caliper:
    """A line between two points."""

    start_ras_mm: Point
    end_ras_mm: Point

    @staticmethod
    def between(start_ras_mm: Array, end_ras_mm: Array) -> "Caliper":
        """From any two sequences of three numbers, to a hundredth of a millimetre."""
        start, end = np.round([start_ras_mm, end_ras_mm], 2).tolist()
        return Caliper(tuple(start), tuple(end))

    @property
    def length_mm(self) -> float:
        """The distance between its ends."""
        return float(np.linalg.norm(np.subtract(self.end_ras_mm, self.start_ras_mm)))


@dataclass(frozen=True)
class Diameters:
    """Three diameters of one lesion.

    Attributes:
        long: The longest line across it in any axial slice.
        short: The longest line across it in that slice at a right angle to `long`.
        craniocaudal_mm: Its extent from foot to head.
    """

    long: Caliper
    short: Caliper
    craniocaudal_mm: float


def measure_diameters(segment: Segment, grid: Grid) -> Diameters:
    """Measure a segment that is not empty. Its edge lies halfway between voxel centres."""
    upright = reorient(Volume(segment.mask, grid.crop(segment.box).ijk_to_ras_mm))
    chords = [
        (_longest_chord(edge), edge, plane.sum())
        for k, plane in enumerate(upright.voxels)
        if plane.any()
        for edge in [upright.grid.to_ras_mm(np.insert(_edge_points(plane), 0, k, axis=1))]
    ]
    (start, end), edge, _ = max(
        chords, key=lambda one: (round(float(np.linalg.norm(np.subtract(*one[0]))), 3), one[2])
    )
    heights_mm = upright.grid.to_ras_mm(np.argwhere(upright.voxels))[:, 2]
    return Diameters(
        Caliper.between(start, end),
        _widest_across(edge, start, end, np.cross(*upright.grid.steps_ras_mm[1:])),
        float(np.ptp(heights_mm) + abs(upright.grid.steps_ras_mm[0, 2])),
    )


def _edge_points(plane: Array) -> Array:
    """The middles of the pixel sides between inside and outside, as J and I."""
    padded = np.pad(plane, 1)
    between_rows = np.argwhere(padded[1:] != padded[:-1]) - (0.5, 1)
    between_columns = np.argwhere(padded[:, 1:] != padded[:, :-1]) - (1, 0.5)
    points = np.concatenate([between_rows, between_columns])
    return np.asarray(points[spatial.ConvexHull(points).vertices])


def _longest_chord(points: Array) -> tuple[Array, Array]:
    distances = spatial.distance.cdist(points, points).round(3)
    first, second = np.unravel_index(distances.argmax(), distances.shape)
    return points[first], points[second]


def _widest_across(hull: Array, start: Array, end: Array, normal: Array) -> Caliper:
    """The longest chord of a convex polygon at a right angle to the line from start to end."""
    along = (end - start) / np.linalg.norm(end - start)
    across = np.cross(normal / np.linalg.norm(normal), along)
    x, y = (hull - start) @ along, (hull - start) @ across
    stations = np.arange(0, x.max(), STEP_MM)
    lower, upper = (
        np.interp(stations, x[side][order], y[side][order])
        for side in (y <= 1e-6, y >= -1e-6)
        for order in [np.argsort(x[side])]
    )
    widths = (upper - lower).round(3)
    widest = np.flatnonzero(widths == widths.max())
    middle = widest[len(widest) // 2]
    foot = start + stations[middle] * along
    return Caliper.between(foot + lower[middle] * across, foot + upper[middle] * across)
