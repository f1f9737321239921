"""A generated chest with effusions of known size, for the demonstration and the tests."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.imaging.resampling import UPRIGHT_DIRECTIONS_RAS
from thoraxai.imaging.volume import Array, Grid, Mask, Volume

EXTENT_MM = (300.0, 300.0, 380.0)
FLUID_HU = 8


@dataclass(frozen=True, eq=False)
class ChestPhantom:
    """An unenhanced supine chest, and the true fluid on each side."""

    ct: Volume
    right_fluid: Mask
    left_fluid: Mask


def chest_phantom(
    *,
    right_depth_mm: float = 40,
    left_depth_mm: float = 14,
    spacing_mm: tuple[float, float, float] = (5.0, 1.25, 1.25),
    seed: int = 0,
) -> ChestPhantom:
    """Generate a chest with fluid of a given depth at the back of each side; 0 for none."""
    shape = tuple(np.round(np.divide(EXTENT_MM, spacing_mm)).astype(int).tolist())
    steps_mm = UPRIGHT_DIRECTIONS_RAS * np.array(spacing_mm)[:, None]
    grid = Grid.from_steps(shape, steps_mm, -(np.array(shape) - 1) / 2 @ steps_mm)
    up, back, left = (
        (index - (size - 1) / 2).astype(np.float32) * step
        for index, size, step in zip(np.indices(shape, sparse=True), shape, spacing_mm, strict=True)
    )
    hu = np.full(shape, -1000, np.float32)

    def oval(at_left: float, at_back: float, width: Array | float, depth: Array | float) -> Array:
        """Below one inside a rounded column that runs from head to foot."""
        powers = np.abs((left - at_left) / width) ** 2.4 + np.abs((back - at_back) / depth) ** 2.4
        return np.asarray(powers ** (1 / 2.4))

    def paint(where: Mask, value_hu: float) -> None:
        np.copyto(hu, value_hu, where=where)

    taper = np.sqrt(np.clip(1 - (np.maximum(up - 10, 0) / 125) ** 2, 1e-4, 1))
    paint(np.abs(back - 128 + (left / 60) ** 2) < 2, 120)  # couch
    paint(oval(0, 0, 172, 120) < 1, 20)  # skin
    paint(oval(0, 0, 169, 117) < 1, -100)
    paint(oval(0, 3, 155, 107) < 1, 48)  # muscle
    cage = oval(0, 0, 138 * (0.45 + 0.55 * taper), 90 * (0.55 + 0.45 * taper))
    paint((cage < 1.1) & ((up - 0.35 * back) % 28 < 12) & (cage > 1.02), 420)  # ribs
    paint(cage < 1.01, -70)  # mediastinal and abdominal fat

    rng = np.random.default_rng(seed)
    heart = oval(18, -28, 62, 48) ** 2 + ((up + 25) / 60) ** 2
    mediastinum = (heart < 1.15) | (oval(0, 15, 27, 110) < 1) | (oval(22, 38, 17, 17) < 1)
    vessels = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), (1, 1.2, 1.2))
    fluid = []
    for sign, depth_mm, organ_hu in ((-1, right_depth_mm, 60), (1, left_depth_mm, 46)):
        side = (sign * left > 0) & (cage < 1)
        dome_mm = -52 - 8 * sign - 62 * oval(sign * 55, -12, 100, 100) ** 2
        cavity = side & (up > dome_mm) & (oval(sign * 40, 0, 105 * taper, 100 * taper) < 1)
        cavity &= ~mediastinum
        paint(side & (up <= dome_mm) & (up > dome_mm - 6), 42)  # diaphragm
        paint(side & (up <= dome_mm - 6) & (cage < 0.95) & (sign * left > 20), organ_hu)
        paint(cavity, -850)
        paint(cavity & (vessels > 2.8 * vessels.std()), -60)
        # A crescent: deepest low down at the back, and climbing the wall on either side.
        level_mm = depth_mm * (1 - np.maximum(up + 40, 0) / 260)
        surface_mm = 86 - level_mm - ((left - sign * 55) / 15) ** 2
        fluid.append(cavity & (back > surface_mm) & (depth_mm > 0))
        paint(fluid[-1], FLUID_HU)
    paint(heart < 1, 42)
    paint(oval(22, 38, 13, 13) < 1, 44)  # aorta
    paint((oval(0, 5, 9, 9) < 1) & (up > 45), -1000)  # trachea
    paint((oval(0, 58, 20, 17) < 1) | (oval(0, 86, 26, 6) < 1) | (oval(0, 95, 5, 12) < 1), 380)
    paint(oval(0, 58, 17, 14) < 1, 170)  # vertebral marrow
    paint(oval(0, -88, 14, 6) < 1, 300)  # sternum

    hu += 24 * rng.standard_normal(shape, np.float32)
    hu = ndimage.gaussian_filter(hu, (0.35, 0.65, 0.65))
    return ChestPhantom(Volume(hu.round().astype(np.int16), grid.ijk_to_ras_mm), *fluid)
