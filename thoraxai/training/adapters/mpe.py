"""Malignant or benign effusion, by the SE-ResNet alone and with clinical columns."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from thoraxai.learning.claims import Truth
from thoraxai.learning.library import SUFFIX
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.pleura.malignancy.clinical import ClinicalPart, fit_clinical
from thoraxai.pleura.malignancy.form import CONTRAST
from thoraxai.pleura.malignancy.inputs import make_input
from thoraxai.pleura.malignancy.model import MpeModel
from thoraxai.pleura.malignancy.settings import NETWORK, MpeSettings
from thoraxai.pleura.malignancy.training import SUITS, AdamSchedule, as_model, train_network
from thoraxai.pleura.pipeline import measure_pleura
from thoraxai.training.adapters.base import (
    Calibration,
    Classifier,
    Scores,
    calibrating_weights,
    with_scaled_head,
)
from thoraxai.training.plan import UnusableError
from thoraxai.training.samples import Labelled, OnDemand, Prepared, Sample, labels_of

STEPS = 600
CPU_SETTINGS = MpeSettings(shape=(48, 64, 96), spacing_mm=(6.0, 3.2, 3.2))
"""A fifth of the voxels that a GPU is given."""


class Mpe(Classifier):
    """From random weights."""

    size_name = "volume"
    learnt = "It predicts a malignant effusion as confirmed at this site."
    suits = SUITS[Truth.PATHOLOGY]

    def _set_up(self) -> None:
        self._settings = CPU_SETTINGS if self.setup.device.type == "cpu" else MpeSettings()
        if self.setup.base:
            self._settings = MpeSettings.from_json(self.setup.base.card.settings)
        self.preprocessing = repr(self._settings)
        self.steps = self.setup.steps or STEPS

    def prepare(self, labelled: Labelled) -> Prepared:
        """The CT with the reader's fluid. The size is in millilitres."""
        measured = measure_pleura(labelled.ct, labelled.outline)
        if not (volume_ml := measured.right.volume_ml + measured.left.volume_ml):
            raise UnusableError("the outline is empty")
        layers = make_input(labelled.ct, measured.segmentation, self._settings)
        return Prepared({"layers": layers}, volume_ml)

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """The network alone. The clinical part needs held-out scores, so `calibration` adds it."""
        network = train_network(
            OnDemand(samples, lambda sample: sample.array("layers")),
            labels_of(samples),
            self._settings,
            AdamSchedule(self.steps),
            device=self.setup.device,
            checkpoint=work / run / f"{NETWORK}{SUFFIX}",
        )
        readings = [one.candidate.finished for one in samples]
        phases = {one and one[1].form.get(CONTRAST.key) for one in readings}
        return as_model(
            network,
            self._settings,
            name=card.name,
            truth=Truth.PHANTOM if samples[0].is_phantom else Truth.PATHOLOGY,
            label_meaning=card.label_meaning,
            licence=card.licence,
            training_data=card.training_data,
            thickest_slice_mm=card.thickest_slice_mm,
            contrast_phases=sorted(str(phase) for phase in phases if phase),
        )

    def scores(self, model: MpeModel, sample: Sample) -> dict[str, float]:
        """The network's, led by the combination if the model has one."""
        logit = float(model.logits([sample.array("layers")])[0])
        joint = {"combined": _joint(model.clinical, logit, sample)} if model.clinical else {}
        return joint | {"network": logit}

    def calibration(self, scores: Scores, samples: Sequence[Sample]) -> Calibration:
        """Platt's line goes into the last layer, and the clinical regression into the card."""
        labels, columns = labels_of(samples), self.setup.clinical
        slope, intercept = calibrating_weights([scores["network"]], labels)
        rows, part = [one.candidate.clinical for one in samples], None
        if columns:
            part = fit_clinical(slope * scores["network"] + intercept, rows, labels, columns)

        def apply(raw: Scores, held_out: Sequence[Sample]) -> Scores:
            logits = slope * raw["network"] + intercept
            if part is None:
                return {"network": logits}
            joint = [_joint(part, *pair) for pair in zip(logits, held_out, strict=True)]
            return {"combined": np.array(joint), "network": logits}

        def build_into(model: Model) -> Model:
            settings = model.card.settings | {"clinical": asdict(part) if part else None}
            scaled = with_scaled_head(model, NETWORK, slope, intercept)
            return replace(scaled, card=replace(model.card, settings=settings))

        return Calibration(apply, build_into)


def _joint(part: ClinicalPart, logit: float, sample: Sample) -> float:
    record = sample.candidate.clinical
    return math.nan if part.missing(record) else part.logit(logit, record)
