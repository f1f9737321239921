"""Counting the pairs, runs, zones and neighbours of one image's grey levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from thoraxai.imaging.volume import Array
from thoraxai.radiomics.lattice import DIRECTIONS_KJI, Lattice


class Cells(NamedTuple):
    """The occupied cells of one or more texture matrices.

    Attributes:
        matrix: Which matrix each cell belongs to: 0, 1, 2 and so on, in that order.
        level: Its grey level, from 1.
        column: The other grey level, or the size of the run, zone or dependence.
        number: How often that occurs.
    """

    matrix: Array
    level: Array
    column: Array
    number: Array


@dataclass(frozen=True, eq=False)
class Counts:
    """All that the texture features need of one image.

    Attributes:
        levels: The grey levels that occur; the lowest bin is 1.
        level_counts: The number of voxels at each.
        tone_differences: For each, the summed distance of its voxels from their neighbours' mean.
        pairs: The symmetric co-occurrence matrix of each direction.
        runs: The run length matrix of each direction.
        zones: The size zone matrix.
        dependences: The dependence matrix.
    """

    levels: Array
    level_counts: Array
    tone_differences: Array
    pairs: Cells
    runs: Cells
    zones: Cells
    dependences: Cells


def count_texture(values: Array, lattice: Lattice, bin_width: float) -> Counts:
    """Bin the values of the lattice's voxels at multiples of `bin_width`, and count."""
    voxel_levels = np.floor(values / bin_width).astype(np.intp)
    voxel_levels -= voxel_levels.min() - 1
    histogram = np.bincount(voxel_levels)
    # Counting by rank keeps the matrices small where metal leaves most levels empty.
    level_of_rank = np.concatenate([[0], np.flatnonzero(histogram)])
    voxel_ranks = np.cumsum(histogram > 0).take(voxel_levels)
    ranks = np.zeros(lattice.size, np.min_scalar_type(len(level_of_rank)))
    ranks[lattice.inside] = voxel_ranks
    pairs, runs = _pairs_and_runs(ranks, histogram[level_of_rank], lattice)
    return Counts(
        level_of_rank[1:],
        histogram[level_of_rank[1:]],
        np.bincount(voxel_ranks, _tone_differences(voxel_levels, lattice))[1:],
        _cells(pairs, level_of_rank[1:], level_of_rank[1:]),
        _cells(runs, level_of_rank[1:], np.arange(1, runs.shape[2] + 1)),
        _zones(ranks, level_of_rank, lattice),
        _cells(_dependences(ranks, voxel_ranks, lattice), level_of_rank, np.arange(1, 28)),
    )


def _cells(matrices: Array, levels: Array, columns: Array) -> Cells:
    occupied = np.flatnonzero(matrices != 0)
    matrix, row, column = np.unravel_index(occupied, matrices.shape)
    return Cells(matrix, levels[row], columns[column], matrices.take(occupied))


def _pairs_and_runs(ranks: Array, rank_counts: Array, lattice: Lattice) -> tuple[Array, Array]:
    """Both by direction and rank. A run holds the equal pairs, and its end an unequal one."""
    size = len(rank_counts)
    pairs = np.empty((len(lattice.walks), size, size), np.intp)
    by_length = []
    for direction, walk in enumerate(lattice.walks):
        line = ranks.take(walk)
        ends = np.flatnonzero(line[1:] != line[:-1])
        run_ranks = line[1:].take(ends).astype(np.intp)
        codes = ends[1:] - ends[:-1]
        codes *= size
        codes += run_ranks[:-1]
        by_length.append(np.bincount(codes))
        np.multiply(run_ranks[:-1], size, out=codes)
        codes += run_ranks[1:]
        pairs[direction] = np.bincount(codes, minlength=size * size).reshape(size, size)
    runs = np.zeros((len(by_length), (max(map(len, by_length)) // size + 1) * size), np.intp)
    for row, counts in zip(runs, by_length, strict=True):
        row[: len(counts)] = counts
    runs = runs.reshape(len(runs), -1, size).transpose(0, 2, 1)[:, 1:, 1:]
    pairs = pairs[:, 1:, 1:]
    pairs[:, range(size - 1), range(size - 1)] = rank_counts[1:] - runs.sum(axis=2)
    pairs = pairs[pairs.any(axis=(1, 2))]
    if not len(pairs):
        # No two voxels touch, so each is paired with itself.
        pairs = np.diag(rank_counts[1:])[None]
    return pairs + pairs.transpose(0, 2, 1), runs


def _dependences(ranks: Array, voxel_ranks: Array, lattice: Lattice) -> Array:
    """Voxels by rank and by their number of equal neighbours."""
    alike = np.zeros(lattice.size, np.uint8)
    for shift in lattice.shifts:
        equal = (ranks[shift:] == ranks[:-shift]).view(np.uint8)
        alike[shift:] += equal
        alike[:-shift] += equal
    codes = voxel_ranks * 27 + alike.take(lattice.inside)
    return np.bincount(codes, minlength=(voxel_ranks.max() + 1) * 27).reshape(1, -1, 27)


def _tone_differences(voxel_levels: Array, lattice: Lattice) -> Array:
    """How far each voxel lies from the mean of its neighbours, or 0 if it has none."""
    levels = np.zeros(lattice.size, np.min_scalar_type(27 * voxel_levels.max()))
    levels[lattice.inside] = voxel_levels
    excess = voxel_levels * (lattice.neighbour_counts + 1) - lattice.box_sums(levels)
    return np.asarray(np.abs(excess) / np.maximum(lattice.neighbour_counts, 1))


def _zones(ranks: Array, level_of_rank: Array, lattice: Lattice) -> Cells:
    """Zones of equal voxels that touch, found by joining the runs along each row."""
    changes = ranks[1:] != ranks[:-1]
    starts, stops = np.zeros((2, lattice.size), bool)
    starts[1:] = changes & (ranks[1:] != 0)
    stops[:-1] = changes & (ranks[:-1] != 0)
    first_voxels = np.flatnonzero(starts)
    lengths = np.flatnonzero(stops) - first_voxels + 1
    run_at = np.empty(lattice.size, np.int32)
    run_at[lattice.inside] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    earlier, later = [], []
    for shift, sideways in zip(lattice.shifts[1:], DIRECTIONS_KJI[1:, 2], strict=True):
        # Two runs in neighbouring rows meet once: where the second begins, or corner to corner.
        if sideways == 0:
            meeting = starts[:-shift] | starts[shift:]
        elif sideways == 1:
            meeting = stops[:-shift] & starts[shift:]
        else:
            meeting = starts[:-shift] & stops[shift:]
        meeting &= ranks[:-shift] == ranks[shift:]
        positions = np.flatnonzero(meeting)
        earlier.append(run_at.take(positions))
        later.append(run_at[shift:].take(positions))
    zone_of_run = _components(len(lengths), np.concatenate(earlier), np.concatenate(later))

    sizes = np.bincount(zone_of_run, lengths).astype(np.intp)
    zone_ranks = np.zeros(len(sizes), ranks.dtype)
    zone_ranks[zone_of_run] = ranks.take(first_voxels)
    codes, counts = np.unique(sizes * len(level_of_rank) + zone_ranks, return_counts=True)
    size, rank = np.divmod(codes, len(level_of_rank))
    return Cells(np.zeros_like(rank), level_of_rank[rank], size, counts)


def _components(count: int, earlier: Array, later: Array) -> Array:
    """Number the connected groups of `count` nodes, given edges that lead to a higher node."""
    graph = sparse.coo_array((np.ones(len(earlier)), (earlier, later)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
