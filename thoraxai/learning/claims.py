"""How much a classifier's number may claim, and the words that go with it."""

from collections.abc import Mapping
from enum import StrEnum

WEAK_BELOW_AUC = 0.8
DEMONSTRATION_BASIS = "Trained on phantoms. It says nothing of patients."


class Truth(StrEnum):
    """What a model's labels were. This decides on which scans it may give a number."""

    PATHOLOGY = "pathology"
    PHANTOM = "phantom"
    STAND_IN = "stand-in"


def percent(probability: float) -> str:
    """Never 0% or 100%, which no source can support."""
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def accuracy_basis(auc: Mapping[str, float] | None) -> str:
    """What to read beside a probability, from an AUC as a model's card has it."""
    if not auc:
        return "Its accuracy is not known."
    basis = "AUC {mean:.2f} (95% CI {low:.2f} to {high:.2f}, {patients} patients).".format(**auc)
    if auc["low"] <= 0.5:
        return f"Not shown to beat chance: {basis}"
    return f"Weak evidence: {basis}" if auc["mean"] < WEAK_BELOW_AUC else basis
