"""A model as one safetensors file: its weights, its card and a checksum of both.

Nothing here needs torch, and nothing in a model file is ever unpickled.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from thoraxai.errors import RefusalError
from thoraxai.files import replacing
from thoraxai.imaging.volume import Array

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    """What a model is, where it came from and how far to trust it.

    Attributes:
        name: A short name that appears beside its results.
        task: `pleura`, for instance.
        label_meaning: What the labels that it learnt from stand for.
        licence: The terms on which the weights may be used.
        training_data: For each collection its name, licence, credit and the scans used.
        settings: The preprocessing and the shape of the networks, as the task defines them.
        threshold: The probability from which the answer is yes.
        suits: The scans that it was made for, in words.
        thickest_slice_mm: Thicker slices than these get a warning beside the result.
        metrics: Each with its mean, 95% interval and number of patients.
        metrics_method: How the metrics were measured.
    """

    name: str
    task: str
    label_meaning: str
    licence: str
    training_data: list[dict[str, Any]]
    settings: dict[str, Any]
    threshold: float
    suits: str
    thickest_slice_mm: float
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    metrics_method: str = "Not measured."


@dataclass(frozen=True, eq=False)
class Model:
    """A card and its tensors, which are named `<network>/<parameter>`."""

    card: ModelCard
    tensors: dict[str, Array]

    @property
    def sha256(self) -> str:
        """The checksum of the card and the tensors."""
        return _checksum(json.dumps(asdict(self.card)), self.tensors)

    def tensors_of(self, network: str) -> dict[str, Array]:
        """One network's tensors, by their own names."""
        prefix = f"{network}/"
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def write_model(path: Path, model: Model) -> None:
    """Store a model."""
    metadata = {
        "thoraxai_format_version": str(FORMAT_VERSION),
        "card": json.dumps(asdict(model.card)),
        "sha256": model.sha256,
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(model.tensors, metadata))


def read_model(path: Path) -> Model:
    """Load a model and check that it is whole.

    Raises:
        RefusalError: If the file is missing, damaged, no ThoraxAI model or from a later release.
    """
    if not path.is_file():
        raise RefusalError(f"There is no model file {path}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            version = int(metadata["thoraxai_format_version"])
            tensors = {name: file.get_tensor(name) for name in names}
        if version > FORMAT_VERSION:
            raise RefusalError(f"{path.name} was made by a later ThoraxAI. Upgrade to use it.")
        if _checksum(metadata["card"], tensors) != metadata["sha256"]:
            raise RefusalError(f"{path.name} is damaged: its checksum is wrong. Copy it again.")
        return Model(ModelCard(**json.loads(metadata["card"])), tensors)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RefusalError(
            f"{path.name} is truncated, or is not a ThoraxAI model. Copy it again."
        ) from error


def _checksum(card_json: str, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(card_json.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()
