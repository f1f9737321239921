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

MIRRORS: tuple[list[int], ...] = ([], [2, 3], [2, 4], [3, 4])


class LesionModel(LoadedModel):
    """The model that `outline_lesion` needs."""

    task = "lesion"
    bundled = BUNDLED_MODEL

    def _set_up(self, model: Model) -> Builders:
        self.settings = LesionSettings(**self.card.settings)
        build = partial(LesionNetwork, list(self.settings.channels))
        return {f"lesion-{number}": build for number in range(self.settings.networks)}

    def probability(self, hu: Array, prompt: Array, *, mirrored: bool) -> Array:
        """For each voxel of a cube. If `mirrored`, the networks share out four mirror images."""

        def run(networks: Networks, device: torch.device) -> Array:
            cube, views = to_tensor(np.stack([hu, prompt])[None], device), []
            for number, network in enumerate(networks.values()):
                mirrors = (mirrored and MIRRORS[number :: len(networks)]) or MIRRORS[:1]
                logits = network(torch.cat([cube.flip(axes) for axes in mirrors]))
                views += [one[None].flip(axes) for one, axes in zip(logits, mirrors, strict=True)]
            return to_array(torch.cat(views).float().sigmoid().mean(0)[0])

        return self.runtime.run(run)

    def warm_up(self) -> None:
        """Run it at both batch sizes."""
        blank = np.zeros((self.settings.cube_voxels,) * 3, np.float32)
        for mirrored in (False, True):
            self.probability(blank, blank, mirrored=mirrored)
