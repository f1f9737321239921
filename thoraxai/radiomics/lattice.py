"""What texture needs to know of a mask, worked out once for all the image types."""

from itertools import product

import numpy as np

from thoraxai.imaging.volume import Array, Mask

DIRECTIONS_KJI = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
"""One of each opposite pair among a voxel's 26 neighbours."""


class Lattice:
    """A mask as one flat array, in which a step in any direction is a shift by a constant.

    Attributes:
        size: The flat array's length. Empty voxels keep rows and slices apart, and pad both ends.
        strides: The shifts to the next slice, row and voxel.
        shifts: The shift for each of `DIRECTIONS_KJI`.
        inside: Where the mask's voxels lie, in the order of the mask's own array.
        neighbour_counts: For each of them, how many of its 26 neighbours are in the mask.
        walks: For each direction that counts, positions that follow every line through the mask.
            A walk begins with an empty voxel, and has one after each stretch of the mask.
    """

    def __init__(self, mask: Mask) -> None:
        padded = np.pad(mask, ((2, 2), (0, 1), (0, 1)))
        occupied = padded.ravel()
        self.size = occupied.size
        self.strides = (padded[0].size, padded.shape[2], 1)
        self.shifts: list[int] = (DIRECTIONS_KJI @ self.strides).tolist()
        self.inside = np.flatnonzero(occupied)
        self.neighbour_counts = self.box_sums(occupied.view(np.uint8)) - 1
        walks = [_walk(occupied, shift) for shift in self.shifts]
        # PyRadiomics leaves out a direction in which no line meets the mask twice.
        self.walks = [
            walk
            for walk, direction in zip(walks, DIRECTIONS_KJI, strict=True)
            if len(walk) <= 2 * len(self.inside) or _has_two_in_line(mask, direction)
        ] or walks[:1]

    def box_sums(self, flat: Array) -> Array:
        """For each voxel of the mask, the sum over the 3 x 3 x 3 voxels around it."""
        for stride in self.strides:
            flat = flat[: -2 * stride] + flat[stride:-stride] + flat[2 * stride :]
        return flat.take(self.inside - sum(self.strides))


def _walk(occupied: Mask, shift: int) -> Array:
    rows = -(-len(occupied) // shift)
    visited = np.zeros(rows * shift, bool)
    visited[: len(occupied)] = occupied
    visited[shift : len(occupied)] |= occupied[:-shift]
    visited[0] = True
    positions = np.arange(rows * shift).reshape(rows, shift)
    return np.asarray(positions.T[visited.reshape(rows, shift).T])


def _has_two_in_line(mask: Mask, direction: Array) -> bool:
    kji = np.argwhere(mask)
    line_origins = kji - kji[:, [np.flatnonzero(direction)[0]]] * direction
    return len(np.unique(line_origins, axis=0)) < len(kji)
