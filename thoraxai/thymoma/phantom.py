"""A generated enhanced chest with an anterior mediastinal mass, for demonstration and tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import ndimage

from thoraxai.imaging.neighbourhood import centred_grid
from thoraxai.imaging.resampling import UPRIGHT_DIRECTIONS_RAS
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.imaging.volume import Array, Grid, Mask, Volume
from thoraxai.learning.phantom_marks import THYMOMA_MARK
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.labels import THYMOMA

CHEST_MM = (150.0, 260.0, 360.0)
STERNUM_BACK_MM = -81
SOLID_HU, FLUID_HU, FAT_HU, BLOOD_HU, BLOOD_RISE_HU = 45, 8, -95, 42, 150
BREATH_RAS_MM = (1.5, -2.0, 6.0)
"""How far the anatomy of the unenhanced twin lies from that of the enhanced scan."""
BOX_SLACK = 1.1
TONGUES = 4
TONGUE_RADIUS_MM = 6
"""Thinner ones would be lost in an outline by the lesion model."""


@dataclass(frozen=True, eq=False)
class ThymomaPhantom:
    """An enhanced chest, the true mask of its mass, and a box that is 10% loose around it."""

    ct: Volume
    mask: Mask
    box: Prompt
    _scan_unenhanced: Callable[[], Volume]

    @cached_property
    def unenhanced(self) -> Volume:
        """The same chest before contrast, in another breath."""
        return self._scan_unenhanced()

    @property
    def outline(self) -> Segmentation:
        """The true mask, as `analyse_thymoma` takes it."""
        return Segmentation(self.ct.grid, (Segment.from_mask(THYMOMA, self.mask),))


@dataclass(frozen=True, eq=False)
class _Mass:
    """Lengths are millimetres towards the head, the back and the patient's left."""

    centre: Array
    radii: Array
    waves: Array
    tongues: list[tuple[Array, float]]
    cystic_share: float
    calcified: bool


def thymoma_phantom(
    *,
    breach: bool = True,
    diameter_mm: float = 48,
    enhancement_hu: float = 30,
    cystic_share: float = 0,
    calcified: bool = False,
    spacing_mm: tuple[float, float, float] = (2.0, 1.2, 1.2),
    field_mm: float | None = None,
    seed: int = 0,
) -> ThymomaPhantom:
    """Generate a mass in the prevascular fat, between the sternum and the great vessels.

    Args:
        breach: Whether tongues of tumour grow through its capsule into the fat, as in stage II.
        diameter_mm: Its width from side to side, without those.
        enhancement_hu: The rise of its solid part.
        cystic_share: How much of it is a cyst, from 0 to 1.
        calcified: Whether it holds a spot of calcium.
        spacing_mm: Along K, J and I.
        field_mm: Generate only a cube of this side around the mass, which is much quicker.
        seed: Chooses the mass's proportions and place, and the noise.
    """
    rng = np.random.default_rng(seed)
    radii = diameter_mm / 2 * np.array([rng.uniform(0.85, 1.1), rng.uniform(0.62, 0.78), 1])
    centre = np.array([rng.uniform(5, 15), STERNUM_BACK_MM + 1 + radii[1], rng.uniform(-6, 10)])
    side = rng.choice([-1, 1]) * np.pi / 2 + rng.uniform(-0.7, 0.7)
    angles = side + np.linspace(-0.95, 0.95, TONGUES) + rng.normal(0, 0.05, TONGUES)
    depths = 0.12 * (-1) ** np.arange(TONGUES) + rng.normal(0, 0.08, TONGUES)
    tongues = [
        (direction / np.linalg.norm(direction), rng.uniform(10, 13))
        for direction in np.column_stack([np.cos(angles), depths, np.sin(angles)])
    ]
    waves = rng.normal(0, 1.8, (4, 4))
    mass = _Mass(centre, radii, waves, tongues if breach else [], cystic_share, calcified)

    shape = np.round(np.divide(field_mm or CHEST_MM, spacing_mm)).astype(int)
    middle_ras_mm = (centre if field_mm else np.zeros(3)) @ UPRIGHT_DIRECTIONS_RAS
    grid = centred_grid(middle_ras_mm, shape, spacing_mm)
    ct, mask = _scan(grid, mass, enhancement_hu, seed)
    tight = Prompt.around(Segment.from_mask(THYMOMA, mask), grid)
    box = Prompt(tight.center_ras_mm, tuple(BOX_SLACK * mm for mm in tight.size_ras_mm or ()))
    return ThymomaPhantom(ct, mask, box, lambda: _scan(grid, mass, None, seed)[0])


def _scan(grid: Grid, mass: _Mass, enhancement_hu: float | None, seed: int) -> tuple[Volume, Mask]:
    """One phase, which is the unenhanced one if there is no enhancement, and the mass in it."""
    enhanced = enhancement_hu is not None
    first_mm = UPRIGHT_DIRECTIONS_RAS @ (
        grid.to_ras_mm([0, 0, 0]) - (0 if enhanced else np.array(BREATH_RAS_MM))
    )
    axes = [
        (start + step * np.arange(size)).astype(np.float32)
        for start, step, size in zip(first_mm, grid.spacing_mm, grid.shape, strict=True)
    ]
    up, back, left = np.ix_(*axes)
    hu = _chest(up, back, left, mass, enhanced)
    near = tuple(
        slice(*np.searchsorted(axis, [middle - radius - 16, middle + radius + 16]))
        for axis, middle, radius in zip(axes, mass.centre, mass.radii, strict=True)
    )
    offsets = np.meshgrid(
        *(axis[side] - at for axis, side, at in zip(axes, near, mass.centre, strict=True)),
        indexing="ij",
    )
    mask = np.zeros(grid.shape, bool)
    mask[near] = _paint_mass(
        hu[near], np.stack(offsets, -1, dtype=np.float32), mass, enhancement_hu
    )

    hu += 26 * np.random.default_rng([seed, enhanced]).standard_normal(grid.shape, np.float32)
    hu = ndimage.gaussian_filter(hu, (0.4, 0.65, 0.65), truncate=3)
    return Volume(THYMOMA_MARK.marked(hu), grid.ijk_to_ras_mm), mask


def _chest(up: Array, back: Array, left: Array, mass: _Mass, enhanced: bool) -> Array:
    """The chest in HU, with its great vessels just behind the place of the mass."""
    hu = np.full((up.size, back.size, left.size), -1000, np.float32)
    paint = partial(np.copyto, hu)

    def oval(at_left: float, at_back: float, width: float, depth: float, power: float = 2) -> Array:
        """Below one inside a column that runs from head to foot."""
        sums = np.abs((left - at_left) / width) ** power + np.abs((back - at_back) / depth) ** power
        return np.asarray(sums ** (1 / power), np.float32)

    def below(height_mm: float, across: Array, length_mm: float) -> Mask:
        """A column with a rounded top."""
        return np.asarray(across**2 < 1 - (np.maximum(up - height_mm, 0) / length_mm) ** 2)

    blood_hu, muscle_hu = BLOOD_HU + BLOOD_RISE_HU * enhanced, 48 + 8 * enhanced
    cage = oval(0, 0, 138, 84, 2.6)
    paint(20, where=oval(0, 0, 172, 120, 2.4) < 1)  # skin
    paint(-105, where=oval(0, 0, 169, 117, 2.4) < 1)
    paint(muscle_hu, where=oval(0, 2, 156, 105, 2.4) < 1)
    ribs = (cage > 1.02) & (cage < 1.11) & (np.abs(left) > 45)
    paint(420, where=ribs & ((up - 0.35 * back) % 28 < 12))
    paint(-850, where=cage < 1)
    lung_vessels = (np.sin(left / 5.3 + np.sin(back / 11) * 2) * np.sin(back / 4.7 + 1)) > 0.97
    paint(blood_hu - 150, where=lung_vessels & (cage < 0.9) & (np.sin(up / 9 + left / 13) > 0))

    (at_up, at_back, at_left), (height, depth, width) = mass.centre.tolist(), mass.radii.tolist()
    behind, heart_top = at_back + depth, at_up - height - 42
    pad = oval(at_left, at_back, width + 15, depth + 22) ** 2
    fat = (pad < 1 - ((up - at_up) / (height + 30)) ** 2) | (oval(2, 0, 36, 90, 4) < 1)
    fat |= (oval(2, behind + 20, 48, 30) < 1) | below(heart_top, oval(16, -22, 66, 54), 46)
    paint(FAT_HU, where=(fat | (oval(24, 46, 19, 19) < 1)) & (cage < 1))
    paint(BLOOD_HU + 55 * enhanced, where=below(heart_top, oval(16, -22, 61, 49), 40))
    paint(blood_hu, where=below(heart_top, oval(12, -20, 49, 39), 30))
    paint(blood_hu, where=below(55, oval(-9, behind + 15, 16, 16), 16))  # ascending aorta
    paint(blood_hu, where=below(at_up + 8, oval(24, behind + 16, 14, 17), 14))  # pulmonary trunk
    paint(blood_hu + 30 * enhanced, where=oval(-33, behind + 27, 9, 10) < 1)  # vena cava
    paint(blood_hu, where=below(50, oval(24, 46, 13, 13), 14))  # descending aorta
    paint(-1000, where=(oval(-3, 18, 9, 8) < 1) & (up > 0))  # trachea
    paint(muscle_hu - 12, where=oval(4, 33, 8, 5) < 1)  # oesophagus
    paint(400, where=(oval(-2, 60, 19, 17) < 1) | (oval(0, 88, 26, 6) < 1))
    paint(170, where=oval(-2, 60, 16, 14) < 1)
    paint(480, where=oval(0, STERNUM_BACK_MM - 7, 16, 7, 3) < 1)
    paint(190, where=oval(0, STERNUM_BACK_MM - 7, 14, 5, 3) < 1)
    return hu


def _paint_mass(hu: Array, offsets: Array, mass: _Mass, enhancement_hu: float | None) -> Mask:
    """Grow the mass into the fat, so that it moulds itself to vessels and bone."""
    scaled = offsets / mass.radii.astype(np.float32)
    swell = np.sin(scaled @ mass.waves[:3].astype(np.float32) + mass.waves[3]).mean(axis=-1)
    radius = np.linalg.norm(scaled, axis=-1) / (1 + 0.09 * swell)
    inside = radius < 1
    for direction, length_mm in mass.tongues:
        root = (direction * mass.radii).astype(np.float32)
        along = (offsets - root) @ direction.astype(np.float32)
        apart = ((offsets - root) ** 2).sum(axis=-1) - along**2
        taper = 1 - (np.maximum(along, 0) / length_mm) ** 2
        inside |= (along > -6) & (apart < TONGUE_RADIUS_MM**2 * taper)
    inside &= hu == FAT_HU
    hu[inside] = SOLID_HU + (enhancement_hu or 0)
    if mass.cystic_share:
        from_cyst = np.linalg.norm(scaled - (0.3, 0, -0.6), axis=-1)
        hu[inside & (from_cyst <= np.quantile(from_cyst[inside], mass.cystic_share))] = FLUID_HU
    if mass.calcified:
        hu[np.linalg.norm(offsets - mass.radii * (0, 0, 0.5), axis=-1) < 3.5] = 700
    return np.asarray(inside)
