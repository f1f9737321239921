"""Thymoma-like masses inserted into real chests, because no open thymoma CT exists.

Shapes are fields in millimetres, positive inside. They are averaged into the scan's own slabs and
given its noise before anything is resampled, so that neither edge nor grain betrays the mass.
The ranges are our choice, not measurements of thymomas.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.errors import RefusalError
from thoraxai.imaging.anatomy import components
from thoraxai.imaging.resampling import resample
from thoraxai.imaging.volume import Array, Box, Mask, Volume, bounding_box
from thoraxai.lesion.mediastinum import Mediastinum

SIZE_RANGE_MM = (15.0, 110.0)
MEDIAN_SIZE_MM = 50.0
MARGIN_SHARE = 0.35
MARGIN_MM = 10.0
SURROUND_MM = 12.0
"""How far beyond a mass its neighbours are pushed or repainted."""
FAT_HU = -90.0
SMALLEST_FITTING_SHARE = 0.45
"""A mass that loses more of itself to its neighbours is a crescent, and is drawn again."""
DEEPEST_CENTRE_MM = 45
"""Behind the sternum. A large mass would otherwise find its room behind the heart."""
ATTEMPTS = 40


@dataclass(frozen=True, eq=False)
class InsertedMass:
    """A crop of a chest with a mass in it.

    Attributes:
        ct: Upright, in int16 HU.
        mask: The mass with its cystic and calcified parts.
        vessels: Heart and great vessels as they now lie, disjoint from `mask`.
        kind: `solid`, `heterogeneous`, `cystic` or `calcified`.
    """

    ct: Volume
    mask: Mask
    vessels: Mask
    kind: str


def insert_mass(mediastinum: Mediastinum, rng: np.random.Generator) -> InsertedMass:
    """Grow one random mass in the prevascular space. `mediastinum` is left as it was.

    Raises:
        RefusalError: If the chest has no room for one.
    """
    for _ in range(ATTEMPTS):
        site = _Site.choose(mediastinum, rng)
        if (shape := _mould(site, rng)) is not None:
            break
    else:
        raise RefusalError("No mass fits in front of this chest's vessels. Choose another scan.")

    hu, vessels = mediastinum.slabs.voxels.copy(), mediastinum.vessels.copy()
    site.push_back(hu, vessels)
    tissue_hu, kind = _tissue(site, shape.inside_mm, rng)
    _paint(hu[site.slab_box], site, shape, tissue_hu, rng)
    mask = np.zeros_like(vessels)
    mask[site.box] = shape.mask
    mask &= ~vessels

    grid = mediastinum.grid
    margin_mm = MARGIN_SHARE * shape.size_mm + MARGIN_MM
    crop = bounding_box(mask, tuple(np.ceil(margin_mm / grid.spacing_mm).astype(int))) or site.box
    ct = resample(mediastinum.slabs.with_voxels(hu), grid.crop(crop))
    ct = ct.with_voxels(ct.voxels.round().astype(np.int16))
    return InsertedMass(ct, mask[crop].copy(), vessels[crop].copy(), kind)


@dataclass(frozen=True, eq=False)
class _Site:
    """Where a mass grows. `box` holds it, in whole slabs; the vessels yield by up to `push_mm`."""

    host: Mediastinum
    centre_kji: Array
    radius_mm: float
    push_mm: float
    box: Box

    @staticmethod
    def choose(host: Mediastinum, rng: np.random.Generator) -> "_Site":
        size_mm = np.clip(rng.lognormal(np.log(MEDIAN_SIZE_MM), 0.47), *SIZE_RANGE_MM)
        radius_mm = float(0.56 * size_mm)  # moulding takes some of it away
        push_mm = radius_mm * rng.uniform(0, 0.45) * min(radius_mm / 25, 1)
        spacing_mm = host.grid.spacing_mm
        lowest, highest = host.prevascular_slices
        # Large masses hang down, for want of room at the thoracic inlet.
        k = int(rng.uniform(lowest, max(highest - 0.6 * radius_mm / spacing_mm[0], lowest)))
        to_vessels_mm, to_wall_mm = host.vessel_distance_mm[k], host.wall_distance_mm[k]
        rows, columns = np.indices(to_wall_mm.shape, sparse=True)
        side = rng.choice([-1, 0, 1], p=[0.35, 0.25, 0.4])
        aim_mm = side * rng.uniform(0.5, 1.1) * (8 + 0.65 * radius_mm) + rng.normal(0, 4)
        cost = (to_vessels_mm - rng.uniform(0.2, 0.6) * radius_mm + push_mm / 2) ** 2
        # A broad base on the mediastinum is what tells it from a lung tumour.
        cost += 3 * np.maximum(host.pleura_distance_mm[k] - 0.2 * radius_mm, 0) ** 2
        cost += np.maximum(0.6 * radius_mm - to_wall_mm, 0) ** 2
        cost += 0.15 * ((columns - host.sternum_column) * spacing_mm[2] - aim_mm) ** 2
        depth_mm = (rows - host.wall_rows[k, host.sternum_column]) * spacing_mm[1]
        cost += 0.05 * depth_mm**2
        cost[(np.minimum(to_vessels_mm, to_wall_mm) < 1) | (depth_mm > DEEPEST_CENTRE_MM)] = np.inf
        centre_kji = np.array([k, *np.unravel_index(cost.argmin(), cost.shape)])

        reach = np.ceil((1.2 * radius_mm + SURROUND_MM) / spacing_mm).astype(int)
        whole = np.array([host.slices_per_slab, 1, 1])
        starts = np.maximum(centre_kji - reach, 0) // whole * whole
        stops = np.minimum((centre_kji + reach) // whole * whole + whole, host.grid.shape)
        box = tuple(slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True))
        return _Site(host, centre_kji, radius_mm, push_mm, box)

    @property
    def slab_box(self) -> Box:
        per_slab = self.host.slices_per_slab
        return (slice(self.box[0].start // per_slab, self.box[0].stop // per_slab), *self.box[1:])

    @property
    def offsets_mm(self) -> list[Array]:
        """From the centre along K, J and I, shaped to broadcast over the box."""
        indices = np.ix_(*(np.arange(side.start, side.stop) for side in self.box))
        return [
            ((index - centre) * step_mm).astype(np.float32)
            for index, centre, step_mm in zip(
                indices, self.centre_kji, self.host.grid.spacing_mm, strict=True
            )
        ]

    def ripples(self, rng: np.random.Generator, scale_mm: float) -> Array:
        """A smooth random field of unit spread, with features about `scale_mm` across."""
        weights = []
        for offset_mm in self.offsets_mm:
            along = offset_mm.ravel() / scale_mm
            knots = np.arange(along[0] - 1 - rng.random(), along[-1] + 2)
            bells = np.exp(-((along[:, None] - knots) ** 2))
            weights.append((bells / np.linalg.norm(bells, axis=1, keepdims=True)).astype("f4"))
        values = rng.standard_normal([w.shape[1] for w in weights], np.float32)
        return np.asarray(weights[1] @ np.tensordot(weights[0], values, 1) @ weights[2].T)

    def in_slabs(self, values: Array) -> Array:
        """Values on the box as the scanner would average them."""
        return np.asarray(values.reshape(-1, self.host.slices_per_slab, *values.shape[1:]).mean(1))

    def source_rows(self, rows: slice) -> Array:
        """The row from which the tissue was pushed to each voxel. Wall and spine stay put."""
        host, (up_mm, _, left_mm) = self.host, self.offsets_mm
        row_mm = float(host.grid.spacing_mm[1])
        here = np.arange(rows.start, rows.stop, dtype=np.float32)[:, None]
        off_axis = np.minimum(np.hypot(up_mm, left_mm) / (1.2 * self.radius_mm + SURROUND_MM), 1)
        full = self.push_mm / row_mm * (1 - off_axis**2) ** 2
        behind_wall = here - host.wall_rows[self.box[0], None, self.box[2]] - 3 / row_mm
        before_spine = np.clip((host.spine_row - here) * row_mm / 70, 0, 1)
        return np.asarray(here - np.clip(0.6 * behind_wall, 0, full) * before_spine, np.float32)

    def push_back(self, slabs_hu: Array, vessels: Mask) -> None:
        """Make room in the whole crop, in place."""
        rows = self.source_rows(slice(0, vessels.shape[1]))
        moved = vessels[self.box[0], :, self.box[2]]
        moved[:] = np.take_along_axis(moved, rows.round().astype(int).clip(0), axis=1)
        moved = slabs_hu[self.slab_box[0], :, self.box[2]]
        moved[:] = _at_rows(moved, self.in_slabs(rows), cubic=True)


def _at_rows(values: Array, rows: Array, *, cubic: bool = False) -> Array:
    """Values at fractional rows. Cubic keeps the noise, which linear would smooth near the mass."""
    before = np.floor(rows)
    t, first = rows - before, before.astype(np.int32)

    def row(step: int) -> Array:
        return np.take_along_axis(values, (first + step).clip(0, values.shape[1] - 1), axis=1)

    b, c = row(0), row(1)
    linear = b + t * (c - b)
    if not cubic:
        return np.asarray(linear)
    # The limit stops a bright line from ringing up beside the lung.
    bend = ((1 - t) * (2 * b - row(-1) - c) + t * (2 * c - b - row(2))).clip(-80, 80)
    return np.asarray(linear + 0.75 * t * (1 - t) * bend)


@dataclass(frozen=True, eq=False)
class _Shape:
    """A mass on its site's box, and what lies between it and its neighbours."""

    inside_mm: Array
    mask: Mask
    size_mm: float
    contact: Array
    """From 0 to 1: how surely the lung has been squeezed out of the gap."""
    fused: Array
    """From 0 to 1: how completely the fat has gone too."""


def _unhindered_mm(site: _Site, rng: np.random.Generator) -> Array:
    """The shape the mass would take with nothing in its way: round, oval or lobulated."""
    radius_mm, (up_mm, back_mm, left_mm) = site.radius_mm, site.offsets_mm
    turn = np.linalg.qr(np.eye(3) + rng.normal(0, 0.45, (3, 3)))[0]
    ratios = np.array([1, rng.uniform(0.6, 0.95), rng.uniform(0.7, 1)])
    if rng.random() < 0.35:  # widest from side to side
        ratios = ratios[::-1]
    axes = (turn / ratios[:, None]).astype(np.float32)
    u, v, w = (a * up_mm + b * back_mm + c * left_mm for a, b, c in axes)
    lobulated = rng.random() < 0.25 + radius_mm / 80
    inside_mm = radius_mm * (0.82 if lobulated else 1) - np.sqrt(u * u + v * v + w * w)
    for _ in range(rng.integers(3, 8) if lobulated else 0):
        lobe_mm = radius_mm * rng.uniform(0.35, 0.6)
        towards = rng.normal(size=3)
        towards *= ratios * (radius_mm * rng.uniform(0.95, 1.1) - lobe_mm) / np.linalg.norm(towards)
        k, j, i = (towards @ turn).tolist()
        from_lobe_mm = np.sqrt((up_mm - k) ** 2 + (back_mm - j) ** 2 + (left_mm - i) ** 2)
        np.maximum(inside_mm, lobe_mm - from_lobe_mm, out=inside_mm)
    inside_mm += rng.uniform(0.02, 0.07) * radius_mm * site.ripples(rng, 0.7 * radius_mm)
    inside_mm += rng.uniform(0, 0.8) * site.ripples(rng, 7)
    return np.asarray(inside_mm * float(ratios.mean()))


def _rounded_minimum(a_mm: Array, b_mm: Array, rounding_mm: float) -> Array:
    overlap = np.maximum(1 - np.abs(a_mm - b_mm) / rounding_mm, 0)
    return np.asarray(np.minimum(a_mm, b_mm) - overlap**2 * (rounding_mm / 4))


def _mould(site: _Site, rng: np.random.Generator) -> _Shape | None:
    """Press a mass against vessels and wall, or None if too little of it is left."""
    host, box = site.host, site.box
    rows = site.source_rows(box[1])
    to_vessels_mm = _at_rows(host.vessel_distance_mm[box[0], :, box[2]], rows)
    to_wall_mm = host.wall_distance_mm[box]
    free_mm = _unhindered_mm(site, rng)
    plane_mm = (-2.0, 0.3, rng.uniform(1, 2.5))[rng.choice(3, p=[0.35, 0.4, 0.25])]
    gap_mm = np.clip(plane_mm + 0.9 * site.ripples(rng, 16), 0, 3)
    rounding_mm = 2 + site.radius_mm * rng.uniform(0.15, 0.4)
    room_mm = _rounded_minimum(to_vessels_mm, to_wall_mm, rounding_mm / 2)
    inside_mm = _rounded_minimum(free_mm, room_mm - gap_mm, rounding_mm)

    numbers, sizes = components(inside_mm > 0)
    mask = (numbers == sizes.argmax()) & (numbers > 0)
    tight = bounding_box(mask)
    if tight is None or sizes.max() < SMALLEST_FITTING_SHARE * np.count_nonzero(free_mm > 0):
        return None
    size_mm = float((mask[tight].shape * host.grid.spacing_mm).max())
    if not SIZE_RANGE_MM[0] <= size_mm <= SIZE_RANGE_MM[1] or to_vessels_mm[mask].min() > 4:
        return None
    inside_mm[(numbers > 0) & ~mask] = -3  # islands beyond a vessel

    # The mediastinal pleura is tented over the mass, so fat fills its angle with the vessels.
    to_pleura_mm = _at_rows(host.pleura_distance_mm[box[0], :, box[2]], rows).clip(0)
    tent_mm = np.maximum(rng.uniform(5, 10) - to_pleura_mm, 4 - to_wall_mm.clip(0)) + inside_mm
    nearest_mm = np.minimum(to_vessels_mm, to_wall_mm)
    contact = _share(np.minimum(tent_mm, 1.5 * (nearest_mm + 2.7)))
    fused = np.clip(1 - gap_mm, 0, 1) * _share(inside_mm + 2 - nearest_mm)
    return _Shape(inside_mm, mask, size_mm, contact, fused)


def _share(inside_mm: Array, edge_mm: float = 2.0) -> Array:
    return np.asarray(np.clip(0.5 + inside_mm / edge_mm, 0, 1))


def _tissue(site: _Site, inside_mm: Array, rng: np.random.Generator) -> tuple[Array, str]:
    """Attenuation without noise throughout the box, and the name of the pattern."""
    host, radius_mm, uniform = site.host, site.radius_mm, rng.uniform
    solid_hu = uniform(45, min(120, host.blood_hu + 5)) if host.enhanced else uniform(30, 60)
    if not host.enhanced and rng.random() < 0.3:
        solid_hu = float(np.clip(host.blood_hu + rng.normal(0, 3), 30, 60))
    mottled = rng.random() < 0.2 + radius_mm / 100
    mottle_hu = solid_hu * (uniform(0.07, 0.17) if mottled else uniform(0.01, 0.04))
    hu = solid_hu + mottle_hu * (
        0.8 * site.ripples(rng, uniform(9, 20)) + 0.6 * site.ripples(rng, uniform(3.5, 6))
    )
    kind = "heterogeneous" if mottled else "solid"
    if rng.random() < 0.15 + radius_mm / 130:
        fluid_share = uniform(0.03, 0.4) if rng.random() < 0.6 else uniform(0.4, 1)
        scale_mm = radius_mm * uniform(0.35, 0.8)
        cyst_mm = scale_mm / 2 * site.ripples(rng, scale_mm) + uniform(0.3, 1) * inside_mm
        cyst_mm -= float(np.quantile(cyst_mm[inside_mm > 0], 1 - fluid_share))
        cyst_mm = _rounded_minimum(cyst_mm, inside_mm - uniform(1, 3.5), 3)
        hu += _share(cyst_mm, uniform(2, 7)) * (uniform(0, 25) - hu)
        kind = "cystic" if fluid_share > 0.25 else "heterogeneous"
    if radius_mm > 14 and rng.random() < 0.25:
        septa = _share(1 - 8 * np.abs(site.ripples(rng, 0.7 * radius_mm)))
        hu += septa * (solid_hu * (1.1 if kind == "cystic" else uniform(0.5, 0.8)) - hu)
        kind = "heterogeneous" if kind == "solid" else kind
    if rng.random() < 0.22:
        calcium = _calcium(site, inside_mm, rng)
        hu += uniform(200, 800) * calcium
        kind = "calcified" if calcium.max() > 0.5 else kind
    return hu, kind


def _calcium(site: _Site, inside_mm: Array, rng: np.random.Generator) -> Array:
    """The calcified share of each voxel: arcs in the capsule, or coarse lumps."""
    if rng.random() < 0.4:
        arcs = site.ripples(rng, 0.6 * site.radius_mm) + 0.4 * site.ripples(rng, 4)
        return _share(0.6 - np.abs(inside_mm - 1.8)) * _share(arcs - rng.uniform(-0.5, 1), 0.7)
    lumps = site.ripples(rng, rng.uniform(3.5, 7)) + 0.7 * site.ripples(rng, 18)
    lumps -= float(np.quantile(lumps[inside_mm > 0], 1 - rng.uniform(0.004, 0.05)))
    return _share(lumps, 0.8) * _share(inside_mm - 2)


def _paint(
    hu: Array, site: _Site, shape: _Shape, tissue_hu: Array, rng: np.random.Generator
) -> None:
    """Blend a mass into the slabs of its box, in place."""
    host = site.host
    # A three-tap filter whose output has the scan's correlation between neighbours.
    correlation = max(host.noise_correlation, 1e-3)
    tap = (1 - np.sqrt(1 - 2 * correlation**2)) / (2 * correlation)
    taps = np.array([tap, 1, tap]) / np.sqrt(1 + 2 * tap**2)
    noise_hu = host.noise_hu * rng.uniform(0.8, 1.1) * rng.standard_normal(hu.shape, np.float32)
    for axis in (1, 2):
        noise_hu = ndimage.correlate1d(noise_hu, taps, axis)

    blur = 0.3 + 0.4 * correlation * rng.random()  # smooth kernels blur edges and noise alike

    def as_scanned(values: Array) -> Array:
        return np.asarray(ndimage.gaussian_filter(site.in_slabs(values), (0.3, blur, blur)))

    # Edge voxels of the neighbours were part lung or fat, and would draw a dark line all round.
    fused_hu = np.minimum(tissue_hu, min(host.blood_hu - host.noise_hu, 90))
    gap_hu = site.in_slabs(FAT_HU + shape.fused * (fused_hu - FAT_HU)) + noise_hu
    hu += as_scanned(shape.contact) * np.maximum(gap_hu - hu, 0)
    share = as_scanned(_share(shape.inside_mm, 1.6))
    hu += share * (as_scanned(tissue_hu) - hu)
    # Blending leaves (1 - share) of the old noise; this tops its variance up again.
    hu += np.sqrt(share * (2 - share)) * noise_hu
