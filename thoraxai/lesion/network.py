"""The lesion network: a 3D U-Net that is told where the reader clicked or drew a box."""

import torch
from torch import Tensor, nn

from thoraxai.learning.unet import BACKGROUND_LOGIT, UNet


class LesionNetwork(nn.Module):
    """Works on blocks of 2 x 2 x 2 voxels, at an eighth of the cost, and answers for each voxel."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.unet = UNet(3, 16, channels)
        self.stem = nn.Linear(2 * 8 + 2, 16)
        self.head = nn.Linear(channels[0], 8)
        nn.init.constant_(self.head.bias, BACKGROUND_LOGIT)

    def forward(self, cubes: Tensor) -> Tensor:
        """(batch, 2, K, J, I) of HU and the prompt, to (batch, 1, K, J, I) of logits.

        The prompt is 1 inside a box, or falls to -1 at a click.
        """
        batch, _, k, j, i = cubes.shape
        blocks = cubes.reshape(batch, 2, k // 2, 2, j // 2, 2, i // 2, 2)
        hu = blocks[:, 0].permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
        prompt = (blocks[:, 1, :, 0, :, 0, :, 0] + blocks[:, 1, :, 1, :, 1, :, 1])[..., None]
        lung, soft_tissue = ((hu + 400) / 300).clamp(-2, 4), ((hu - 30) / 80).clamp(-2.5, 2.5)
        inputs = torch.cat([lung, soft_tissue, prompt.relu(), (-2 * prompt).relu()], dim=-1)
        features = self.unet(self.stem(inputs.to(self.stem.weight.dtype)).permute(0, 4, 1, 2, 3))
        logits: Tensor = self.head(features.permute(0, 2, 3, 4, 1)).unflatten(4, (2, 2, 2))
        return logits.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, 1, k, j, i)
