"""The cascade's training set: real chests, and variants of them with simulated findings."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy import ndimage

from thoraxai.imaging.anatomy import IN_PLANE, body_mask
from thoraxai.imaging.volume import Array, Mask, Volume
from thoraxai.pleura.hemithorax import Hemithorax, find_hemithoraces
from thoraxai.pleura.simulation import Painter
from thoraxai.pleura.surroundings import (
    add_breast_implant,
    add_couch,
    add_stomach,
    find_liver,
    make_liver_fatty,
)
from thoraxai.pleura.transplant import Graft

SMALLEST_GRAFT_ML = 40


class Source(StrEnum):
    """Where the findings in a training example come from."""

    REAL = "real"
    SIMULATED = "simulated"
    TRANSPLANTED = "transplanted"
    MIMICS = "mimics"
    FATTY_LIVER = "fatty liver"


@dataclass(frozen=True, eq=False)
class Chest:
    """A real scan on the cascade's grid, with its real effusion if it has one."""

    ct: Volume
    fluid: Mask

    @cached_property
    def digest(self) -> str:
        """Tells this chest and mask from any other."""
        return hashlib.sha256(self.ct.voxels.round().tobytes() + self.fluid.tobytes()).hexdigest()

    @cached_property
    def body(self) -> Mask:
        """The patient without the couch."""
        return body_mask(self.ct)

    @cached_property
    def sides(self) -> list[Hemithorax]:
        """Both pleural cavities, or the one that could be found."""
        return find_hemithoraces(self.ct, self.body, self.fluid)

    @cached_property
    def noise_hu(self) -> float:
        """The grain of its soft tissue, from differences between neighbours."""
        hu = self.ct.voxels[::4]
        soft = np.abs(ndimage.uniform_filter(hu, (1, 5, 5)) - 50) < 40
        return float(np.quantile(np.abs(hu - np.roll(hu, 2, axis=2))[soft], 0.3) / 0.545)

    @cached_property
    def watery(self) -> Mask:
        """Real tissue as dense as fluid, such as a full stomach, which training should dwell on."""
        smooth_hu = ndimage.uniform_filter(self.ct.voxels, (1, 5, 5))
        return np.asarray(ndimage.binary_erosion(np.abs(smooth_hu - 8) < 20, IN_PLANE, 3))

    @cached_property
    def _room_beside_lungs(self) -> Mask:
        """Where there is no bone, and a wall's thickness lies between it and the pleura."""
        room: Mask = ndimage.maximum_filter(self.ct.voxels, (1, 5, 5)) < 260
        for side in self.sides:
            side.view(room)[side.pleura_distance_mm > -4] = False
        return room

    @cached_property
    def _liver(self) -> Mask:
        right = next((side for side in self.sides if side.is_right), None)
        return (
            find_liver(self.ct.voxels, right) & ~self.fluid if right else np.zeros_like(self.fluid)
        )

    def grafts(self) -> Iterator[Graft]:
        """Its real effusions, ready to be transplanted."""
        if self.fluid.any():
            for side in self.sides:
                fluid = side.view(self.fluid)
                if fluid.sum() * self.ct.grid.voxel_ml >= SMALLEST_GRAFT_ML:
                    yield Graft.lift(side, side.view(self.ct.voxels), fluid)

    def variant(
        self, source: Source, grafts: Sequence[Graft], rng: np.random.Generator
    ) -> tuple[Array, Mask]:
        """HU and fluid after adding findings of one kind to the sides that have no real fluid."""
        hu, fluid = self.ct.voxels.copy(), self.fluid.copy()
        if source is Source.REAL:
            return hu, fluid
        if source is Source.FATTY_LIVER and self._liver.any():
            make_liver_fatty(hu, self._liver, rng)
        prone = source is Source.SIMULATED and not fluid.any() and rng.random() < 0.12
        enhanced = rng.random() < 0.5
        for side in self.sides:
            if side.view(self.fluid).sum() * self.ct.grid.voxel_ml > 5:
                continue
            noise_hu = self.noise_hu * rng.uniform(0.6, 1.1)
            painter = Painter(side, side.view(hu), side.view(fluid), rng, noise_hu, enhanced)
            if source is Source.MIMICS:
                _add_mimics(painter)
            elif source is Source.FATTY_LIVER and rng.random() < 0.65:
                continue
            elif source is Source.TRANSPLANTED:
                graft = grafts[int(rng.integers(len(grafts)))]
                inside_mm, texture_hu = graft.fitted(side, depth_scale=rng.uniform(0.7, 1.6))
                painter.add_effusion(inside_mm, texture_hu=texture_hu)
            elif rng.random() < 0.17:
                painter.loculated_effusion()
            else:
                painter.free_effusion(prone=prone)
        if source is Source.MIMICS:
            for side in self.sides:
                room = self._room_beside_lungs & ~fluid
                if rng.random() < 0.55:
                    add_stomach(hu, room, side, self.noise_hu, rng)
                if rng.random() < 0.25:
                    add_breast_implant(hu, room, side, self.noise_hu, rng)
        if rng.random() < 0.6:
            add_couch(hu, self.body, rng)
        return hu, fluid


def _add_mimics(painter: Painter) -> None:
    rng = painter.rng
    if rng.random() < 0.3:
        painter.fluid_outside_pleura()
    if rng.random() < 0.25:
        painter.free_effusion(prone=False)
    if rng.random() < 0.45:
        painter.consolidation()
    for _ in range(rng.integers(1, 4)):
        painter.mass()
