"""Training cubes: a lesion with a click or a box as a reader might give it, or nothing at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from thoraxai.imaging.neighbourhood import HU_RANGE, centred_grid
from thoraxai.imaging.resampling import covering_box, resample, respace
from thoraxai.imaging.volume import Array, Grid, Volume, bounding_box
from thoraxai.learning.augmentation import rescanned
from thoraxai.learning.devices import to_array, to_tensor
from thoraxai.lesion.cubes import prompt_layer
from thoraxai.lesion.prompts import Prompt
from thoraxai.lesion.settings import LesionSettings

CLEAR_OF_LESIONS_MM = 4.0


@dataclass(frozen=True, eq=False)
class Lesion:
    """Something to outline. `truth` runs from 0 to 1, on a part of the scan's grid."""

    ct: Volume
    truth: Volume

    @staticmethod
    def of(ct: Volume, truth: Array) -> "Lesion":
        """From a truth on the whole of the scan's grid."""
        box = bounding_box(truth, 1)
        assert box is not None
        return Lesion(ct, ct.with_voxels(truth).crop(box).with_voxels(truth[box].copy()))

    @cached_property
    def tight_box(self) -> Prompt:
        """The box around its voxels' edges."""
        kji = np.argwhere(self.truth.voxels >= 0.5)
        return Prompt.box(self.truth.grid.to_ras_mm([kji.min(axis=0) - 0.5, kji.max(axis=0) + 0.5]))

    @cached_property
    def _voxels_by_depth(self) -> Array:
        inside = self.truth.voxels >= 0.5
        depth_mm = ndimage.distance_transform_edt(inside, self.truth.grid.spacing_mm)
        return np.argwhere(inside)[np.argsort(-depth_mm[inside], kind="stable")].astype(np.int16)

    def click(self, rng: np.random.Generator, inner_share: float) -> Prompt:
        """Anywhere in the given share of its volume that lies deepest."""
        row = int(rng.random() * inner_share * len(self._voxels_by_depth))
        kji = self._voxels_by_depth[row] + rng.uniform(-0.5, 0.5, 3)
        return Prompt.click(self.truth.grid.to_ras_mm(kji))

    def box(self, rng: np.random.Generator, looseness: tuple[float, float]) -> Prompt:
        """Each face is moved out by its own share of half the side, drawn from `looseness`."""
        half_mm = np.divide(self.tight_box.size_ras_mm or 0, 2)
        reach_mm = half_mm * (1 + rng.uniform(*looseness, (2, 3))) * [[-1], [1]]
        return Prompt.box(self.tight_box.center_ras_mm + reach_mm)


@dataclass(frozen=True, eq=False)
class Elsewhere:
    """A scan, and places in it where a click must find nothing."""

    ct: Volume
    points_ras_mm: Array

    @staticmethod
    def of(ct: Volume, lesions: Array, allowed: Array, count: int) -> "Elsewhere":
        """Places within `allowed` and clear of `lesions`; a third are on vessels or the wall."""
        reach = 2 * np.ceil(CLEAR_OF_LESIONS_MM / ct.grid.spacing_mm).astype(int) - 1
        kji = np.argwhere(allowed & ~ndimage.maximum_filter(lesions, reach))
        is_dense = ct.voxels[tuple(kji.T)] > -500
        weights = np.where(is_dense, 1 / max(is_dense.sum(), 1), 2 / max((~is_dense).sum(), 1))
        chosen = np.random.default_rng(0).choice(len(kji), count, p=weights / weights.sum())
        return Elsewhere(ct, ct.grid.to_ras_mm(kji[chosen]))


@dataclass(frozen=True)
class Pool:
    """Examples of one kind.

    Attributes:
        weight: How often they are drawn, against the other pools.
        box_share: How often a lesion comes with a box and not a click.
    """

    examples: Sequence[Lesion | Elsewhere]
    weight: float
    box_share: float = 0.0


def draw_batch(
    pools: Sequence[Pool],
    settings: LesionSettings,
    size: int,
    rng: np.random.Generator,
    device: torch.device | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Inputs and targets. Each batch holds the pools in proportion, which steadies batch norm."""
    shares = np.cumsum([pool.weight for pool in pools])
    places = (np.arange(size) + rng.random()) / size * shares[-1]
    cubes = to_tensor(
        np.stack([_draw(pools[at], settings, rng, device) for at in shares.searchsorted(places)])
    )
    return cubes[:, :2], cubes[:, 2:]


def _draw(
    pool: Pool, settings: LesionSettings, rng: np.random.Generator, device: torch.device | None
) -> Array:
    example = pool.examples[int(rng.integers(len(pool.examples)))]
    if isinstance(example, Elsewhere):
        prompt = Prompt.click(rng.choice(example.points_ras_mm))
        centre_mm = prompt.center_ras_mm
        voxel_mm = settings.finest_voxel_mm * rng.choice(
            [1, 1, 2, 4] if min(example.ct.grid.shape[1:]) > 100 else [1, 1, 1, 2]
        )
    else:
        prompt, centre_mm, voxel_mm = _view(example, rng.random() < pool.box_share, settings, rng)
    stretch = rng.uniform(0.88, 1.12) * rng.uniform(0.93, 1.07, 3)
    cube = centred_grid(centre_mm, settings.cube_voxels, voxel_mm * stretch)
    truth = np.zeros(cube.shape, np.float32)
    if isinstance(example, Lesion):
        truth = resample(example.truth, cube).voxels
    hu = _rescanned_cube(example.ct, cube, rng, device)
    layers = np.stack([hu, prompt_layer(prompt, cube), truth])
    layers = np.flip(layers, tuple(1 + np.flatnonzero(rng.random(3) < 0.5)))
    return layers.swapaxes(2, 3) if rng.random() < 0.5 and pool.box_share < 0.5 else layers


def _view(
    lesion: Lesion, as_box: bool, settings: LesionSettings, rng: np.random.Generator
) -> tuple[Prompt, tuple[float, ...], float]:
    """A prompt with the cube's middle and scale, as one of the looks of `outline_lesion` has it."""
    voxel_mm = settings.voxel_mm(lesion.tight_box.extent_mm.max())
    if as_box:
        prompt = lesion.box(rng, (-0.1, 0.4 if voxel_mm > 1 else 0.9))
        if rng.random() < 0.3:  # A box that is dragged in one slice only guesses its depth.
            right_mm, front_mm, _ = prompt.size_ras_mm or ()
            prompt = Prompt(prompt.center_ras_mm, (right_mm, front_mm, (right_mm + front_mm) / 2))
        return prompt, prompt.center_ras_mm, settings.voxel_mm(prompt.extent_mm.max())
    if rng.random() < 0.35:
        prompt = lesion.click(rng, 1.0)
        return (
            prompt,
            prompt.center_ras_mm,
            max(voxel_mm / rng.uniform(1, 3), settings.finest_voxel_mm),
        )
    prompt = lesion.click(rng, 0.1)
    return prompt, prompt.center_ras_mm, voxel_mm


def _rescanned_cube(
    ct: Volume, cube: Grid, rng: np.random.Generator, device: torch.device | None
) -> Array:
    source = ct.crop(covering_box(ct.grid, cube))
    if source.grid.spacing_mm[0] < 2 and rng.random() < 0.12:
        thick = respace(source.grid, (rng.uniform(2.5, 5.5), *source.grid.spacing_mm[1:]))
        source = resample(source, thick)
    if rng.random() < 0.4 and min(source.grid.shape) > 1:
        hu = to_tensor(source.voxels.astype(np.float32), device)
        source = source.with_voxels(to_array(rescanned(hu, rng)))
    return resample(source, cube, outside=None, within=HU_RANGE).voxels
