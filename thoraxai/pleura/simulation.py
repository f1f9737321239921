"""Effusions, and the findings that are mistaken for them, painted into real chests.

Shapes are fields in millimetres, positive inside, so that their edges fall between voxels and
blur as a scanner blurs them. The ranges are our choice, made by eye against the real effusions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from thoraxai.imaging.anatomy import AIR_HU, IN_PLANE, up_to_last
from thoraxai.imaging.volume import Array, Mask
from thoraxai.pleura.hemithorax import Hemithorax

LABELLED_FROM_SHARE = 0.3
"""The real masks reach a little into the blurred edge with the lung."""


@dataclass
class Painter:
    """Adds findings to one side of a chest, changing `hu` and `fluid` (views of that side)."""

    side: Hemithorax
    hu: Array
    fluid: Mask
    rng: np.random.Generator
    noise_hu: float
    enhanced: bool

    def free_effusion(self, *, prone: bool) -> None:
        """Fluid that runs to the lowest place and climbs the wall, from a film to a white-out."""
        side, uniform = self.side, self.rng.uniform
        height_mm, depth_mm, _ = side.position_mm
        uphill_mm = (depth_mm if prone else -depth_mm) + uniform(-0.05, 0.35) * height_mm
        reach_mm = uniform(8, 40)
        climb_mm = uniform(25, 110) * np.exp(-side.wall_distance_mm / reach_mm)
        potential_mm = uphill_mm - climb_mm + uniform(1, 6) * side.ripples(self.rng, 25)
        potential_mm -= uniform(0, 30) * np.exp(-side.base_distance_mm / 15)  # fills the recess
        if self.rng.random() < 0.2:  # subpulmonic
            potential_mm -= uniform(60, 200) * np.exp(-side.base_distance_mm / uniform(20, 50))
        share = self.rng.choice(
            [uniform(0.015, 0.07), uniform(0.07, 0.3), uniform(0.3, 0.7), uniform(0.7, 0.97)],
            p=[0.4, 0.32, 0.18, 0.1],
        )
        if share > 0.3:  # the lung shrinks towards its hilum
            potential_mm -= uniform(0.3, 1.5) * self._hilum_distance_mm()
        level_mm = np.quantile(potential_mm[side.cavity][::7], share)
        self.add_effusion((level_mm - potential_mm) / 2, prone=prone)

    def loculated_effusion(self) -> None:
        """A lens of fluid against the ribs, wherever gravity points."""
        self.add_effusion(self._lens_mm(self.rng.uniform(12, 50), self.rng.uniform(45, 110)))

    def add_effusion(
        self, inside_mm: Array, *, prone: bool = False, texture_hu: Array | None = None
    ) -> None:
        """Fill a shape with fluid, push the lung aside and collapse what lies against it."""
        share = self._share(inside_mm)
        filled = float(share[self.side.cavity].mean())
        self._displace_lung(share, prone)
        if self.rng.random() < min(0.25 + 3 * filled, 0.95):
            self._collapse_lung(inside_mm, filled)
        if texture_hu is None:
            texture_hu = self._tissue(self.rng.triangular(-8, 6, 28), mottle_hu=3)
        self.fluid |= self._paint(share, texture_hu) > LABELLED_FROM_SHARE
        if filled > 0.08 and self.rng.random() < 0.6:
            self._lower_diaphragm(texture_hu, slices=int(self.rng.integers(1, int(3 + 8 * filled))))

    def mass(self) -> None:
        """A lobulated or plaque-like tumour on the pleura, sometimes with a necrotic centre."""
        side, uniform = self.side, self.rng.uniform
        radius_mm = uniform(12, 45)
        if self.rng.random() < 0.2:
            inside_mm = self._lens_mm(uniform(8, 25), uniform(25, 60))
        else:
            centre_mm = self._pleural_point_mm(inset_mm=uniform(0, 0.8) * radius_mm)
            inside_mm = radius_mm - self._distance_from_mm(centre_mm, uniform(0.75, 1.3, 3))
        inside_mm = inside_mm + uniform(0.03, 0.15) * radius_mm * side.ripples(self.rng, 12)
        inside_mm += uniform(0, 1.5) * side.ripples(self.rng, 4)
        tissue_hu = self._tissue(uniform(35, 85) if self.enhanced else uniform(24, 50), 7)
        if self.rng.random() < 0.4:
            necrosis = self._share(inside_mm - uniform(5, 14) + 3 * side.ripples(self.rng, 8))
            tissue_hu += necrosis * (uniform(10, 28) - tissue_hu.mean())
        self.fluid &= self._paint(self._share(inside_mm), tissue_hu) < 0.5

    def consolidation(self) -> None:
        """Ragged airless lung with air bronchograms, mostly at the back, where fluid would be."""
        side, uniform = self.side, self.rng.uniform
        inside_mm = self._lens_mm(uniform(10, 60), uniform(40, 110), mostly_posterior=True)
        inside_mm += uniform(2, 7) * side.ripples(self.rng, 10) + 2 * side.ripples(self.rng, 4)
        share = np.clip(inside_mm / uniform(2, 10) + 0.5, 0, 1) * self._open_bronchi()
        self._paint(share * ~self.fluid, self._airless_lung_hu())

    def fluid_outside_pleura(self) -> None:
        """Ascites under the dome of the diaphragm, or pericardial fluid beside the heart."""
        side, uniform = self.side, self.rng.uniform
        beneath_mm = -side.pleura_distance_mm - uniform(5, 8)
        thickness_mm = uniform(6, 22) * (1 + 0.3 * side.ripples(self.rng, 40))
        height_mm, depth_mm, _ = side.position_mm
        if self.rng.random() < 0.6:
            place = side.beneath_dome
        else:
            place = (depth_mm < 0.55 * depth_mm.max()) & (height_mm < 0.6 * height_mm.max())
        share = self._share(np.minimum(beneath_mm, thickness_mm - beneath_mm))
        share *= ndimage.uniform_filter((place & side.envelope).astype(np.float32), (1, 3, 3))
        self.hu += share * (self._tissue(uniform(0, 20), 3) - self.hu)

    def _share(self, inside_mm: Array) -> Array:
        """How much of each voxel a shape fills; a slope across the slice widens the edge."""
        edge_mm = self.rng.uniform(1.5, 3.5) + np.abs(np.gradient(inside_mm, axis=0))
        return np.asarray(np.clip(inside_mm / edge_mm + 0.5, 0, 1), np.float32)

    def _tissue(self, mean_hu: float, mottle_hu: float) -> Array:
        grain = self.rng.standard_normal(self.hu.shape, np.float32)
        mottle = self.side.ripples(self.rng, self.rng.uniform(5, 20))
        return np.asarray(float(mean_hu) + self.noise_hu * grain + mottle_hu * mottle)

    def _airless_lung_hu(self) -> Array:
        return self._tissue(self.rng.uniform(*((55, 120) if self.enhanced else (30, 55))), 8)

    def _open_bronchi(self) -> Array:
        """One where airless lung is solid, falling to zero along thin branching gaps."""
        first, second = self.side.ripples(self.rng, 9), self.side.ripples(self.rng, 14)
        return np.asarray(np.clip(np.hypot(first, second) / self.rng.uniform(0.03, 0.3), 0, 1))

    def _paint(self, share: Array, tissue_hu: Array) -> Array:
        """Put tissue in place of lung, and return the share that fell inside the cavity.

        The wall's own voxels hold some air from the blur. That air is replaced too, or a dark
        seam would give the simulation away. What is left of it looks like extrapleural fat.
        """
        cavity = self.side.cavity
        seam = (self.side.pleura_distance_mm > -5.5) & ~cavity
        airy = np.clip((self.rng.uniform(-90, -20) - self.hu) / self.rng.uniform(60, 250), 0, 1)
        weight = np.where(cavity, 1, seam * airy)
        self.hu += share * weight * (tissue_hu - self.hu)
        return np.asarray(share * cavity)

    def _displace_lung(self, share: Array, prone: bool) -> None:
        """Squeeze each column of lung into the room that the fluid leaves, making it denser."""
        order = slice(None, None, -1 if prone else 1)
        hu, cavity = self.hu[:, order], self.side.cavity[:, order]
        room = np.cumsum(cavity * (1 - share[:, order]), axis=1)
        squeeze = np.clip(cavity.sum(axis=1, keepdims=True) / np.maximum(room[:, -1:], 1), 1, 3)
        rows = np.arange(hu.shape[1])[:, None] + (room * (squeeze - 1)).round().astype(np.int32)
        rows = np.minimum(rows, hu.shape[1] - 1)
        deep = self.side.pleura_distance_mm[:, order] > 3
        moved = np.where(
            np.take_along_axis(deep, rows, axis=1), np.take_along_axis(hu, rows, axis=1), hu
        )
        denser = np.minimum(AIR_HU + (moved - AIR_HU) * np.sqrt(squeeze), np.maximum(moved, -350))
        hu[deep] = denser[deep]

    def _collapse_lung(self, inside_mm: Array, filled: float) -> None:
        side = self.side
        thickness_mm = self.rng.uniform(2, 8 + 35 * filled) * (
            0.6 + 0.7 * side.ripples(self.rng, 35)
        )
        # Collapsed lung floats in the fluid, so it tapers off before it reaches the wall.
        thickness_mm *= np.clip(side.wall_distance_mm / 20, 0, 1)
        share = self._share(inside_mm + np.maximum(thickness_mm, 0) - 1) * self._open_bronchi()
        self._paint(share, self._airless_lung_hu())

    def _lower_diaphragm(self, fluid_hu: Array, slices: int) -> None:
        """Let the fluid on the diaphragm press it, and the organs beneath, towards the feet."""
        side = self.side
        below_lung = (side.base_distance_mm == 0) & side.envelope
        for _ in range(slices):
            resting = self.fluid[1:] & below_lung[:-1] & ~self.fluid[:-1]
            resting[len(resting) * 3 // 5 :] = False
            pressed = up_to_last(resting, 0) & below_lung[:-1]
            self.hu[:-1][pressed] = self.hu[1:][pressed]
            self.fluid[:-1] |= resting
        self.hu[:] = np.where(
            ndimage.binary_erosion(self.fluid, IN_PLANE) & below_lung, fluid_hu, self.hu
        )

    def _lens_mm(self, depth_mm: float, radius_mm: float, mostly_posterior: bool = False) -> Array:
        apart_mm = self._distance_from_mm(self._pleural_point_mm(0, mostly_posterior), (1, 1, 1))
        profile_mm = depth_mm * (1 - (apart_mm / radius_mm) ** 2)
        wall_mm = np.maximum(self.side.wall_distance_mm, self.side.pleura_distance_mm)
        return np.asarray(profile_mm - wall_mm + 1.5 * self.side.ripples(self.rng, 25))

    def _pleural_point_mm(self, inset_mm: float, mostly_posterior: bool = False) -> Array:
        side = self.side
        gap_mm = np.where(side.cavity, np.abs(side.wall_distance_mm - inset_mm), np.inf)
        points_mm = np.argwhere(gap_mm < gap_mm.min() + 2) * side.spacing_mm
        candidates = self.rng.choice(points_mm, 4 if mostly_posterior else 2)
        return np.asarray(candidates[candidates[:, 1].argmax()])

    def _hilum_distance_mm(self) -> Array:
        return self._distance_from_mm(self.side.extent_mm * (0.6, 0.5, 0.2), (0.6, 1, 1))

    def _distance_from_mm(self, point_mm: Array, scales: Array | tuple[float, ...]) -> Array:
        axes = zip(self.side.position_mm, point_mm, scales, strict=True)
        squares = [((along - float(at)) * float(scale)) ** 2 for along, at, scale in axes]
        return np.asarray(np.sqrt(squares[0] + squares[1] + squares[2]))
