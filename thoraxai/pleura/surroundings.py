"""What lies around the pleura and looks like fluid or lung, painted into an upright chest."""

import numpy as np
from scipy import ndimage

from thoraxai.imaging.anatomy import AIR_HU, IN_PLANE, components
from thoraxai.imaging.volume import Array, Mask
from thoraxai.pleura.hemithorax import Hemithorax


def add_stomach(
    hu: Array, room: Mask, side: Hemithorax, noise_hu: float, rng: np.random.Generator
) -> None:
    """A walled sac of drink or food under the diaphragm, often with a level of gas."""
    under_dome = side.beneath_dome & (side.pleura_distance_mm < -10)
    if not under_dome.any():
        return
    centre_kji = side.to_chest_kji(rng.choice(np.argwhere(under_dome)))
    radii_mm = rng.uniform(25, 55, 3)
    centre_kji[0] -= 0.5 * radii_mm[0] / side.spacing_mm[0]
    inside_mm, behind_mm = _ellipsoid_mm(hu.shape, centre_kji, radii_mm, side)
    contents_hu = rng.uniform(-5, 25) + noise_hu * rng.standard_normal(hu.shape, np.float32)
    if rng.random() < 0.35:  # food, with bubbles
        bubbles = ndimage.uniform_filter(rng.standard_normal(hu.shape, np.float32), (1, 3, 3))
        contents_hu -= 500 * np.maximum(bubbles - rng.uniform(0.4, 0.8), 0)
    gas = np.clip(rng.uniform(-1.3, 0.3) * radii_mm[1] - behind_mm, 0, 1)
    _add_sac(hu, room, inside_mm, contents_hu + gas * AIR_HU, rng.uniform(1.5, 5), rng)


def add_breast_implant(
    hu: Array, room: Mask, side: Hemithorax, noise_hu: float, rng: np.random.Generator
) -> None:
    """A lens of saline in front of the ribs."""
    size_k, _, size_i = side.cavity.shape
    k, i = int(size_k * rng.uniform(0.35, 0.6)), int(size_i * rng.uniform(0.45, 0.7))
    radii_mm = rng.uniform((40, 15, 40), (60, 28, 60))
    front_row = side.cavity[k, :, i].argmax() - (radii_mm[1] + 8) / side.spacing_mm[1]
    inside_mm, _ = _ellipsoid_mm(hu.shape, side.to_chest_kji([k, front_row, i]), radii_mm, side)
    saline_hu = rng.uniform(-5, 20) + noise_hu * rng.standard_normal(hu.shape, np.float32)
    _add_sac(hu, room, inside_mm, saline_hu, rng.uniform(1, 4), rng)


def make_liver_fatty(hu: Array, liver: Mask, rng: np.random.Generator) -> None:
    """Bring the liver down to the density of fluid, as steatosis does, with its vessels bright."""
    smooth_hu = ndimage.uniform_filter(hu, (1, 3, 3))
    vessels_hu = np.minimum(np.abs(smooth_hu - np.median(smooth_hu[liver])), 40)
    fatty_hu = rng.uniform(-10, 32) + rng.uniform(0, 0.7) * vessels_hu + (hu - smooth_hu)
    share = ndimage.gaussian_filter(liver.astype(np.float32), (0.3, 0.7, 0.7), truncate=2.5)
    hu += share * np.minimum(fatty_hu - hu, 0)


def find_liver(hu: Array, right: Hemithorax) -> Mask:
    """Roughly the liver: the bulk of soft tissue that lies under the right dome."""
    under_dome = np.zeros(hu.shape, bool)
    right.view(under_dome)[:] = right.beneath_dome
    smooth_hu = ndimage.uniform_filter(hu, (1, 3, 3))
    soft = (smooth_hu > 25) & (smooth_hu < 200)
    soft[np.flatnonzero(under_dome.any(axis=(1, 2))).max(initial=0) + 1 :] = False
    cores, sizes = components(ndimage.binary_erosion(soft, IN_PLANE, 8))
    votes = np.bincount(cores[under_dome], minlength=len(sizes)) * (sizes > 0)
    core = (cores == votes.argmax()) & (cores > 0)
    return np.asarray(ndimage.binary_dilation(core, IN_PLANE, 14, mask=soft))


def add_couch(hu: Array, body: Mask, rng: np.random.Generator) -> None:
    """A curved, layered table top behind the patient."""
    rows, columns = np.indices(hu.shape[1:])
    back_rows = (body.any(axis=0) * rows).max(axis=0)
    top = back_rows.max() + rng.uniform(0, 3)
    behind = rows - top + rng.uniform(0, 1.5e-3) * (columns - hu.shape[2] / 2) ** 2
    foam_hu = np.where(behind > 0, rng.uniform(AIR_HU, -800), AIR_HU)
    shell = (behind > 0) & (behind % rng.uniform(6, 25) < rng.uniform(1, 4))
    couch_hu = ndimage.gaussian_filter(np.where(shell, rng.uniform(-400, 300), foam_hu), 0.6)
    np.maximum(hu, np.where(rows > back_rows, couch_hu, AIR_HU), out=hu)


def _ellipsoid_mm(
    shape: tuple[int, ...], centre_kji: Array, radii_mm: Array, side: Hemithorax
) -> tuple[Array, Array]:
    """Roughly the distance inside an ellipsoid, and the distance behind its centre."""
    axes = zip(np.indices(shape, sparse=True), centre_kji, side.spacing_mm, strict=True)
    up, behind, across = (((index - at) * step).astype(np.float32) for index, at, step in axes)
    high, deep, wide = radii_mm.tolist()
    radius = np.sqrt((up / high) ** 2 + (behind / deep) ** 2 + (across / wide) ** 2)
    return (1 - radius) * min(high, deep, wide), behind


def _add_sac(
    hu: Array,
    room: Mask,
    inside_mm: Array,
    contents_hu: Array,
    wall_mm: float,
    rng: np.random.Generator,
) -> None:
    sac = (room & (inside_mm > 0)).astype(np.float32)
    lumen = ndimage.minimum_filter(sac * (inside_mm > wall_mm), (1, 3, 3))
    for part, part_hu in ((sac, rng.uniform(25, 70)), (lumen, contents_hu)):
        hu += ndimage.gaussian_filter(part, (0.3, 0.6, 0.6), truncate=2.5) * (part_hu - hu)
