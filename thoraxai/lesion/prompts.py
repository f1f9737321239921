"""What a reader gives to point out a lesion."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from thoraxai.cohort.readings import RoiBox
from thoraxai.imaging.neighbourhood import segment_points_ras_mm
from thoraxai.imaging.resampling import UPRIGHT_DIRECTIONS_RAS
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Grid


@dataclass(frozen=True)
class Prompt:
    """A click, or a box along the patient's axes with its size from right to left first."""

    center_ras_mm: tuple[float, ...]
    size_ras_mm: tuple[float, ...] | None = None

    @staticmethod
    def click(point_ras_mm: ArrayLike) -> "Prompt":
        """A point inside the lesion."""
        return Prompt(tuple(np.asarray(point_ras_mm, float).tolist()))

    @staticmethod
    def box(points_ras_mm: ArrayLike) -> "Prompt":
        """The box around some points, such as two opposite corners."""
        points = np.asarray(points_ras_mm, float).reshape(-1, 3)
        low, high = points.min(axis=0), points.max(axis=0)
        return Prompt(tuple(((low + high) / 2).tolist()), tuple((high - low).tolist()))

    @staticmethod
    def holding(box: RoiBox) -> "Prompt":
        """The box along the patient's axes that holds a reader's box."""
        return Prompt(box.center_ras_mm, tuple((box.size_mm @ np.abs(box.axes_ras)).tolist()))

    @staticmethod
    def around(segment: Segment, grid: Grid) -> "Prompt":
        """The box that just holds the voxels of a segment that is not empty."""
        centres = Prompt.box(segment_points_ras_mm(segment, grid))
        voxel_mm = np.abs(grid.steps_ras_mm).sum(axis=0)
        return Prompt(centres.center_ras_mm, tuple((centres.size_ras_mm + voxel_mm).tolist()))

    @property
    def extent_mm(self) -> Array:
        """The box's size along K, J and I of an upright grid; zero for a click."""
        return np.asarray(np.abs(UPRIGHT_DIRECTIONS_RAS) @ (self.size_ras_mm or (0.0, 0.0, 0.0)))

    @property
    def corners_ras_mm(self) -> Array:
        """The box's eight corners."""
        signs = np.array(list(product((-0.5, 0.5), repeat=3)))
        return np.asarray(self.center_ras_mm + signs * (self.size_ras_mm or 0.0))
