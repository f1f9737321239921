"""The front of the mediastinum: the room a thymic mass can grow into, and what hems it in.

Everything is found from HU alone, and is only as exact as inserting a mass needs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.errors import RefusalError
from thoraxai.imaging.anatomy import (
    AIR_HU,
    BONE_ABOVE_HU,
    CT_RANGE_HU,
    IN_PLANE,
    body_mask,
    components,
    lung_mask,
    upright_chest,
)
from thoraxai.imaging.resampling import reorient, resample, respace
from thoraxai.imaging.volume import Array, Grid, Mask, Volume, bounding_box

SLICE_MM = 2.5
PIXEL_MM = 1.5
KEPT_PIXELS_FROM_MM = 1.15
"""Pixels this large are copied: resampling them would print a moiré on the noise."""
SURVEY_SPACING_MM = (5.0, 4.0, 4.0)
PREVASCULAR_BELOW_APEX_MM = (45.0, 115.0)
"""From the aortic arch to the base of the heart, by eye on 23 adult chests."""
SPINE_DEPTH_MM = 65
"""From the front of the vertebrae to the back of the lungs."""
SOLID_ABOVE_HU = -20
ENHANCED_ABOVE_HU = 75
SMALLEST_VESSELS_ML = 30
NO_MEDIASTINUM = "No anterior mediastinum was found. Choose a CT that covers the whole chest."


@dataclass(frozen=True, eq=False)
class Mediastinum:
    """One chest, ready to receive masses. Masks and distances lie on the upright `grid`.

    Attributes:
        slabs: The scan in its own slice thickness, each slab a whole number of `grid` slices.
        grid: About 2.5 x 1.5 x 1.5 mm.
        vessels: Heart and great vessels, with any other solid tissue that adjoins them.
        vessel_distance_mm: To the vessels and what lies behind them; negative inside.
        wall_distance_mm: To the chest wall and sternum; negative inside.
        pleura_distance_mm: From within the lungs to the mediastinum, its fat included.
        wall_rows: For each slice and column, the row at which the front wall ends.
        spine_row: Nothing behind this row may move.
        sternum_column: The middle of the sternum.
        prevascular_slices: The lowest and highest slice for the centre of a mass.
        blood_hu: Typical attenuation of the great vessels.
        noise_hu: Standard deviation of the noise in them.
        noise_correlation: Of that noise between neighbouring pixels.
    """

    slabs: Volume
    grid: Grid
    vessels: Mask
    vessel_distance_mm: Array
    wall_distance_mm: Array
    pleura_distance_mm: Array
    wall_rows: Array
    spine_row: int
    sternum_column: int
    prevascular_slices: tuple[int, int]
    blood_hu: float
    noise_hu: float
    noise_correlation: float

    @property
    def enhanced(self) -> bool:
        """Whether contrast medium was given."""
        return self.blood_hu > ENHANCED_ABOVE_HU

    @property
    def slices_per_slab(self) -> int:
        """How many slices of `grid` make one of the scan's."""
        return int(self.grid.shape[0] // len(self.slabs.voxels))

    @staticmethod
    def of(ct: Volume) -> "Mediastinum":
        """Crop a chest and find its landmarks.

        Raises:
            RefusalError: If the scan does not show the lungs with the great vessels between them.
        """
        slabs, lungs, apex_ras_mm, spine_ras_mm = _front_of_chest(ct)
        slab_mm, *pixel_mm = slabs.grid.spacing_mm
        per_slab = round(slab_mm / SLICE_MM)
        grid = respace(slabs.grid, (slab_mm / per_slab, *pixel_mm))
        hu, spacing_mm = resample(slabs, grid).voxels, grid.spacing_mm
        lung = (resample(lungs, grid).voxels > 0.2) & (hu < -400)
        below_apex = np.divide(PREVASCULAR_BELOW_APEX_MM, spacing_mm[0])
        highest, lowest = np.maximum(grid.to_kji(apex_ras_mm)[0] - below_apex, 0).astype(int)
        level = slice(lowest, highest + 1)
        spine_row = int(np.clip(grid.to_kji(spine_ras_mm)[1], 1, grid.shape[1]))

        wall_rows = _wall_rows(hu, lung, spacing_mm)
        depth_mm = (np.arange(grid.shape[1])[:, None] - wall_rows[:, None]) * spacing_mm[1]
        vessels = _vessels(hu, depth_mm, spine_row, grid)
        core = ndimage.binary_erosion(vessels[level], IN_PLANE, 4)
        if core.sum() * grid.voxel_ml < SMALLEST_VESSELS_ML:
            raise RefusalError(NO_MEDIASTINUM)
        wall = (depth_mm < 0) | ((depth_mm < 8) & (hu > BONE_ABOVE_HU / 2) & ~vessels)
        behind_vessels = np.logical_or.accumulate(vessels, axis=1) & ~lung
        between_lungs = ndimage.binary_opening((hu > -400) & (depth_mm > 4), IN_PLANE[1:2], 2)
        in_slabs = np.zeros(slabs.voxels.shape, bool)
        in_slabs[np.arange(lowest, highest + 1) // per_slab] = core
        noise_hu, noise_correlation = _noise(slabs.voxels, in_slabs)
        return Mediastinum(
            slabs=slabs,
            grid=grid,
            vessels=vessels,
            vessel_distance_mm=_distance_mm(behind_vessels, spacing_mm),
            wall_distance_mm=_distance_mm(wall, spacing_mm),
            pleura_distance_mm=_distance_mm(between_lungs | vessels, spacing_mm),
            wall_rows=wall_rows,
            spine_row=spine_row,
            sternum_column=_sternum_column(hu[level], depth_mm[level], spacing_mm[2]),
            prevascular_slices=(int(lowest), int(highest)),
            blood_hu=float(np.median(hu[level][core])),
            noise_hu=noise_hu,
            noise_correlation=noise_correlation,
        )


def _front_of_chest(ct: Volume) -> tuple[Volume, Volume, Array, Array]:
    """The crop, a coarse lung mask, and points level with the lung apex and the spine's front."""
    survey = upright_chest(ct, SURVEY_SPACING_MM)
    lungs = lung_mask(survey, body_mask(survey))
    # The opening drops the trachea and the foam of a couch, which would stretch the box.
    box = bounding_box(ndimage.binary_opening(lungs, IN_PLANE, 3))
    if box is None:
        raise RefusalError(NO_MEDIASTINUM)
    areas = lungs.sum(axis=(1, 2))
    apex = np.flatnonzero(areas > 0.15 * areas.max())[-1]
    middle = (box[2].start + box[2].stop - 1) / 2
    front_ras_mm, back_ras_mm = survey.grid.to_ras_mm(
        [[apex, box[1].start, middle], [apex, box[1].stop, middle]]
    )

    ct = reorient(ct)
    own_mm = ct.grid.spacing_mm
    pixel_mm = np.where(own_mm[1:] < KEPT_PIXELS_FROM_MM, PIXEL_MM, own_mm[1:])
    spacing_mm = np.array([max(own_mm[0], SLICE_MM), *pixel_mm])
    # Starting on one of the scan's voxels, so that equal spacings copy and do not blur.
    corner_kji = ct.grid.to_kji(np.add(front_ras_mm, (170, 50, -210))).round().clip(0)
    beyond_kji = ct.grid.to_kji(np.add(front_ras_mm, (-170, -170, 40))).round()
    extent_mm = (np.minimum(beyond_kji, np.subtract(ct.grid.shape, 1)) - corner_kji) * own_mm
    grid = Grid.from_steps(
        tuple(np.floor(extent_mm / spacing_mm + 1e-3) + 1),
        survey.grid.steps_ras_mm * (spacing_mm / survey.grid.spacing_mm)[:, None],
        ct.grid.to_ras_mm(corner_kji),
    )
    slabs = resample(ct, grid, outside=AIR_HU, within=CT_RANGE_HU)
    spine_ras_mm = np.add(back_ras_mm, (0, SPINE_DEPTH_MM, 0))
    return slabs, survey.with_voxels(lungs), front_ras_mm, spine_ras_mm


def _wall_rows(hu: Array, lung: Mask, spacing_mm: Array) -> Array:
    """The inner face of the front wall: a bridge from lung to lung, drawn to the nearest edge."""
    row_count = hu.shape[1]
    fronts = np.where(lung.any(axis=1), lung.argmax(axis=1), row_count).astype(np.float32)
    across_mm = np.arange(-60, 61) * spacing_mm[2]
    arch = -(across_mm[None] ** 2) / 500 / spacing_mm[1]
    # Padding lets the arch rest beyond the crop, so that it follows the steep side walls.
    padded = np.pad(fronts, ((0, 0), (60, 60)), constant_values=row_count)
    bridge = ndimage.grey_opening(padded, structure=arch)[:, 60:-60]
    bridge = ndimage.gaussian_filter(bridge, 1)

    offsets = np.arange(-round(24 / spacing_mm[1]), round(9 / spacing_mm[1]))[:, None]
    rows = (bridge.round().astype(int)[:, None] + offsets).clip(0, row_count - 1)
    flattened = np.take_along_axis(hu, rows, axis=1).clip(-250, 150)
    fall = -ndimage.gaussian_filter(flattened, (1.5, 0.8, 3), order=(0, 1, 0))
    score = (fall + 3) * np.exp(-((offsets * spacing_mm[1] / 20) ** 2))
    shift = ndimage.median_filter(offsets[score.argmax(axis=1), 0], (5, 9))
    return np.asarray(ndimage.gaussian_filter(bridge + shift, 1), np.float32)


def _vessels(hu: Array, depth_mm: Array, spine_row: int, grid: Grid) -> Mask:
    """Solid tissue between wall and spine that is thicker than lung vessels or thymic strands."""
    solid = (ndimage.gaussian_filter(hu, (0, 0.5, 0.5)) > SOLID_ABOVE_HU) & (depth_mm > 1)
    solid[:, spine_row:] = False
    core = ndimage.binary_erosion(solid & (depth_mm > 3), IN_PLANE[1:2], 3)
    numbers, sizes = components(core)
    core &= (sizes > sizes.max() / 10)[numbers]
    return np.asarray(ndimage.binary_dilation(core, IN_PLANE[1:2], 5, mask=solid))


def _distance_mm(mask: Mask, spacing_mm: Array) -> Array:
    """Smooth distance to a mask's surface. Inside, only the first few millimetres are told."""
    distance_mm = ndimage.distance_transform_edt(~mask, spacing_mm).astype(np.float32)
    distance_mm -= spacing_mm[1] / 2
    distance_mm[ndimage.binary_erosion(mask, IN_PLANE[1:2], border_value=1)] = -3
    return np.asarray(ndimage.gaussian_filter(distance_mm, (0.6, 0.8, 0.8)))


def _sternum_column(hu: Array, depth_mm: Array, pixel_mm: float) -> int:
    bone = ((hu > BONE_ABOVE_HU) & (depth_mm < 0) & (depth_mm > -25)).sum(axis=(0, 1))
    off_centre_mm = (np.arange(len(bone)) - len(bone) / 2) * pixel_mm
    profile = ndimage.gaussian_filter1d(bone + 1.0, 12 / pixel_mm)
    return int((profile * np.exp(-((off_centre_mm / 50) ** 2))).argmax())


def _noise(hu: Array, core: Mask) -> tuple[float, float]:
    """Its size and its correlation between neighbours, from differences that edges do not sway."""
    near_hu, far_hu = (
        np.mean([np.median(np.abs(hu - np.roll(hu, lag, axis))[core]) for axis in (1, 2)]) / 0.954
        for lag in (1, 2)
    )
    return float(far_hu), float(np.clip(1 - (near_hu / max(far_hu, 1e-3)) ** 2, 0, 0.65))
