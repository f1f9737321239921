"""Training one FGP-Net."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from thoraxai.learning.devices import choose_device, to_tensor
from thoraxai.learning.trainer import Schedule, train
from thoraxai.nodule.network import BRANCH_WEIGHTS, FgpNet, fgp_loss
from thoraxai.nodule.patches import NodulePatch
from thoraxai.nodule.settings import NoduleSettings
from thoraxai.nodule.views import View

BATCH = 16


@dataclass(frozen=True)
class Round:
    """A schedule on the middle `kept` voxels of the input, or on all of it."""

    schedule: Schedule
    kept: int | None = None


ROUNDS = (
    Round(Schedule(3000, learning_rate=4e-3, weight_decay=0.05), kept=24),
    Round(Schedule(1400, learning_rate=2e-3, weight_decay=0.05, seed=1), kept=32),
    Round(Schedule(50, learning_rate=3e-4, weight_decay=0.05, seed=2)),
)
"""The hard nodules are small, and on the middle of the input a step costs a fraction as much."""


def train_fgp(
    patches: Sequence[NodulePatch],
    targets: Tensor,
    settings: NoduleSettings,
    rounds: Sequence[Round],
    checkpoint_stem: Path,
    start_from: nn.Module | None = None,
    device: torch.device | None = None,
) -> nn.Module:
    """Train on patches, from nothing or from a copy of `start_from`.

    A row of `targets` is a label from 0 to 1 and then, if there are any, the scaled side ratings.
    """
    trained, device = copy.deepcopy(start_from), device or choose_device()

    def build() -> nn.Module:
        return trained or FgpNet()

    def draw(kept: int | None, rng: np.random.Generator) -> tuple[tuple[Tensor, ...], Tensor]:
        rows = rng.choice(len(patches), BATCH).tolist()
        drawn, side = [patches[row] for row in rows], settings.input_voxels
        cubes = torch.stack(
            [View.random(rng).resized(to_tensor(one.layers, device), side, kept) for one in drawn]
        )
        measures = to_tensor(np.stack([one.measures for one in drawn]))
        return (cubes, measures + 0.05 * torch.randn_like(measures)), targets[rows]

    for number, one in enumerate(rounds, 1):
        trained = train(
            build,
            partial(draw, one.kept),
            fgp_loss if targets.shape[1] > 1 else _loss_without_ratings,
            one.schedule,
            device=device,
            checkpoint=Path(f"{checkpoint_stem}-round-{number}.safetensors"),
        )
    assert trained is not None
    return trained


def _loss_without_ratings(answers: Tensor, labels: Tensor) -> Tensor:
    """Each side rating is its own target, and so teaches nothing."""
    ratings = answers[:, len(BRANCH_WEIGHTS) :].detach()
    return fgp_loss(answers, torch.cat([labels, ratings], dim=1))
