"""The two networks of the cascade. Both take HU and return one logit for each voxel."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from thoraxai.pleura.settings import CascadeSettings

BOTTLENECK_RATIO = 4
BACKGROUND_LOGIT = -4.0
"""Where the output starts: fluid is rare, and learning that from zero wastes the first steps."""


def display_windows(hu: Tensor) -> Tensor:
    """Each channel of HU three times: in a wide window, a mediastinal one and one for fluid."""
    return torch.cat(
        [
            (hu / 500).clamp(-2, 2),
            ((hu - 20) / 100).clamp(-2, 2),
            ((hu - 20) / 30).clamp(-2, 2),
        ],
        dim=1,
    )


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
    """The paper's 3D attention: the outer product of one weight vector for each axis.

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


class _Level(nn.Module):
    """One resolution of a U-Net with everything below it. 3D levels are spatially weighted."""

    def __init__(self, inputs: int, channels: list[int], shape: list[int] | None) -> None:
        super().__init__()
        dimensions = 3 if shape else 2
        width, below = channels[0], channels[1:]
        self.encode = _convolutions(dimensions, inputs, width, width)
        self.pool = nn.MaxPool3d(2) if shape else nn.MaxPool2d(2)
        self.below = (
            _Level(width, below, shape and [length // 2 for length in shape])
            if len(below) > 1
            else _convolutions(dimensions, width, below[0], below[0])
        )
        self.narrow = (nn.Conv3d if shape else nn.Conv2d)(below[0], width, 1)
        self.weigh_skip = SpatialWeighting(shape) if shape else nn.Identity()
        self.weigh_joined = SpatialWeighting(shape) if shape else nn.Identity()
        self.decode = _convolutions(dimensions, 2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        skip = self.encode(features)
        below = self.narrow(self.below(self.pool(skip)))
        raised = functional.interpolate(below, scale_factor=2.0).to(skip.dtype)
        joined = torch.cat([self.weigh_skip(skip), raised], dim=1)
        decoded: Tensor = self.decode(self.weigh_joined(joined))
        return decoded


class CoarseNetwork(nn.Module):
    """The spatially weighted 3D U-Net.

    Args:
        channels: Width at each resolution, finest first.
        window: The size of its input along K, J and I.
        stride: In-plane reduction of the first layer, and so of the output.
    """

    def __init__(self, channels: list[int], window: list[int], stride: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, channels[0], stride, stride)
        shape = [window[0], window[1] // stride, window[2] // stride]
        self.unet = _Level(channels[0], channels, shape)
        self.head = nn.Conv3d(channels[0], 1, 1)
        nn.init.constant_(self.head.bias, BACKGROUND_LOGIT)  # type: ignore[arg-type]

    def forward(self, hu: Tensor) -> Tensor:
        """(batch, 1, K, J, I) to (batch, 1, K, J / stride, I / stride)."""
        slices = display_windows(hu.flatten(0, 2)[:, None]).to(self.stem.weight.dtype)
        stacked = self.stem(slices).relu().unflatten(0, (hu.shape[0], hu.shape[2])).transpose(1, 2)
        logits: Tensor = self.head(
            self.unet(stacked.contiguous(memory_format=torch.channels_last_3d))
        )
        return logits


class FineNetwork(nn.Module):
    """The 2D U-Net that redraws the contour of the coarse mask on each slice."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.unet = _Level(10, channels, None)
        self.head = nn.Conv2d(channels[0], 1, 1)
        nn.init.constant_(self.head.bias, BACKGROUND_LOGIT)  # type: ignore[arg-type]

    def forward(self, planes: Tensor) -> Tensor:
        """(batch, 4, J, I) to (batch, 1, J, I).

        The four planes are the slice below, the slice and the slice above in HU, then the
        coarse probability.
        """
        inputs = torch.cat([display_windows(planes[:, :3]), 4 * planes[:, 3:]], dim=1)
        inputs = inputs.to(self.head.weight.dtype).contiguous(memory_format=torch.channels_last)
        logits: Tensor = self.head(self.unet(inputs))
        return logits


def build_network(stage: str, settings: CascadeSettings) -> nn.Module:
    """The untrained `coarse` or `fine` network."""
    if stage == "fine":
        return FineNetwork(list(settings.fine_channels))
    return CoarseNetwork(
        list(settings.coarse_channels), list(settings.window), settings.coarse_stride
    )
