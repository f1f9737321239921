"""What every task's model is once it has been read: a card, an identity and warm networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from torch import nn

from thoraxai.errors import RefusalError
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import Model, read_model
from thoraxai.learning.runtime import Runtime

Builders = Mapping[str, Callable[[], nn.Module]]


class LoadedModel(ABC):
    """Load it once and use it for every scan.

    Args:
        model: The name of an installed model, a model file, or a model in memory. By default
            the bundled one.
        device: `auto`, `cpu`, `cuda` or `mps`.
        half_precision: Whether to use it where the hardware makes it faster.
    """

    task: ClassVar[str]
    bundled: ClassVar[str]

    def __init__(
        self,
        model: str | Path | Model | None = None,
        device: str = "auto",
        *,
        half_precision: bool = True,
    ) -> None:
        if not isinstance(model, Model):
            model = read_model(find_model(model or self.bundled))
        self.card = model.card
        if self.card.task != self.task:
            raise RefusalError(
                f"{self.card.name} is a model for {self.card.task}, not for {self.task}."
            )
        self.identity = {
            "name": self.card.name,
            "sha256": model.sha256,
            "licence": self.card.licence,
            "label_meaning": self.card.label_meaning,
        }
        self.runtime = Runtime(model, self._set_up(model), device, half_precision=half_precision)

    @abstractmethod
    def warm_up(self) -> None:
        """Script the networks and run them once, so that the first scan is as fast as the rest."""

    @abstractmethod
    def _set_up(self, model: Model) -> Builders:
        """Take the task's settings from the model, and say how to build each of its networks."""
