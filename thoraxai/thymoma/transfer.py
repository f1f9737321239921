"""Weights to start from: ImageNet's DenseNet inflated to 3D, or another ThoraxAI model's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from thoraxai.errors import RefusalError
from thoraxai.learning.devices import to_tensor
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import read_model
from thoraxai.thymoma.network import StageNetwork
from thoraxai.thymoma.settings import DENSENET_121_BLOCKS, NETWORK, StageSettings

IMAGENET = "imagenet"
IMAGENET_REPOSITORY = "timm/densenet121.ra_in1k"
IMAGENET_STEM = "features.conv0.weight"
LAYER_PARTS = {"0": "norm1", "2": "conv1", "3": "norm2", "5": "conv2"}
TRANSITION_PARTS = {"0": "norm", "3": "conv"}


@dataclass(frozen=True, eq=False)
class Start:
    """Tensors by the names of a `StageNetwork`, and the source's entries for the new card."""

    name: str
    tensors: Mapping[str, Tensor]
    licence: str
    training_data: list[dict[str, Any]]

    @property
    def patients(self) -> set[str]:
        """Those that these weights are known to have seen."""
        return {name for entry in self.training_data for name in entry.get("patients", ())}


def starting_weights(source: str | Path, settings: StageSettings) -> Start:
    """Fit weights to a network. Only its last layer, and any that the source lacks, stay random.

    Args:
        source: `imagenet`, which downloads them; a safetensors file of a 2D DenseNet, named as in
            timm and torchvision; or a ThoraxAI model's name or file.
        settings: The network's shape.

    Raises:
        RefusalError: If the source is missing, or is no DenseNet of this growth rate.
    """
    path = _download() if source == IMAGENET else find_model(source)
    wanted = StageNetwork(settings).state_dict()
    if _is_imagenet(path):
        flat = load_file(path)
        offered = {
            name: _inflated(flat[theirs].float())
            for name in wanted
            if (theirs := _imagenet_name(name, len(settings.blocks))) in flat
        }
        offered["stem.0.weight"] = offered["stem.0.weight"].sum(1, keepdim=True)  # RGB to grey
        name = IMAGENET_REPOSITORY if source == IMAGENET else "A 2D DenseNet from a file"
        licence, data = "the terms of its ImageNet weights", [{"collection": name}]
    else:
        model = read_model(path)
        offered = {key: to_tensor(array.copy()) for key, array in model.tensors_of(NETWORK).items()}
        name, licence, data = model.card.name, model.card.licence, model.card.training_data
    if "stem.0.weight" not in offered or len(offered["stem.0.weight"]) != 2 * settings.growth:
        raise RefusalError(
            f"{path.name} is not a DenseNet with a growth rate of {settings.growth}, "
            "so training cannot start from it."
        )
    # A block's first layers give its first channels, so a shorter block takes the leading ones.
    tensors = {
        key: part.clone()
        for key, ours in wanted.items()
        if key in offered and not key.startswith("head.")
        if (part := offered[key][tuple(map(slice, ours.shape))]).shape == ours.shape
    }
    return Start(name, tensors, licence, data)


def _download() -> Path:
    try:
        hub = import_module("huggingface_hub")
    except ImportError as error:
        raise RefusalError(
            "To download the ImageNet weights, run: pip install huggingface_hub. "
            f"Or give model.safetensors of {IMAGENET_REPOSITORY} as a file."
        ) from error
    try:
        return Path(hub.hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors"))
    except Exception as error:  # Its errors differ from one release and HTTP client to the next.
        raise RefusalError(
            f"{IMAGENET_REPOSITORY} could not be downloaded. Fetch its model.safetensors "
            "on another computer, and give that file."
        ) from error


def _is_imagenet(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
    except SafetensorError as error:
        raise RefusalError(f"{path.name} is truncated, or is not a safetensors file.") from error
    return IMAGENET_STEM in names


def _imagenet_name(ours: str, blocks: int) -> str:
    module, _, parameter = ours.rpartition(".")
    if layer := re.fullmatch(r"body\.(denseblock\d)\.layers\.(\d+)\.(\d)", module):
        module = f"{layer[1]}.denselayer{int(layer[2]) + 1}.{LAYER_PARTS[layer[3]]}"
    elif transition := re.fullmatch(r"body\.(transition\d)\.(\d)", module):
        module = f"{transition[1]}.{TRANSITION_PARTS[transition[2]]}"
    else:
        last_norm = "norm5" if blocks == len(DENSENET_121_BLOCKS) else f"transition{blocks}.norm"
        module = {"stem.0": "conv0", "stem.1": "norm0", "norm": last_norm}.get(module, module)
    return f"features.{module}.{parameter}"


def _inflated(tensor: Tensor) -> Tensor:
    """A 2D kernel spread evenly over K, so that a stack of equal slices gets the 2D response."""
    if tensor.ndim != 4:
        return tensor
    return torch.stack([tensor] * tensor.shape[-1], dim=2) / tensor.shape[-1]
