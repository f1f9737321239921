"""Training one MPE network as the paper did, and making a model of it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.learning.claims import Truth
from thoraxai.learning.devices import to_tensor
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule, train
from thoraxai.pleura.malignancy.clinical import ClinicalPart
from thoraxai.pleura.malignancy.form import CONTRAST
from thoraxai.pleura.malignancy.inputs import FULL
from thoraxai.pleura.malignancy.network import MpeNetwork
from thoraxai.pleura.malignancy.settings import NETWORK, TASK, MpeSettings

PAPER_BATCH = 16
THRESHOLD = 0.5
SETTLING_BATCHES = 12
SHIFT_SHARE = 0.05
"""The most that augmentation moves an input, as a share of its side."""
SUITS = {
    Truth.PATHOLOGY: "A chest CT with an outlined pleural effusion.",
    Truth.PHANTOM: "Only ThoraxAI's own effusion phantoms.",
    Truth.STAND_IN: "No scan: it is a check of the method, and never gives a probability.",
}


@dataclass(frozen=True)
class AdamSchedule(Schedule):
    """The paper's Adam. Its "decay" is Keras's, which lowers the rate and not the weights."""

    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    decay: float = 1e-6

    def learning_rate_at(self, step: int) -> float:
        """The rate for a step counted from zero."""
        return self.learning_rate / (1 + self.decay * step)

    def optimizer_for(self, network: nn.Module) -> torch.optim.Optimizer:
        """A new optimiser. Its rate is set at every step."""
        return torch.optim.Adam(
            network.parameters(), betas=(0.9, 0.999), weight_decay=self.weight_decay
        )


def train_network(
    inputs: Sequence[Array],
    labels: ArrayLike,
    settings: MpeSettings,
    schedule: Schedule,
    *,
    device: torch.device,
    checkpoint: Path,
    batch: int = PAPER_BATCH,
) -> nn.Module:
    """Train on arrays from `make_input`, of which one batch at a time is read.

    Labels are 1 for malignant and 0 for benign. It goes on from `checkpoint` if that exists, so
    give every set of cases its own.

    Raises:
        RefusalError: If the inputs, labels and settings do not belong together.
    """
    targets = np.asarray(labels, np.float32)
    if targets.shape != (len(inputs),) or set(targets.tolist()) != {0, 1}:
        raise RefusalError("Training needs a label of 0 or 1 for each case, and cases of both.")
    if any(one.shape != (2, *settings.shape) for one in inputs):
        raise RefusalError("The inputs were made with other settings. Make them again.")
    if schedule.steps < 1 or batch < 2:
        raise RefusalError("Give at least 1 step, and a batch of at least 2.")

    def draw(rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        chosen = rng.choice(len(inputs), batch, replace=len(inputs) < batch)
        layers = to_tensor(np.stack([inputs[index] for index in chosen]), device)
        return augmented(layers, rng), to_tensor(targets[chosen])

    network = train(
        partial(MpeNetwork, settings),
        draw,
        functional.binary_cross_entropy_with_logits,
        schedule,
        device=device,
        checkpoint=checkpoint,
    )
    # The rate is never annealed, so the running statistics lag behind the last weights.
    rng = np.random.default_rng([schedule.seed, schedule.steps])
    update_bn((draw(rng) for _ in range(SETTLING_BATCHES)), network)
    return network


def augmented(layers: Tensor, rng: np.random.Generator) -> Tensor:
    """(batch, 2, K, J, I), each case mirrored, turned, scaled, moved and recalibrated at random."""
    count, _, size_k, size_j, size_i = layers.shape

    def uniform(low: float, high: float) -> Array:
        return rng.uniform(low, high, count)

    # Interpolation blurs. Half the cases move by whole voxels only, and stay as sharp as in use.
    warped = rng.random(count) < 0.5
    angle, zoom = warped * uniform(-1, 1) * math.radians(8), 1 + warped * uniform(-0.08, 0.08)
    mirror, aspect = rng.choice([-1, 1], count), size_j / size_i
    cosine, sine = zoom * np.cos(angle), zoom * np.sin(angle)
    shift_k, shift_j, shift_i = (
        (size * uniform(-SHIFT_SHARE, SHIFT_SHARE)).round() for size in (size_k, size_j, size_i)
    )
    rows = [
        [mirror * cosine, -sine * aspect, 2 * shift_i / size_i],
        [mirror * sine / aspect, cosine, 2 * shift_j / size_j],
    ]
    matrices = to_tensor(np.array(rows, np.float32), layers.device).permute(2, 0, 1)
    places = functional.affine_grid(matrices, [count, 1, size_j, size_i], align_corners=False)
    # Slices stay whole and all turn alike, which is far cheaper than sampling in 3D.
    planes = functional.grid_sample(layers.flatten(1, 2).float(), places, align_corners=False)
    moved = planes.view(layers.shape)
    for case, shift, gain, offset in zip(
        moved, shift_k, uniform(0.95, 1.05), uniform(-0.02, 0.02) * FULL, strict=True
    ):
        slices = torch.arange(size_k, device=layers.device) + int(shift)
        case.copy_(case[:, slices.clamp(0, size_k - 1)])
        case[0].mul_(gain).add_(offset).clamp_(0, FULL)
    return moved


def as_model(
    network: nn.Module,
    settings: MpeSettings,
    *,
    name: str,
    truth: Truth,
    label_meaning: str,
    licence: str,
    training_data: Sequence[dict[str, Any]],
    thickest_slice_mm: float,
    contrast_phases: Sequence[str] = (),
    clinical: ClinicalPart | None = None,
) -> Model:
    """A trained network with its card, whose metrics `auc` and `combined_auc` are still to come.

    `truth` must be `PHANTOM` if any training scan `is_phantom`. `contrast_phases` are the form's
    values that the training scans had, if known; a scan of another then gets a warning.
    """
    for phase in contrast_phases:
        CONTRAST.check(phase)
    extras = {
        "truth": truth.value,
        "contrast_phases": list(contrast_phases),
        "clinical": asdict(clinical) if clinical else None,
    }
    card = ModelCard(
        name=name,
        task=TASK,
        label_meaning=label_meaning,
        licence=licence,
        training_data=list(training_data),
        settings=asdict(settings) | extras,
        threshold=THRESHOLD,
        suits=SUITS[truth],
        thickest_slice_mm=thickest_slice_mm,
    )
    return Model(card, tensors_from({NETWORK: network}))
