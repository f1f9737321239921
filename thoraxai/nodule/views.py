"""A nodule's patch resized for the network: as it is, or with the paper's augmentation."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class View:
    """How a patch is looked at.

    Attributes:
        angle: The turn about the patient's long axis, in radians.
        scales: Along K, J and I: above 1 zooms out, and a negative one mirrors.
        shifts: Of the middle along K, J and I, in halves of the patch's side.
    """

    angle: float = 0.0
    scales: tuple[float, ...] = (1.0, 1.0, 1.0)
    shifts: tuple[float, ...] = (0.0, 0.0, 0.0)

    @staticmethod
    def random(rng: np.random.Generator) -> "View":
        """Any turn from 0 to 360 degrees, with zooming, cropping and flipping."""
        scales = rng.uniform(0.88, 1.12) * rng.uniform(0.95, 1.05, 3) * rng.choice([-1, 1], 3)
        shifts = rng.uniform(-0.08, 0.08, 3)
        return View(rng.uniform(0, math.tau), tuple(scales.tolist()), tuple(shifts.tolist()))

    def resized(self, layers: Tensor, side: int, kept: int | None = None) -> Tensor:
        """(layer, K, J, I) as a cube of `side`, of which only the middle `kept` is computed."""
        count, size = layers.shape[:2]
        kept = kept or side
        steps = (2 * torch.arange(kept, device=layers.device) + 1 - kept) / side
        k, j, i = (
            steps * scale + shift for scale, shift in zip(self.scales, self.shifts, strict=True)
        )
        height = ((k + 1) * size / 2 - 0.5).clamp(0, size - 1.001)
        below = height.long()
        planes = torch.lerp(
            layers[:, below].float(), layers[:, below + 1].float(), height.frac()[:, None, None]
        )
        cosine, sine = math.cos(self.angle), math.sin(self.angle)
        points = torch.stack([cosine * i - sine * j[:, None], sine * i + cosine * j[:, None]], -1)
        turned = functional.grid_sample(
            planes.flatten(0, 1)[None], points[None], padding_mode="reflection", align_corners=False
        )
        return turned.reshape(count, kept, kept, kept)
