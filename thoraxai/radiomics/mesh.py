"""Marching cubes, with each cube's triangles worked out from two rules and not looked up.

The rules give the areas and volumes of PyRadiomics' mesh. Where a face has its two diagonals on
opposite sides, the corners that differ from `JOINED_CORNER` are cut off. Each loop of edges is
then spanned by the fan of triangles with the greatest area, or the least if it has seven sides.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product, starmap

import numpy as np

from thoraxai.imaging.volume import Array, Mask

Point = tuple[int, ...]
"""K, J and I in half voxels, so that the middle of an edge is whole."""

Triangle = tuple[Point, Point, Point]

CORNERS = tuple(product((0, 2), repeat=3))
JOINED_CORNER = (2, 2, 0)


def area_and_volume(padded: Mask, spacing_mm: Array) -> tuple[float, float]:
    """The mesh's mm² and mm³, for a mask with one empty voxel around its bounding box."""
    cubes: Array = padded.view(np.uint8)
    cubes = cubes[:, :, :-1] | cubes[:, :, 1:] << 1
    cubes = cubes[:, :-1] | cubes[:, 1:] << 2
    cubes = cubes[:-1] | cubes[1:] << 4
    crossed = np.flatnonzero((cubes != 0) & (cubes != 255))
    patterns = cubes.take(crossed)
    counts = np.bincount(patterns, minlength=256)
    origin_sums = np.column_stack(
        [np.bincount(patterns, along, 256) for along in np.unravel_index(crossed, cubes.shape)]
    )
    present = np.flatnonzero(counts)
    triangles = [_triangles(pattern) for pattern in present.tolist()]
    owner = np.repeat(present, [len(group) for group in triangles])
    first, second, third = np.concatenate(triangles).transpose(1, 0, 2) * spacing_mm
    normals = np.cross(second - first, third - first)
    area_mm2 = counts[owner] @ np.linalg.norm(normals, axis=1) / 2
    # Each triangle is the base of a pyramid with its tip at the array's origin.
    positions_mm = origin_sums[owner] * spacing_mm + counts[owner, None] * first
    return float(area_mm2), float(np.vdot(positions_mm, normals) / 6)


def vertices_half_voxels(padded: Mask) -> Array:
    """The mesh's vertices, which lie midway between a voxel inside and its neighbour outside."""
    found = []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        crossings = np.diff(padded, axis=axis)
        kji = np.unravel_index(np.flatnonzero(crossings), crossings.shape)
        found.append(2 * np.column_stack(kji) + step)
    return np.concatenate(found)


@cache
def _triangles(pattern: int) -> Array:
    """The outward triangles, in voxels, of a cube whose corners inside are the bits set."""
    inside = {corner for bit, corner in enumerate(CORNERS) if pattern >> bit & 1}
    following = dict(_face_lines(inside))
    triangles = []
    while following:
        loop = [next(iter(following))]
        while (point := following.pop(loop[-1])) != loop[0]:
            loop.append(point)
        choose = min if len(loop) == 7 else max
        triangles += choose(_fans(loop), key=lambda fan: sum(starmap(_area, fan)))
    return np.asarray(np.array(triangles) / 2)


def _face_lines(inside: set[Point]) -> Iterator[tuple[Point, Point]]:
    """Where the surface crosses the cube's faces, all in the same sense around the inside."""
    for ring, middles in _faces():
        state = [corner in inside for corner in ring]
        entries = [side for side in range(4) if state[side] and not state[side - 1]]
        exits = [side for side in range(4) if state[side - 1] and not state[side]]
        if len(entries) == 2:
            exits = [(side + (-1 if JOINED_CORNER in inside else 1)) % 4 for side in entries]
        for entry, exit_ in zip(entries, exits, strict=True):
            yield middles[entry], middles[exit_]


@cache
def _faces() -> list[tuple[list[Point], list[Point]]]:
    """Each face's corners, anticlockwise from outside, and the middle of the edge before each."""
    faces = []
    for axis, level in product(range(3), (0, 2)):
        square = [(0, 0), (2, 0), (2, 2), (0, 2)][:: 1 if level else -1]
        ring = np.roll([(level, *corner) for corner in square], axis, axis=1)
        middles = (ring + np.roll(ring, 1, axis=0)) // 2
        faces.append((list(map(tuple, ring.tolist())), list(map(tuple, middles.tolist()))))
    return faces


def _fans(loop: list[Point]) -> Iterator[list[Triangle]]:
    """The ways to span a loop from one of its points, without a further line on a face."""
    for start, hub in enumerate(loop):
        rim = loop[start + 1 :] + loop[:start]
        if not any(_share_a_face(hub, point) for point in rim[1:-1]):
            yield [(hub, *side) for side in pairwise(rim)]


def _share_a_face(first: Point, second: Point) -> bool:
    return any(one == other != 1 for one, other in zip(first, second, strict=True))


def _area(first: Point, second: Point, third: Point) -> float:
    a, b, c = math.dist(first, second), math.dist(second, third), math.dist(third, first)
    return math.sqrt((a + b + c) * (b + c - a) * (a + c - b) * (a + b - c)) / 4
