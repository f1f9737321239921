"""A textured lesion in lung, on any grid."""

import numpy as np

from thoraxai.imaging.neighbourhood import centred_grid
from thoraxai.imaging.segments import Label, Segment
from thoraxai.imaging.volume import Volume

LABEL = Label(1, "Lesion", (255, 0, 0))


def lesion_scan(spacing_mm=(1, 1, 1), extent_mm=40):
    """A noisy scan with a lobulated lesion of about 12 mm in its middle, and the lesion's mask."""
    shape = np.ceil(extent_mm / np.array(spacing_mm)).astype(int)
    grid = centred_grid(np.array([31.5, -12.25, 80]), shape, spacing_mm)
    offsets = np.moveaxis(np.indices(shape), 0, -1) - shape // 2
    k, j, i = np.moveaxis(offsets * spacing_mm, -1, 0)
    mask = np.sqrt(k**2 + 1.5 * j**2 + 0.8 * i**2) < 6 + np.sin(i + j / 2) + np.cos(k - i / 3)
    hu = np.where(mask, 30 + 9 * i, -800) + np.random.default_rng(0).normal(0, 60, shape)
    return Volume(hu.round().astype(np.int16), grid.ijk_to_ras_mm), mask


def segment_of(mask):
    return Segment.from_mask(LABEL, mask)


def block(ct, shape):
    """A mask of `shape` voxels at the scan's middle."""
    mask = np.zeros(ct.voxels.shape, bool)
    starts = np.array(mask.shape) // 2
    mask[tuple(map(slice, starts, starts + shape))] = True
    return mask
