"""The paper's 3D SE-ResNet."""

import torch
from torch import Tensor, nn

from thoraxai.pleura.malignancy.inputs import FULL
from thoraxai.pleura.malignancy.settings import MpeSettings

SQUEEZE_RATIO = 4


class MpeNetwork(nn.Module):
    """A stem, four SE-ResBlocks, global pooling and a linear layer.

    It takes (batch, 2, K, J, I) from 0 to 255, and returns the logit of MPE for each.
    """

    def __init__(self, settings: MpeSettings) -> None:
        super().__init__()
        self.full = float(FULL)
        width = settings.widths[0]
        along_k, along_j, along_i = settings.stem_stride
        self.stem = nn.Sequential(
            nn.Conv3d(3, width, 3, (along_k, along_j, along_i), padding=1, bias=False),
            nn.BatchNorm3d(width),
            nn.MaxPool3d(2),
            nn.ReLU(inplace=True),
        )
        self.blocks = nn.Sequential()
        for outputs, stride in zip(settings.widths, settings.strides, strict=True):
            groups = _Group(width, outputs, stride), _Group(outputs, outputs, 1)
            self.blocks.append(nn.Sequential(*groups, nn.BatchNorm3d(outputs)))
            width = outputs
        self.head = nn.Linear(width, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv3d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)  # Keras's default, which the paper used.
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, inputs: Tensor) -> Tensor:
        """One logit for each case."""
        return self._logits(self.blocks(self._stem(inputs)))

    def attribution(self, inputs: Tensor) -> Tensor:
        """(batch, k, j, i): the first block's features times the logit's gradient, summed.

        Later blocks will not do: their SE steps spread what one place shows over all the others.
        """
        with torch.no_grad():
            early = self.blocks[0](self._stem(inputs))
        logits = self._logits(self.blocks[1:](early.requires_grad_()))
        (gradient,) = torch.autograd.grad(logits.sum(), early)
        return torch.sum(early.detach() * gradient, dim=1)

    def _stem(self, inputs: Tensor) -> Tensor:
        ct, fluid = inputs[:, 0] * (2 / self.full) - 1, inputs[:, 1] / self.full
        # The product shows what is inside the fluid, and nothing else. Channels come last.
        fused = torch.stack([ct, fluid, ct * fluid], dim=-1).permute(0, 4, 1, 2, 3)
        features: Tensor = self.stem(fused.to(self.head.weight.dtype))
        return features

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features.relu().mean(dim=(2, 3, 4)))
        return logits[:, 0].float()


class _Group(nn.Module):
    """Convolution, pooling and squeeze-and-excitation, with a skip connection around them."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.convolution = nn.Conv3d(inputs, outputs, 3, padding=1)
        self.pool = nn.MaxPool3d(stride) if stride > 1 else nn.Identity()
        self.skip = nn.Conv3d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        narrow = max(outputs // SQUEEZE_RATIO, 1)
        self.excitation = nn.Sequential(
            nn.Linear(outputs, narrow), nn.ReLU(), nn.Linear(narrow, outputs), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        found = self.pool(self.convolution(features)).relu()
        weights = self.excitation(found.mean(dim=(2, 3, 4)))
        joined: Tensor = self.skip(self.pool(features)) + found * weights[:, :, None, None, None]
        return joined
