"""Lifting a real effusion off one patient's back and laying it on another's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from thoraxai.imaging.volume import Array, Mask
from thoraxai.pleura.hemithorax import Hemithorax


def _back_wall_rows(side: Hemithorax) -> Array:
    """For each slice and column, the row of the posterior pleura, smoothed."""
    present = side.cavity.any(axis=1)
    rows = side.cavity.shape[1] - 1 - side.cavity[:, ::-1].argmax(axis=1)
    nearest = ndimage.distance_transform_edt(~present, return_distances=False, return_indices=True)
    return np.asarray(ndimage.gaussian_filter(rows[tuple(nearest)].astype(np.float32), (0.5, 1.5)))


@dataclass(frozen=True, eq=False)
class Graft:
    """A real effusion, with J counted forwards from the posterior pleura.

    Attributes:
        inside_mm: Its shape: the distance to the lung, positive in the fluid.
        hu: Its own values, continued beyond its edge.
    """

    inside_mm: Array
    hu: Array

    @staticmethod
    def lift(side: Hemithorax, hu: Array, fluid: Mask) -> "Graft":
        """Take the effusion from one side; `hu` and `fluid` are views of that side."""
        inside_mm = side.distance_mm(~(side.cavity & ~fluid)) - side.distance_mm(~fluid)
        pure = fluid & (np.abs(hu) < 50)
        nearest = ndimage.distance_transform_edt(~pure, return_distances=False, return_indices=True)
        # Mirrored in the edge rather than smeared from it, so that the grain carries on.
        mirrored = tuple(
            np.clip(2 * index - own, 0, size - 1)
            for index, own, size in zip(nearest, np.indices(hu.shape), hu.shape, strict=True)
        )
        texture_hu = np.where(pure[mirrored], hu[mirrored], hu[tuple(nearest)])
        k, j, i = np.indices(hu.shape, np.float32)
        flat = [k, _back_wall_rows(side)[:, None] - j, i]
        return Graft(_sample(inside_mm / 1.5, flat, 1), _sample(texture_hu, flat, 0))

    def fitted(self, side: Hemithorax, depth_scale: float) -> tuple[Array, Array]:
        """Shape and values stretched over another side, `depth_scale` times as deep."""
        k, j, i = np.indices(side.cavity.shape, np.float32)
        stretch = np.divide(self.hu.shape, side.cavity.shape)
        depth = (_back_wall_rows(side)[:, None] - j) / depth_scale
        flat = [k * stretch[0], depth, i * stretch[2]]
        return _sample(self.inside_mm, flat, 1), _sample(self.hu, flat, 0)


def _sample(values: Array, indices: list[Any], order: int) -> Array:
    return np.asarray(
        ndimage.map_coordinates(values, indices, np.float32, order=order, mode="nearest")
    )
