"""Training the cascade: the coarse network, then the fine one on the coarse one's masks."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from thoraxai.learning.augmentation import rescanned, warped_patch
from thoraxai.learning.losses import outline_loss
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.torchscript import ScriptedNetwork
from thoraxai.learning.trainer import Schedule, tracked, train
from thoraxai.pleura.cascade import coarse_probability
from thoraxai.pleura.example_files import ONE, Example, digest, make_examples, with_coarse_mask
from thoraxai.pleura.examples import Chest, Source
from thoraxai.pleura.networks import build_network
from thoraxai.pleura.settings import CascadeSettings

COARSE_BATCH = 4
FINE_BATCH = 16
FINE_VARIANTS = 1
FINE_EXAMPLES = 200
FINE_PATCH = (3, 64, 64)


@dataclass(frozen=True)
class Recipe:
    """How a cascade is trained.

    Attributes:
        shares: How often each source of examples is drawn; one that is left out is not made.
        variants: Examples made from each chest for each source other than the real scan.
    """

    coarse: Schedule = field(default=Schedule(steps=2000))
    fine: Schedule = field(default=Schedule(steps=3000))
    shares: Mapping[Source, float] = field(
        default_factory=lambda: {
            Source.REAL: 0.38,
            Source.SIMULATED: 0.22,
            Source.TRANSPLANTED: 0.12,
            Source.MIMICS: 0.28,
        }
    )
    variants: int = 3


def train_cascade(
    chests: Sequence[Chest],
    settings: CascadeSettings,
    recipe: Recipe,
    *,
    work_folder: Path,
    device: torch.device,
    start_from: Mapping[str, nn.Module] | None = None,
) -> dict[str, nn.Module]:
    """Train both networks on `chests` alone, which are also the only donors of transplants.

    They start from scratch, or from copies of the trained networks `start_from`.
    Examples and checkpoints are kept in `work_folder` under names that follow from the chests
    and the recipe, so the same call resumes, and another call never picks them up by mistake.
    """
    examples = make_examples(chests, recipe.shares, recipe.variants, work_folder / "examples")
    coarse_shape = settings.window, settings.coarse_stride, settings.coarse_channels
    drawn_from = [(one.path.name, one.weight) for one in examples]
    folder = work_folder / digest(coarse_shape, recipe.coarse, drawn_from)
    if start_from:
        weights = (tensor.tobytes() for tensor in tensors_from(start_from).values())
        folder /= digest(hashlib.sha256(b"".join(weights)).hexdigest())

    def starting(stage: str) -> nn.Module:
        return copy.deepcopy(start_from[stage]) if start_from else build_network(stage, settings)

    coarse = train(
        partial(starting, "coarse"),
        partial(_coarse_batch, examples, settings, device),
        outline_loss,
        recipe.coarse,
        device=device,
        checkpoint=folder / "coarse.safetensors",
    )
    outline = partial(
        coarse_probability, ScriptedNetwork.of(coarse, device), settings=settings, device=device
    )
    # Outlining every example would take as long as training the fine network itself.
    chosen = [one for one in examples if one.number < FINE_VARIANTS]
    if len(chosen) > FINE_EXAMPLES:
        rows = np.random.default_rng(0).choice(len(chosen), FINE_EXAMPLES, replace=False)
        chosen = [chosen[row] for row in rows]
    outlined = [with_coarse_mask(one, outline, folder) for one in tracked(chosen, "coarse masks")]
    fine = train(
        partial(starting, "fine"),
        partial(_fine_batch, outlined, device),
        outline_loss,
        recipe.fine,
        device=device,
        checkpoint=folder / f"fine-{digest(settings.fine_channels, recipe.fine)}.safetensors",
    )
    return {"coarse": coarse, "fine": fine}


def _coarse_batch(
    examples: list[Example],
    settings: CascadeSettings,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    patches = _draw(examples, COARSE_BATCH, settings.window, 0.8, rng, device)
    fluid = functional.avg_pool2d(patches[:, 1] / ONE, settings.coarse_stride)
    return patches[:, :1], fluid[:, None]


def _fine_batch(
    examples: list[Example], device: torch.device, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    patches = _draw(examples, FINE_BATCH, FINE_PATCH, 0.97, rng, device)
    # The coarse masks of training scans are too good, so they are shifted, swollen and faded.
    coarse = torch.stack(
        [
            plane.roll(rng.integers(-1, 2, 2).tolist(), (0, 1)) ** np.exp(rng.normal(0, 0.4))
            for plane in (patches[:, 2, 1] / ONE).clamp(0, 1)
        ]
    )
    return torch.cat([patches[:, 0], coarse[:, None]], dim=1), patches[:, 1, 1:2] / ONE


def _draw(
    examples: list[Example],
    count: int,
    shape: tuple[int, ...],
    focused_share: float,
    rng: np.random.Generator,
    device: torch.device,
) -> Tensor:
    """(count, layer, K, J, I) patches, most of them around findings and the rest anywhere."""
    weights = np.array([example.weight for example in examples])
    patches = []
    for index in rng.choice(len(examples), count, p=weights / weights.sum()):
        example = examples[index]
        layers = example.layers
        size, half = np.array(layers.shape[1:]), np.array(shape) / 2
        if len(example.focus_kji) and rng.random() < focused_share:
            centre = rng.choice(example.focus_kji) + rng.uniform(-0.6, 0.6, 3) * half
        else:
            centre = rng.uniform(0, size)
        inset = np.minimum(0.7 * half, size / 2) - 1
        patch = warped_patch(layers, np.clip(centre, inset, size - 1 - inset), shape, rng, device)
        patch[0] = rescanned(patch[0], rng)
        patches.append(patch)
    return torch.stack(patches)
