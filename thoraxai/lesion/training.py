"""Training the lesion network on pools of examples."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from thoraxai.learning.devices import choose_device
from thoraxai.learning.losses import outline_loss
from thoraxai.learning.trainer import Schedule, train
from thoraxai.lesion.examples import Elsewhere, Lesion, Pool, draw_batch
from thoraxai.lesion.lidc import RatedNodule
from thoraxai.lesion.network import LesionNetwork
from thoraxai.lesion.settings import LesionSettings

BATCH = 8
PATCH_RIM_VOXELS = 10


def train_lesion_network(
    pools: Sequence[Pool],
    settings: LesionSettings,
    schedule: Schedule,
    checkpoint: Path,
    start_from: nn.Module | None = None,
    device: torch.device | None = None,
) -> nn.Module:
    """Train from nothing, or go on from a copy of another network's weights."""

    def build() -> nn.Module:
        network = LesionNetwork(list(settings.channels))
        if start_from:
            network.load_state_dict(start_from.state_dict())
        return network

    device = device or choose_device()
    batches = partial(draw_batch, pools, settings, BATCH, device=device)
    return train(build, batches, outline_loss, schedule, device=device, checkpoint=checkpoint)


def nodule_example(nodule: RatedNodule) -> Lesion:
    """The readers' consensus, softened where they disagreed."""
    agreement = np.clip(2 * nodule.reader_share.astype(np.float32) - 0.25, 0, 1)
    return Lesion.of(nodule.ct, (nodule.mask + agreement * (nodule.reader_share > 0)) / 2)


def beside_nodule(nodule: RatedNodule) -> Elsewhere:
    """The rest of a nodule's patch, but for the rim, where a cube would run out of it."""
    middle = np.zeros(nodule.mask.shape, bool)
    middle[(slice(PATCH_RIM_VOXELS, -PATCH_RIM_VOXELS),) * 3] = True
    return Elsewhere.of(nodule.ct, (nodule.reader_share > 0) | nodule.other_nodules, middle, 40)
