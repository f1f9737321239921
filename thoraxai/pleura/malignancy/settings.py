"""The shape of an MPE network and of its input. A model's card records them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from thoraxai.errors import RefusalError

TASK = "mpe"
DEMONSTRATION_MODEL = "mpe-demo"
NETWORK = "classifier"
BLOCKS = 4


@dataclass(frozen=True)
class MpeSettings:
    """What training and prediction must agree on. Triples run along K, J and I.

    Attributes:
        shape: Voxels in the input. By default they hold a whole chest.
        spacing_mm: Their size, which grows along an axis on which the fluid would not fit.
        margin_mm: What is always seen around the fluid, since the signs lie in the pleura.
        window_hu: The range of HU that the network can tell apart.
        stem_stride: Of the first convolution. Pooling then halves every axis.
        widths: The channels of each SE-ResBlock. The stem has those of the first.
        strides: By how much each block pools.
    """

    shape: tuple[int, ...] = (64, 128, 160)
    spacing_mm: tuple[float, ...] = (5.0, 2.0, 2.0)
    margin_mm: float = 12.0
    window_hu: tuple[float, ...] = (-160.0, 240.0)
    stem_stride: tuple[int, ...] = (1, 2, 2)
    widths: tuple[int, ...] = (16, 32, 48, 64)
    strides: tuple[int, ...] = (1, 2, 1, 2)

    def __post_init__(self) -> None:
        if {len(self.widths), len(self.strides)} != {BLOCKS} or min(self.widths + self.strides) < 1:
            raise RefusalError("Give a width and a stride of at least 1 for each of four blocks.")
        if len(self.stem_stride) != 3 or min(self.stem_stride) < 1:
            raise RefusalError("The stem's stride needs three values of at least 1.")
        cell = [2 * stride * math.prod(self.strides) for stride in self.stem_stride]
        if len(self.shape) != 3 or any(
            side < step or side % step for side, step in zip(self.shape, cell, strict=True)
        ):
            raise RefusalError(f"The input needs three sides that are multiples of {cell}.")
        if len(self.spacing_mm) != 3 or not all(0.1 <= step <= 20 for step in self.spacing_mm):
            raise RefusalError("The input's spacing needs three values from 0.1 to 20 mm.")
        if not 0 <= self.margin_mm <= 100:
            raise RefusalError("The margin must be from 0 to 100 mm.")
        if len(self.window_hu) != 2 or not self.window_hu[0] < self.window_hu[1]:
            raise RefusalError("The window needs a lower and a higher value in HU.")

    @staticmethod
    def from_json(record: Mapping[str, Any]) -> "MpeSettings":
        """Read these from a card's settings, which hold more."""
        values: dict[str, Any] = {
            one.name: tuple(value) if isinstance(value := record[one.name], list) else value
            for one in fields(MpeSettings)
        }
        return MpeSettings(**values)
