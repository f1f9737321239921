"""What a lesion is made of: solid, cystic and calcified parts, and how much it enhances.

The paper names the items and gives no limits. These are ours.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.imaging.volume import Array, Mask
from thoraxai.thymoma.form import QUARTERS

RIM_MM = 2.0
SMOOTHING_MM = 2.0
SMALLEST_CORE_ML = 0.25
ENHANCES_FROM_HU = 10
VESSEL_FROM_RISE_HU = 200
FLUID_UP_TO_HU = 20
FAT_UP_TO_HU = -40
HOMOGENEOUS_UP_TO_HU = 25
CALCIUM_HU = 130
CALCIUM_WITH_CONTRAST_HU = (200, 350)
"""Between these two, a bright spot on the enhanced scan may as well be a vessel."""
SMALLEST_CALCIUM_ML = 0.01
SMALLEST_SOLID_ML = 0.1


@dataclass(frozen=True)
class Tissue:
    """Measured away from the lesion's rim, where it mixes with its neighbours.

    Attributes:
        mean_hu: On the enhanced scan, without calcium.
        spread_hu: From the 5th to the 95th percentile of the same, smoothed.
        cystic_share: What does not enhance; without an unenhanced scan, what is as dark as fluid.
        has_solid_part: Whether the rest is large enough to measure.
        enhancement_hu: The solid part's median rise; None without it or an unenhanced scan.
        calcified: None if it cannot be told from contrast or from the bone next to the lesion.
    """

    mean_hu: float
    spread_hu: float
    cystic_share: float
    has_solid_part: bool
    enhancement_hu: float | None
    calcified: bool | None

    @property
    def cystic_percent(self) -> str:
        """The form's quarter."""
        return QUARTERS[max(round(100 * self.cystic_share) - 1, 0) // 25]

    @property
    def homogeneity(self) -> str:
        """`homogeneous` or `heterogeneous`."""
        return "homogeneous" if self.spread_hu <= HOMOGENEOUS_UP_TO_HU else "heterogeneous"


def measure_tissue(
    enhanced_hu: Array, unenhanced_hu: Array | None, inside: Mask, voxel_mm: float, slice_mm: float
) -> Tissue | None:
    """Measure on an upright grid of cubic voxels. None if the lesion is all rim."""
    voxel_ml = voxel_mm**3 / 1000
    core = _shrunk(inside, voxel_mm, slice_mm)
    if unenhanced_hu is None:
        bright, calcium = (enhanced_hu >= limit for limit in CALCIUM_WITH_CONTRAST_HU)
    else:
        bright = calcium = unenhanced_hu >= CALCIUM_HU
    soft = core & ~ndimage.maximum_filter(bright, 3)
    if soft.sum() * voxel_ml < SMALLEST_CORE_ML:
        return None

    def blurred(values: Array) -> Array:
        return np.asarray(ndimage.gaussian_filter(values, SMOOTHING_MM / voxel_mm, truncate=3))

    weights = blurred(soft.astype(np.float32))
    reached = inside & (weights > 1e-3)

    def smoothed(hu: Array) -> Array:
        """Averaged over the core alone, and carried from there into the rim."""
        return np.asarray(blurred(hu * soft) / np.maximum(weights, 1e-6))

    hu = smoothed(enhanced_hu)
    rise_hu = None if unenhanced_hu is None else smoothed(enhanced_hu - unenhanced_hu)
    solid = reached & (hu > FLUID_UP_TO_HU if rise_hu is None else rise_hu >= ENHANCES_FROM_HU)
    cystic = reached & ~solid & (hu > FAT_UP_TO_HU)
    solid_core = soft & _shrunk(solid, voxel_mm, slice_mm)
    if rise_hu is not None:
        solid_core &= rise_hu < VESSEL_FROM_RISE_HU
    has_solid_part = bool(solid_core.sum() * voxel_ml >= SMALLEST_SOLID_ML)
    enhancement_hu = None
    if unenhanced_hu is not None and has_solid_part:
        enhancement_hu = round(float(np.median((enhanced_hu - unenhanced_hu)[solid_core])), 1)

    calcified: bool | None = None
    if np.sum(calcium & core) * voxel_ml >= SMALLEST_CALCIUM_ML:
        calcified = True
    elif np.sum(bright & inside) * voxel_ml < SMALLEST_CALCIUM_ML:
        calcified = False
    return Tissue(
        mean_hu=round(float(enhanced_hu[soft].mean()), 1),
        spread_hu=round(float(np.ptp(np.percentile(hu[soft], [5, 95]))), 1),
        cystic_share=round(float(cystic.sum() / reached.sum()), 3),
        has_solid_part=has_solid_part,
        enhancement_hu=enhancement_hu,
        calcified=calcified,
    )


def _shrunk(mask: Mask, voxel_mm: float, slice_mm: float) -> Mask:
    """Without a rim, which is thicker across thick slices."""
    rim_mm = np.array([max(slice_mm * 0.6, RIM_MM), RIM_MM, RIM_MM])
    radii = np.maximum(rim_mm / voxel_mm, 1)
    offsets = np.ix_(*(np.arange(-int(radius), int(radius) + 1) / radius for radius in radii))
    ball = sum(offset**2 for offset in offsets) <= 1
    return np.asarray(ndimage.binary_erosion(mask, ball))
