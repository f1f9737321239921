"""How much a model's number may claim, and the words that go with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thoraxai.learning.model_file import ModelCard

Figures = Mapping[str, float]

OUTSIDE_PREFIX = "outside_"
CHANCE_AUC = 0.5
WEAK_BELOW_AUC = 0.8
DEMONSTRATION_BASIS = "Trained on phantoms. It says nothing of patients."


class Truth(StrEnum):
    """What a model's labels were. This decides on which scans it may give a number."""

    PATHOLOGY = "pathology"
    PHANTOM = "phantom"
    STAND_IN = "stand-in"


def truth_of(card: ModelCard) -> Truth:
    """Anything but `PATHOLOGY` marks a model that must not read patients."""
    stated = {part.get("truth") for part in (card.settings, *card.training_data)}
    if card.settings.get("is_demonstration"):
        return Truth.PHANTOM
    return next((one for one in (Truth.PHANTOM, Truth.STAND_IN) if one in stated), Truth.PATHOLOGY)


def percent(probability: float) -> str:
    """Never 0% or 100%, which no source can support."""
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def is_estimate(figures: object) -> bool:
    """A card that a user wrote may hold anything."""
    keys = "mean", "low", "high", "patients"
    return isinstance(figures, dict) and all(isinstance(figures.get(k), int | float) for k in keys)


def evidence(metrics: Mapping[str, Figures], keys: Sequence[str]) -> dict[str, Figures]:
    """By prefix, the first of these figures that a card has: an outside cohort's, then its own."""
    found = {
        prefix: next((metrics[prefix + key] for key in keys if prefix + key in metrics), {})
        for prefix in (OUTSIDE_PREFIX, "")
    }
    return {prefix: one for prefix, one in found.items() if is_estimate(one)}


def best_evidence(metrics: Mapping[str, Figures], keys: Sequence[str]) -> Figures | None:
    """By cross-validation or on an outside cohort, whichever had more patients."""
    return max(evidence(metrics, keys).values(), key=lambda one: one["patients"], default=None)


def deciding_auc(metrics: Mapping[str, Figures], keys: Sequence[str]) -> Figures | None:
    """The best evidence, but no cross-validation makes up for failing on other patients."""
    outside = evidence(metrics, keys).get(OUTSIDE_PREFIX)
    return outside if outside and outside["low"] <= CHANCE_AUC else best_evidence(metrics, keys)


def accuracy_basis(metrics: Mapping[str, Figures], key: str) -> str:
    """What to read beside a probability, from the AUC that a card has under `key`."""
    if not (deciding := deciding_auc(metrics, [key])):
        return "Its accuracy is not known."
    found = evidence(metrics, [key])
    places = {OUTSIDE_PREFIX: " on an outside cohort", "": " before that" * (len(found) > 1)}
    text = "AUC {mean:.2f} (95% CI {low:.2f} to {high:.2f}, {patients} patients)"
    basis = "; ".join(text.format(**auc) + places[prefix] for prefix, auc in found.items()) + "."
    if deciding["low"] <= CHANCE_AUC:
        return f"Not shown to beat chance: {basis}"
    is_weak = any(auc["mean"] < WEAK_BELOW_AUC for auc in found.values())
    return f"Weak evidence: {basis}" if is_weak else basis
