"""The U-Net that every outlining network is built on."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

BOTTLENECK_RATIO = 4
BACKGROUND_LOGIT = -4.0
"""Where an output starts: a finding is rare, and learning that from zero wastes the first steps."""


def _convolutions(dimensions: int, *channels: int) -> nn.Sequential:
    convolution, norm = (
        (nn.Conv3d, nn.BatchNorm3d) if dimensions == 3 else (nn.Conv2d, nn.BatchNorm2d)
    )
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [convolution(inputs, outputs, 3, padding=1, bias=False), norm(outputs)]
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def _bottleneck(length: int) -> nn.Sequential:
    hidden = max(length // BOTTLENECK_RATIO, 1)
    return nn.Sequential(
        nn.Linear(length, hidden), nn.ReLU(), nn.Linear(hidden, length), nn.Sigmoid()
    )


class SpatialWeighting(nn.Module):
    """The pleural paper's attention: the outer product of one weight vector for each axis.

    Each channel is pooled onto each axis, and a two-layer bottleneck turns that profile into
    weights. The bottlenecks span whole axes, so the layer serves one size of input.
    """

    def __init__(self, shape: list[int]) -> None:
        super().__init__()
        self.along_k, self.along_j, self.along_i = (_bottleneck(length) for length in shape)

    def forward(self, features: Tensor) -> Tensor:
        """Weight features of shape (batch, channel, K, J, I)."""
        # Channels go last, as they lie in memory, and every step runs over whole rows of
        # voxels: broadcasting over the few channels alone is several times slower on a CPU.
        voxels = features.permute(0, 2, 3, 4, 1)
        _, size_k, size_j, size_i, _ = voxels.shape
        axial, coronal = voxels.sum(1) / size_k, voxels.sum(2) / size_j
        k = self.along_k(coronal.mean(2).mT).mT
        j = self.along_j(axial.mean(2).mT).mT
        i = self.along_i(axial.mean(1).mT).mT
        j_rows = j[:, None, :, None].repeat(1, 1, 1, size_i, 1)
        k_i_rows = (k[:, :, None, None] * i[:, None, None]).contiguous()
        weighted: Tensor = voxels * j_rows * k_i_rows
        return weighted.permute(0, 4, 1, 2, 3)


class UNet(nn.Module):
    """One resolution of a U-Net with everything below it.

    Args:
        dimensions: 2 or 3.
        inputs: Channels that come in; `channels[0]` go out.
        channels: Width at each resolution, finest first.
        shape: The size of a 3D input, if the levels are to be spatially weighted.
    """

    def __init__(
        self, dimensions: int, inputs: int, channels: list[int], shape: list[int] | None = None
    ) -> None:
        super().__init__()
        width, below = channels[0], channels[1:]
        self.encode = _convolutions(dimensions, inputs, width, width)
        self.pool = nn.MaxPool3d(2) if dimensions == 3 else nn.MaxPool2d(2)
        self.below = (
            UNet(dimensions, width, below, shape and [length // 2 for length in shape])
            if len(below) > 1
            else _convolutions(dimensions, width, below[0], below[0])
        )
        self.narrow = (nn.Conv3d if dimensions == 3 else nn.Conv2d)(below[0], width, 1)
        self.weigh_skip = SpatialWeighting(shape) if shape else nn.Identity()
        self.weigh_joined = SpatialWeighting(shape) if shape else nn.Identity()
        self.decode = _convolutions(dimensions, 2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        """Keep the size, which must halve evenly down to the last level."""
        skip = self.encode(features)
        below = self.narrow(self.below(self.pool(skip)))
        raised = functional.interpolate(below, scale_factor=2.0).to(skip.dtype)
        joined = torch.cat([self.weigh_skip(skip), raised], dim=1)
        decoded: Tensor = self.decode(self.weigh_joined(joined))
        return decoded
