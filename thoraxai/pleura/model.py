"""A trained cascade, loaded from its file and ready to outline chests."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import Model, read_model
from thoraxai.learning.runtime import Networks, Runtime
from thoraxai.pleura.cascade import coarse_probability, fine_probability
from thoraxai.pleura.networks import build_network
from thoraxai.pleura.settings import BUNDLED_MODEL, STAGES, CascadeSettings


class PleuraModel:
    """Load it once and pass it to `analyse_pleura` for every scan.

    Args:
        model: The name of an installed model, a model file, or a model in memory.
        device: `auto`, `cpu`, `cuda` or `mps`.
        half_precision: Whether to use it where the hardware makes it faster.
    """

    def __init__(
        self,
        model: str | Path | Model = BUNDLED_MODEL,
        device: str = "auto",
        *,
        half_precision: bool = True,
    ) -> None:
        if not isinstance(model, Model):
            model = read_model(find_model(model))
        self.card = model.card
        if self.card.task != "pleura":
            raise RefusalError(f"{self.card.name} is a model for {self.card.task}, not for pleura.")
        self.settings = CascadeSettings(**self.card.settings)
        self.identity = {
            "name": self.card.name,
            "sha256": model.sha256,
            "licence": self.card.licence,
            "label_meaning": self.card.label_meaning,
        }
        builders = {stage: partial(build_network, stage, self.settings) for stage in STAGES}
        self.runtime = Runtime(model, builders, device, half_precision=half_precision)

    def probabilities(self, chest_hu: Array) -> tuple[Array, Array]:
        """The coarse and the fine probability of fluid on the upright chest."""

        def cascade(networks: Networks, device: torch.device) -> tuple[Array, Array]:
            coarse = coarse_probability(networks["coarse"], chest_hu, self.settings, device)
            fine = fine_probability(networks["fine"], chest_hu, coarse, self.settings, device)
            if not np.isfinite(coarse.sum() + fine.sum()):
                raise RuntimeError("it gave values that are not numbers.")
            return coarse, fine

        return self.runtime.run(cascade)

    def warm_up(self) -> None:
        """Script both networks and run them once, so that the first scan is as fast as the rest."""

        def once(networks: Networks, device: torch.device) -> None:
            networks["coarse"](torch.zeros(1, 1, *self.settings.window, device=device))
            networks["fine"](torch.zeros(1, 4, 64, 64, device=device))

        self.runtime.run(once)
