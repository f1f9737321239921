"""A trained lesion network, loaded from its file."""

from functools import partial

import numpy as np
import torch

from thoraxai.imaging.volume import Array
from thoraxai.learning.devices import to_array, to_tensor
from thoraxai.learning.loaded import Builders, LoadedModel
from thoraxai.learning.model_file import Model
from thoraxai.learning.runtime import Networks
from thoraxai.lesion.network import LesionNetwork
from thoraxai.lesion.settings import BUNDLED_MODEL, LesionSettings

MIRRORS = ([], [2, 3], [2, 4], [3, 4])


class LesionModel(LoadedModel):
    """The model that `outline_lesion` needs."""

    task = "lesion"
    bundled = BUNDLED_MODEL

    def _set_up(self, model: Model) -> Builders:
        self.settings = LesionSettings(**self.card.settings)
        return {"lesion": partial(LesionNetwork, list(self.settings.channels))}

    def probability(self, hu: Array, prompt: Array, *, mirrored: bool) -> Array:
        """For each voxel of a cube; if `mirrored`, the mean over four mirror images."""
        mirrors = MIRRORS if mirrored else MIRRORS[:1]

        def run(networks: Networks, device: torch.device) -> Array:
            cube = to_tensor(np.stack([hu, prompt])[None], device)
            logits = networks["lesion"](torch.cat([cube.flip(axes) for axes in mirrors]))
            views = [one[None].flip(axes) for one, axes in zip(logits, mirrors, strict=True)]
            return to_array(torch.cat(views).float().sigmoid().mean(0)[0])

        return self.runtime.run(run)

    def warm_up(self) -> None:
        """Run it at both batch sizes."""
        blank = np.zeros((self.settings.cube_voxels,) * 3, np.float32)
        for mirrored in (False, True):
            self.probability(blank, blank, mirrored=mirrored)
