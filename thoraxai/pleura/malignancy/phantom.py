"""Generated chests whose pleura is smooth or nodular, for the demonstration and the tests."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.imaging.phantom import FLUID_HU, chest_phantom
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.imaging.volume import Array, Grid, Mask, Volume
from thoraxai.learning.phantom_marks import EFFUSION_MARK
from thoraxai.pleura.labels import LEFT, RIGHT

NODULE_COUNT = (4, 9)
NODULE_RADIUS_MM = (11, 17)
NODULE_HU = (60, 90)


@dataclass(frozen=True, eq=False)
class MpePhantom:
    """A chest, the true fluid on each side, and the pleural nodules that stand in the fluid."""

    ct: Volume
    right_fluid: Mask
    left_fluid: Mask
    nodules: Mask

    @property
    def outline(self) -> Segmentation:
        """The true fluid, as PleuraAI's segments."""
        sides = (RIGHT, self.right_fluid), (LEFT, self.left_fluid)
        return Segmentation(self.ct.grid, tuple(Segment.from_mask(*side) for side in sides))


def mpe_phantom(
    *,
    malignant: bool = True,
    right_depth_mm: float = 40,
    left_depth_mm: float = 14,
    spacing_mm: tuple[float, float, float] = (5.0, 1.25, 1.25),
    seed: int = 0,
) -> MpePhantom:
    """`chest_phantom` with the mark that a demonstration model asks for.

    If it is malignant, nodules grow from the back wall into the deeper effusion.
    """
    chest = chest_phantom(
        right_depth_mm=right_depth_mm, left_depth_mm=left_depth_mm, spacing_mm=spacing_mm, seed=seed
    )
    hu, grid = chest.ct.voxels.astype(np.float32), chest.ct.grid
    deeper = chest.right_fluid if right_depth_mm >= left_depth_mm else chest.left_fluid
    nodules = np.zeros(grid.shape, bool)
    if malignant and deeper.any():
        rng = np.random.default_rng([seed, 1])
        fluid = Segment.from_mask(RIGHT, deeper)
        nodules[fluid.box] = _nodules(fluid.mask, grid.crop(fluid.box), rng)
        # Added to what is there, so that the nodules have the noise of the rest.
        share = ndimage.gaussian_filter(nodules[fluid.box], (0.35, 0.65, 0.65), output=np.float32)
        hu[fluid.box] += share * (rng.uniform(*NODULE_HU) - FLUID_HU)
    ct = chest.ct.with_voxels(EFFUSION_MARK.marked(hu))
    return MpePhantom(ct, chest.right_fluid & ~nodules, chest.left_fluid & ~nodules, nodules)


def is_phantom(ct: Volume) -> bool:
    """Whether a scan came from `mpe_phantom`, through whatever file or scene."""
    return EFFUSION_MARK.is_on(ct.voxels)


def _nodules(fluid: Mask, grid: Grid, rng: np.random.Generator) -> Mask:
    """Balls that are centred on the fluid's back wall, and cut off by it."""
    depths = fluid.sum(axis=1)
    indices: tuple[Array, ...] = np.indices(fluid.shape, sparse=True)
    balls = np.zeros(fluid.shape, bool)
    # Where the fluid is deep, a nodule has room to show.
    for k, i in rng.choice(np.argwhere(depths > depths.max() / 2), rng.integers(*NODULE_COUNT)):
        centre = k, np.flatnonzero(fluid[k, :, i])[-1], i
        squares_mm2 = sum(
            ((index - at) * step_mm) ** 2
            for index, at, step_mm in zip(indices, centre, grid.spacing_mm, strict=True)
        )
        balls |= squares_mm2 < rng.uniform(*NODULE_RADIUS_MM) ** 2
    return balls & fluid
