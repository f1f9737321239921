"""Where the lungs and the spine lie in a chest, and how much of it the scan shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from thoraxai.imaging.anatomy import IN_PLANE, body_mask, components, lung_mask, midline
from thoraxai.imaging.volume import Array, Mask, Volume, bounding_box

STRIDE = 2
"""Landmarks need only every second row and column."""
CUT_FROM_MM2 = 4000


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Of a chest from `anatomy.upright_chest`. Masks are on every `STRIDE`-th row and column."""

    chest: Volume

    @cached_property
    def lungs(self) -> Mask:
        """Aerated lung, without the foam of a couch that the body mask may have taken in."""
        numbers, sizes = components(lung_mask(self._sparse, self._body))
        rows = np.broadcast_to(np.arange(numbers.shape[1])[:, None], numbers.shape)
        middle_rows = np.bincount(numbers.ravel(), rows.ravel()) / np.maximum(sizes, 1)
        tissue_rows = rows[self._body & (self._sparse.voxels > -200)]
        return np.asarray(((sizes > 0) & (middle_rows < np.percentile(tissue_rows, 95)))[numbers])

    @cached_property
    def leftward_mm(self) -> Array:
        """For each slice and column of the chest, how far it lies to the left of the spine."""
        spine_columns = STRIDE * midline(self._sparse, self._body)[:, None] - 0.5
        columns = np.arange(self.chest.voxels.shape[2])
        return np.asarray((columns - spine_columns) * self.chest.grid.spacing_mm[2])

    @cached_property
    def missing_ends(self) -> list[str]:
        """`bases`, `apices` or both, where lung fills much of the last slice."""
        areas = self.lungs.sum(axis=(1, 2))
        return [end for end, k in (("bases", 0), ("apices", -1)) if areas[k] > areas.max() / 4]

    @cached_property
    def lungs_leave_the_field(self) -> bool:
        """Whether the field of view cuts through lung, so that no chest wall lies beyond it."""
        exposed = self.lungs & ~ndimage.binary_erosion(self._body, IN_PLANE[1:2], 2)
        return bool(exposed.sum() * self._sparse.grid.spacing_mm[:2].prod() > CUT_FROM_MM2)

    @cached_property
    def lies_on_side(self) -> bool:
        """Whether the body is deeper than wide, as when the header misstates the position."""
        box = bounding_box(self._body)
        return box is not None and box[1].stop - box[1].start > 1.1 * (box[2].stop - box[2].start)

    @cached_property
    def _sparse(self) -> Volume:
        matrix = self.chest.ijk_to_ras_mm @ np.diag([STRIDE, STRIDE, 1, 1])
        return Volume(np.ascontiguousarray(self.chest.voxels[:, ::STRIDE, ::STRIDE]), matrix)

    @cached_property
    def _body(self) -> Mask:
        return body_mask(self._sparse)
