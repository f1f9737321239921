"""What the networks are trained to lower."""

import torch
from torch import Tensor
from torch.nn import functional

DICE_SMOOTHING_VOXELS = 20


def outline_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy plus each example's own Dice, so that a small lesion weighs as a large one."""
    probability, target = logits.sigmoid().flatten(1), truth.flatten(1)
    # Squares make a perfect answer score one even where the truth is a fraction.
    sizes = (probability.square() + target.square()).sum(1) + DICE_SMOOTHING_VOXELS
    dice = (2 * (probability * target).sum(1) + DICE_SMOOTHING_VOXELS) / sizes
    return 2 * functional.binary_cross_entropy_with_logits(logits, truth) + torch.mean(1 - dice)
