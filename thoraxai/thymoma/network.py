"""The 3D DenseNet that tells stage I from stage II."""

import torch
from torch import Tensor, nn

from thoraxai.learning.densenet import DenseBlock, HalvingAverage, activated_convolution
from thoraxai.thymoma.settings import StageSettings


class StageNetwork(nn.Module):
    """DenseNet-121 in 3D, with only the first layers of each block.

    The transitions keep DenseNet-121's widths, so every layer has its counterpart there.
    It takes (batch, 1, K, J, I) and returns the logit of stage II for each.
    """

    def __init__(self, settings: StageSettings) -> None:
        super().__init__()
        growth, width = settings.growth, 2 * settings.growth
        self.stem = nn.Sequential(
            nn.Conv3d(1, width, 7, stride=2, padding=3, bias=False),
            nn.BatchNorm3d(width),
            nn.ReLU(inplace=True),
            nn.MaxPool3d(3, stride=2, padding=1),
        )
        self.body = nn.Sequential()
        for number, layers in enumerate(settings.blocks, 1):
            block = DenseBlock(width, layers, growth, 4 * growth)
            self.body.add_module(f"denseblock{number}", block)
            if number < len(settings.blocks):
                width *= 2
                norm, relu, convolution = activated_convolution(block.outputs, width, 1)
                # Pooling first gives the same values, for an eighth of the work.
                transition = nn.Sequential(norm, relu, HalvingAverage(), convolution)
                self.body.add_module(f"transition{number}", transition)
        self.norm = nn.BatchNorm3d(block.outputs)
        self.head = nn.Linear(block.outputs, 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, cubes: Tensor) -> Tensor:
        """One logit for each cube."""
        cubes = cubes.to(self.head.weight.dtype).contiguous(memory_format=torch.channels_last_3d)
        features = self.norm(self.body(self.stem(cubes))).relu()
        logits: Tensor = self.head(features.mean(dim=(2, 3, 4)))
        return logits[:, 0].float()
