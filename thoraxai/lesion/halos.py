"""Part-solid nodules made from solid ones, because LIDC has too few large ones to learn from."""

import numpy as np
from scipy import ndimage

from thoraxai.imaging.volume import Array
from thoraxai.lesion.examples import Lesion
from thoraxai.lesion.lidc import RatedNodule

LARGEST_CORE_MM = 16
LUNG_HU = -850


def with_halo(nodule: RatedNodule, rng: np.random.Generator) -> Lesion:
    """The nodule in an uneven, off-centre cloud of ground glass, which lies only in lung."""
    hu, shape = nodule.ct.voxels.astype(np.float32), nodule.mask.shape

    def field(width_mm: float) -> Array:
        smooth = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), width_mm)
        return np.asarray(smooth / smooth.std())

    reach_mm = rng.uniform(3.5, 10)
    shift = rng.uniform(-0.5, 0.5, 3) * reach_mm
    core = np.roll(nodule.mask, shift.round().astype(int), (0, 1, 2))
    apart_mm = ndimage.distance_transform_edt(~core, rng.uniform(0.8, 1.3, 3))
    inside_mm = reach_mm * (1 + rng.uniform(0.05, 0.3) * field(3.5)) - apart_mm
    cloud = np.clip(0.5 + inside_mm / rng.uniform(1.5, 4), 0, 1)
    haze_hu = rng.uniform(160, 400) * (1 + rng.uniform(0, 0.3) * field(1.2))
    hazy = hu + cloud * haze_hu * np.clip(hu / LUNG_HU, 0, 1)
    in_lung = ndimage.binary_closing((hu < -400) | nodule.mask, iterations=2)
    pieces = ndimage.label((inside_mm > 0) & in_lung | nodule.mask)[0]
    truth = np.isin(pieces, pieces[nodule.mask])
    return Lesion.of(nodule.ct.with_voxels(hazy.round().astype(np.int16)), truth)
