"""Training one FGP-Net."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from thoraxai.learning.devices import choose_device, to_tensor
from thoraxai.learning.trainer import Schedule, train
from thoraxai.nodule.network import FgpNet, fgp_loss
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
    Round(Schedule(1000, learning_rate=4e-3, weight_decay=0.05), kept=40),
    Round(Schedule(120, learning_rate=6e-4, weight_decay=0.05, seed=1)),
)
"""Most nodules fit the middle of the input, where a step costs a quarter as much."""


def train_fgp(
    patches: Sequence[NodulePatch],
    targets: Tensor,
    settings: NoduleSettings,
    rounds: Sequence[Round],
    checkpoint_stem: Path,
) -> nn.Module:
    """Train on patches. A row of `targets` is a label from 0 to 1, then the scaled side ratings."""
    trained: nn.Module | None = None

    def build() -> nn.Module:
        return trained or FgpNet()

    def draw(kept: int | None, rng: np.random.Generator) -> tuple[tuple[Tensor, ...], Tensor]:
        rows = rng.choice(len(patches), BATCH).tolist()
        cubes = torch.stack(
            [
                View.random(rng).resized(
                    to_tensor(patches[row].layers), settings.input_voxels, kept
                )
                for row in rows
            ]
        )
        measures = to_tensor(np.stack([patches[row].measures for row in rows]))
        return (cubes, measures + 0.05 * torch.randn_like(measures)), targets[rows]

    for number, one in enumerate(rounds, 1):
        trained = train(
            build,
            partial(draw, one.kept),
            fgp_loss,
            one.schedule,
            device=choose_device(),
            checkpoint=Path(f"{checkpoint_stem}-round-{number}.safetensors"),
        )
    assert trained is not None
    return trained
