"""The fourteen shape features."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from thoraxai.imaging.volume import Array, Mask
from thoraxai.radiomics import mesh

FEW_POINTS = 400


def shape_features(mask: Mask, spacing_mm: ArrayLike = 1.0) -> dict[str, float]:
    """Sizes in mm, mm² and mm³, of a mask that is trimmed to its bounding box."""
    steps_mm = np.broadcast_to(spacing_mm, 3).astype(float)
    padded = np.pad(mask, 1)
    area_mm2, volume_mm3 = mesh.area_and_volume(padded, steps_mm)
    axial_mm, coronal_mm, sagittal_mm, longest_mm = _diameters_mm(padded, steps_mm)
    least_mm, minor_mm, major_mm = _axis_lengths_mm(mask, steps_mm)
    return {
        "Elongation": minor_mm / major_mm if major_mm else 1.0,
        "Flatness": least_mm / major_mm if major_mm else 1.0,
        "LeastAxisLength": least_mm,
        "MajorAxisLength": major_mm,
        "Maximum2DDiameterColumn": coronal_mm,
        "Maximum2DDiameterRow": sagittal_mm,
        "Maximum2DDiameterSlice": axial_mm,
        "Maximum3DDiameter": longest_mm,
        "MeshVolume": volume_mm3,
        "MinorAxisLength": minor_mm,
        "Sphericity": float(np.cbrt(36 * np.pi * volume_mm3**2) / area_mm2),
        "SurfaceArea": area_mm2,
        "SurfaceVolumeRatio": area_mm2 / volume_mm3,
        "VoxelVolume": float(np.count_nonzero(mask) * steps_mm.prod()),
    }


def _axis_lengths_mm(mask: Mask, steps_mm: Array) -> list[float]:
    """Four standard deviations along each principal axis, the shortest first."""
    points_mm = np.array(np.nonzero(mask)) * steps_mm[:, None]
    points_mm -= points_mm.mean(axis=1, keepdims=True)
    variances_mm2 = np.linalg.eigvalsh(points_mm @ points_mm.T / points_mm.shape[1])
    return [4 * float(np.sqrt(max(variance, 0))) for variance in variances_mm2]


def _diameters_mm(padded: Mask, steps_mm: Array) -> list[float]:
    """The greatest distance between vertices that share K, J or I, and between any two."""
    vertices = mesh.vertices_half_voxels(padded)
    # A vertex that lies between two others cannot end a diameter.
    ends = np.array([_ends_its_line(vertices, axis) for axis in range(3)])
    diameters_mm = []
    for axis in range(3):
        rim = vertices[ends[axis - 1] & ends[axis - 2]]
        rim = rim[np.argsort(rim[:, axis])]
        planes = np.split(rim * steps_mm / 2, np.flatnonzero(np.diff(rim[:, axis])) + 1)
        diameters_mm.append(max(map(_widest_mm, planes)))
    outer_mm = vertices[ends.all(axis=0)] * steps_mm / 2
    if len(outer_mm) > FEW_POINTS:
        outer_mm = outer_mm[ConvexHull(outer_mm).vertices]
    return [*diameters_mm, _widest_mm(outer_mm)]


def _ends_its_line(vertices: Array, axis: int) -> Array:
    along, size = vertices[:, axis], vertices.max() + 1
    line = vertices[:, axis - 1] * size + vertices[:, axis - 2]
    first, last = np.full(size * size, size), np.zeros(size * size, along.dtype)
    np.minimum.at(first, line, along)
    np.maximum.at(last, line, along)
    return np.asarray((along == first[line]) | (along == last[line]))


def _widest_mm(points_mm: Array) -> float:
    offsets_mm = points_mm - points_mm[0]
    products = offsets_mm @ offsets_mm.T
    squares = products.diagonal()
    return float(np.sqrt((squares[:, None] + squares - 2 * products).max()))
