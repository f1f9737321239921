"""One volume in each of the 48 ways that an array can hold it."""

from itertools import permutations, product

import numpy as np

from thoraxai.imaging.volume import Volume

LAYOUTS = list(product(permutations(range(3)), product([False, True], repeat=3)))


def laid_out(volume, order, flips):
    voxels, matrix = volume.voxels, volume.ijk_to_ras_mm.copy()
    for axis in np.flatnonzero(flips):
        column = 2 - axis
        matrix[:, 3] += matrix[:, column] * (voxels.shape[axis] - 1)
        matrix[:, column] *= -1
        voxels = np.flip(voxels, axis)
    columns = [2 - axis for axis in reversed(order)]
    return Volume(np.ascontiguousarray(voxels.transpose(order)), matrix[:, [*columns, 3]])
