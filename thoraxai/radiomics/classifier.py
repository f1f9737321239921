"""A fitted radiomics model. It needs only NumPy, and is stored as plain numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thoraxai.errors import RefusalError
from thoraxai.imaging.volume import Array
from thoraxai.radiomics.columns import value_of
from thoraxai.radiomics.descriptions import describe


@dataclass(frozen=True)
class Driver:
    """One feature's part in a result.

    Attributes:
        name: Its name in PyRadiomics, or the clinical column's.
        description: What it measures, in plain words.
        value: Its value for this lesion.
        contribution: The log-odds that it adds, beside a lesion with the training median.
    """

    name: str
    description: str
    value: float
    contribution: float


def compress(values: Array, medians: Array, spreads: Array) -> Array:
    """Linear near the median and logarithmic far from it, as some features span many decades."""
    return np.asarray(np.arcsinh((values - medians) / spreads))


@dataclass(frozen=True, eq=False)
class RadiomicsClassifier:
    """A linear support vector machine with its calibration folded into the weights.

    Attributes:
        names: The selected features. With none, every lesion gets the share of positives.
        medians: Each one's training median.
        spreads: Each one's scale for `compress`.
        weights: The log-odds for a unit of each compressed feature.
        intercept: The log-odds of a lesion that has every median.
        categories: The values seen in training for each selected column of text.
        selection: How many features were left after each step of the selection.
    """

    names: tuple[str, ...]
    medians: Array
    spreads: Array
    weights: Array
    intercept: float
    categories: dict[str, list[str]]
    selection: dict[str, int]

    def probability(self, row: Mapping[str, float]) -> float:
        """The calibrated probability of label 1.

        Raises:
            RefusalError: If the row lacks a selected column.
        """
        log_odds = self.intercept + self._contributions(self._values(row)).sum()
        return float(np.exp(-np.logaddexp(0, -log_odds)))

    def drivers(self, row: Mapping[str, float], count: int) -> list[Driver]:
        """The features that moved this result most, in either direction, the strongest first."""
        values = self._values(row)
        contributions = self._contributions(values)
        drivers = [
            Driver(name, describe(name), value, contribution)
            for name, value, contribution in zip(
                self.names, values.tolist(), contributions.tolist(), strict=True
            )
        ]
        return sorted(drivers, key=lambda driver: -abs(driver.contribution))[:count]

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON for a model card's settings, and the tensors."""
        settings = {
            "features": list(self.names),
            "intercept": self.intercept,
            "categories": self.categories,
            "selection": self.selection,
        }
        return settings, {"medians": self.medians, "spreads": self.spreads, "weights": self.weights}

    @staticmethod
    def from_stored(
        settings: Mapping[str, Any], tensors: Mapping[str, Array]
    ) -> "RadiomicsClassifier":
        """The reverse of `to_stored`.

        Raises:
            RefusalError: If a part is missing, or the parts do not fit together.
        """
        damaged = RefusalError("The model's radiomics part is incomplete. Train or copy it again.")
        try:
            names = tuple(settings["features"])
            medians, spreads, weights = (tensors[key] for key in ("medians", "spreads", "weights"))
            rest = float(settings["intercept"]), settings["categories"], settings["selection"]
        except (KeyError, TypeError, ValueError) as error:
            raise damaged from error
        if not medians.shape == spreads.shape == weights.shape == (len(names),):
            raise damaged
        return RadiomicsClassifier(names, medians, spreads, weights, *rest)

    def _values(self, row: Mapping[str, float]) -> Array:
        return np.array([value_of(row, name, self.categories) for name in self.names])

    def _contributions(self, values: Array) -> Array:
        return np.asarray(self.weights * compress(values, self.medians, self.spreads))
