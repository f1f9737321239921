"""One side of a real chest, as the canvas on which training examples are simulated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from thoraxai.imaging.anatomy import IN_PLANE, components, lung_mask, midline, up_to_last
from thoraxai.imaging.volume import Array, Box, Mask, Volume, bounding_box

PLEURA_HU = -300
"""Where the blurred edge between lung and chest wall is taken to lie."""


@dataclass(frozen=True, eq=False)
class Hemithorax:
    """A pleural cavity within `box` of an upright chest.

    Every array is viewed so that I runs from the midline outwards, on either side.
    """

    box: Box
    is_right: bool
    cavity: Mask
    spacing_mm: Array

    def view(self, chest_voxels: Array) -> Array:
        """This side's part of an array on the chest's grid. Writing to it changes that array."""
        part = chest_voxels[self.box]
        return part[..., ::-1] if self.is_right else part

    def to_chest_kji(self, kji: ArrayLike) -> Array:
        """An index into this side's arrays as an index into the chest's."""
        index: Array = np.array(kji, float)
        if self.is_right:
            index[2] = self.cavity.shape[2] - 1 - index[2]
        return np.asarray(index + [side.start for side in self.box])

    @property
    def extent_mm(self) -> Array:
        """The size of `box`."""
        return np.multiply(self.cavity.shape, self.spacing_mm)

    @cached_property
    def position_mm(self) -> list[Array]:
        """Height above the base, depth from the front and distance from the midline."""
        indices: tuple[Array, ...] = np.indices(self.cavity.shape, np.float32, sparse=True)
        return [index * float(step) for index, step in zip(indices, self.spacing_mm, strict=True)]

    @cached_property
    def envelope(self) -> Mask:
        """The cavity with what bulges into it: the dome of the diaphragm and the mediastinum."""
        from_front = np.logical_or.accumulate(self.cavity, axis=1)
        from_back = up_to_last(self.cavity, 1)
        from_side = up_to_last(self.cavity, 2)
        return np.asarray((from_front | from_side) & from_back)

    @cached_property
    def beneath_dome(self) -> Mask:
        """The top of the abdomen: inside the envelope, with lung above and none below."""
        lung_above = up_to_last(self.cavity, 0)
        lower_half = self.position_mm[0] < self.position_mm[0].max() / 2
        return np.asarray(self.envelope & lung_above & (self.base_distance_mm == 0) & lower_half)

    @cached_property
    def pleura_distance_mm(self) -> Array:
        """Distance to the edge of the cavity: positive inside, negative outside."""
        return self.distance_mm(self.cavity) - self.distance_mm(~self.cavity)

    @cached_property
    def wall_distance_mm(self) -> Array:
        """Distance to the ribs and the back, along which fluid climbs."""
        behind = up_to_last(self.cavity, 1)
        beside = up_to_last(self.cavity, 2)
        return self.distance_mm(behind & beside)

    @cached_property
    def base_distance_mm(self) -> Array:
        """Height above the diaphragm."""
        return np.cumsum(self.cavity, axis=0, dtype=np.float32) * float(self.spacing_mm[0])

    def distance_mm(self, mask: Mask) -> Array:
        """For each voxel of `mask`, the distance to the nearest voxel outside it."""
        return np.asarray(ndimage.distance_transform_edt(mask, self.spacing_mm), np.float32)

    def ripples(self, rng: np.random.Generator, wavelength_mm: float) -> Array:
        """A smooth random field with a spread of about one."""
        knots = np.ceil(self.extent_mm / wavelength_mm).astype(int)
        field = rng.standard_normal(knots + 2, np.float32)
        for axis, (size, step) in enumerate(zip(self.cavity.shape, self.spacing_mm, strict=True)):
            apart = np.arange(size)[:, None] * step / wavelength_mm - np.arange(field.shape[axis])
            weights = np.exp(-((apart + 0.5) ** 2), dtype=np.float32)
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
        return np.ascontiguousarray(field)


def find_hemithoraces(chest: Volume, body: Mask, fluid: Mask) -> list[Hemithorax]:
    """The sides of an upright chest that have a lung. Any real `fluid` is part of the cavity."""
    space = lung_mask(chest, body, PLEURA_HU) | fluid
    spacing_mm = chest.grid.spacing_mm
    leftward_mm = (np.arange(space.shape[2]) - midline(chest, body)[:, None, None]) * spacing_mm[2]

    # Erosion cuts the airways off the lungs; they are then the small islands near the midline.
    cores, sizes = components(ndimage.binary_erosion(space, IN_PLANE, 3), IN_PLANE)
    islands = (sizes > 0) & (sizes * spacing_mm[1] * spacing_mm[2] < 300)
    space &= ~ndimage.binary_dilation(islands[cores] & (np.abs(leftward_mm) < 30), IN_PLANE, 5)

    sides = []
    for is_right in (True, False):
        numbers, sizes = components(space & ((leftward_mm < 0) == is_right))
        lung = (numbers == sizes.argmax()) & (numbers > 0)
        box = bounding_box(lung, (3, 8, 8))
        if box is None or sizes.max() * chest.grid.voxel_ml < 400:
            continue
        cavity = ndimage.binary_fill_holes(ndimage.binary_closing(lung[box], IN_PLANE, 3), IN_PLANE)
        cavity |= lung[box]
        cavity = np.ascontiguousarray(cavity[..., ::-1]) if is_right else cavity
        sides.append(Hemithorax(box, is_right, cavity, spacing_mm))
    return sides
