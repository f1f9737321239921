"""Masaoka-Koga stage I or II, by the 3D DenseNet on outlines or on boxes."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from thoraxai.imaging.calipers import measure_diameters
from thoraxai.learning.claims import Truth
from thoraxai.learning.library import SUFFIX
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import SgdSchedule
from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.model import bounded_logit
from thoraxai.thymoma.cube import cut_out, in_cube
from thoraxai.thymoma.model import StageModel
from thoraxai.thymoma.settings import (
    LEARNING_RATE,
    NETWORK,
    PAPER_STEPS,
    Roi,
    StageSettings,
)
from thoraxai.thymoma.training import Recipe, train_stage_network
from thoraxai.training.adapters.base import (
    Calibration,
    Classifier,
    Scores,
    calibrating_weights,
    with_scaled_head,
)
from thoraxai.training.adapters.lesion import thymoma_in
from thoraxai.training.samples import Labelled, OnDemand, Prepared, Sample, labels_of

CPU_SETTINGS = StageSettings(cube=(48, 56, 64), spacing_mm=(2.0, 1.6, 1.6), blocks=(2, 4), growth=8)
"""A tenth of the voxels and a quarter of the width that a GPU is given."""


class Stage(Classifier):
    """From random weights, with the paper's schedule. A base model brings its own kind of ROI."""

    roi = Roi.SEGMENTATION
    learnt = "It learnt Masaoka-Koga stage II against stage I from this site's pathology."

    def _set_up(self) -> None:
        default = CPU_SETTINGS if self.setup.device.type == "cpu" else StageSettings()
        self._settings = replace(default, roi=self.roi)
        if self.setup.base:
            self._settings = StageSettings.from_json(self.setup.base.card.settings)
        self.suits = f"A suspected thymoma on enhanced CT, given as a {self._settings.roi}."
        self.preprocessing = repr(replace(self._settings, truth=Truth.STAND_IN))
        self.steps = self.setup.steps or PAPER_STEPS

    def prepare(self, labelled: Labelled) -> Prepared:
        """The ROI on the cube's voxels. The size is the outline's or the box's axial length."""
        ct = labelled.ct
        if self._settings.roi is Roi.BOX:
            box = labelled.box or Prompt.around(thymoma_in(labelled, may_be_box=True), ct.grid)
            cutout, length_mm = cut_out(ct, box, self._settings), box.extent_mm[1:].max()
        else:
            segment = thymoma_in(labelled)
            cutout = cut_out(ct, segment, self._settings)
            length_mm = measure_diameters(segment, ct.grid).long.length_mm
        return Prepared({"values": cutout.values}, length_mm)

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """One network."""
        truth = Truth.PHANTOM if samples[0].is_phantom else Truth.PATHOLOGY
        settings = replace(self._settings, truth=truth)
        values = OnDemand(samples, lambda sample: sample.array("values"))
        labels = labels_of(samples).astype(np.float32)
        recipe = Recipe(SgdSchedule(self.steps, LEARNING_RATE))
        checkpoint = work / run / f"{NETWORK}{SUFFIX}"
        network = train_stage_network(
            values, labels, settings, recipe, self.setup.device, checkpoint
        )
        return Model(replace(card, settings=asdict(settings)), tensors_from({NETWORK: network}))

    def scores(self, model: StageModel, sample: Sample) -> dict[str, float]:
        """Centred in the cube, as in `analyse_thymoma`."""
        cube = in_cube(sample.array("values"), model.settings.cube)
        return {"network": float(bounded_logit(model.scores(cube[None])[0]))}

    def calibration(self, scores: Scores, samples: Sequence[Sample]) -> Calibration:
        """Platt's line goes into the last layer."""
        slope, intercept = calibrating_weights([scores["network"]], labels_of(samples))
        return Calibration(
            lambda raw, _: {"network": slope * raw["network"] + intercept},
            lambda model: with_scaled_head(model, NETWORK, slope, intercept),
        )


class BoxStage(Stage):
    """The reader's last box, or else the tightest around the outline."""

    roi = Roi.BOX
