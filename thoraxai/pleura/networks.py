"""The two networks of the cascade. Both take HU and return one logit for each voxel."""

import torch
from torch import Tensor, nn

from thoraxai.learning.unet import BACKGROUND_LOGIT, UNet
from thoraxai.pleura.settings import CascadeSettings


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
        self.unet = UNet(3, channels[0], channels, shape)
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
        self.unet = UNet(2, 10, channels)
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
