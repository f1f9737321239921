"""Nodule malignancy from the site's pathology: by radiomics, alone or with FGP-Net."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from thoraxai.imaging.volume import Grid
from thoraxai.learning.devices import to_tensor
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule
from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.measurements import measure_nodule
from thoraxai.nodule.model import NoduleModel
from thoraxai.nodule.network import FgpNet
from thoraxai.nodule.patches import NodulePatch
from thoraxai.nodule.pipeline import why_out_of_range
from thoraxai.nodule.settings import NoduleSettings
from thoraxai.nodule.training import ROUNDS, Round, train_fgp
from thoraxai.radiomics.columns import vectorise
from thoraxai.radiomics.extraction import SETTINGS, extract_features
from thoraxai.radiomics.fitting import fit_classifier
from thoraxai.training.adapters.base import Calibration, Classifier, Scores, calibrating_weights
from thoraxai.training.adapters.lesion import nodules_in
from thoraxai.training.plan import UnusableError
from thoraxai.training.samples import Labelled, OnDemand, Prepared, Sample, labels_of, patients_of

FINE_TUNING_ROUNDS = (
    Round(Schedule(200, learning_rate=1e-3, weight_decay=0.05), kept=40),
    Round(Schedule(30, learning_rate=3e-4, weight_decay=0.05, seed=1)),
)
NETWORK = "fgp-0"


class Radiomics(Classifier):
    """Selection, the SVM and its calibration all happen inside each fit."""

    learnt = "It predicts malignancy as confirmed by pathology or follow-up at this site."
    suits = "Lung nodules like those that this site had confirmed, outlined in the same way."

    def _set_up(self) -> None:
        base = self.setup.base
        self._settings = NoduleSettings(**base.card.settings) if base else NoduleSettings()
        self.preprocessing = f"radiomics {SETTINGS} {list(self._settings.diameter_range_mm)}"
        self.steps = 0

    def prepare(self, labelled: Labelled) -> Prepared:
        """The features of the one nodule. The size is its mean diameter."""
        ct, (nodule, *others) = labelled.ct, nodules_in(labelled)
        if others:
            raise UnusableError("several nodules, so the diagnosis cannot be tied to one")
        sizes = measure_nodule(ct, nodule, {})
        if why_out_of_range(Prompt.around(nodule, ct.grid), sizes.mean_hu, self._settings):
            raise UnusableError("the nodule is too small or too large to score, or is only air")
        features = extract_features(ct, nodule)
        arrays = {"names": np.array(list(features), "S"), "values": np.array([*features.values()])}
        return Prepared(arrays, sizes.mean_diameter_mm)

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """It takes seconds, and has no checkpoint."""
        classifier = fit_classifier(
            OnDemand(samples, _row), labels_of(samples), patients_of(samples)
        )
        stored, tensors = classifier.to_stored()
        is_demonstration = samples[0].is_phantom
        settings = replace(
            self._settings,
            networks=0,
            score_name="Demonstration score" if is_demonstration else "Probability of malignancy",
            fgp_calibration=(1.0, 0.0),
            combination=(0.5, 0.5, 0.0),
            radiomics=stored,
            clinical_columns=self.setup.clinical,
            is_demonstration=is_demonstration,
        )
        named = {f"radiomics/{key}": tensor for key, tensor in tensors.items()}
        return Model(replace(card, settings=asdict(settings)), named)

    def scores(self, model: NoduleModel, sample: Sample) -> dict[str, float]:
        """None if it has a clinical category that the model never met."""
        patch = _patch(sample) if model.settings.networks else None
        if model.why_not(sample.candidate.clinical):
            names = ("combined", "fgp", "radiomics") if patch else ("radiomics",)
            return dict.fromkeys(names, math.nan)
        return model.logits(patch, _row(sample))[0]

    def calibration(self, scores: Scores, samples: Sequence[Sample]) -> Calibration:
        """It is calibrated already."""
        return Calibration(lambda held_out, _: held_out, lambda model: model)


class FgpAndRadiomics(Radiomics):
    """One FGP-Net, which goes on from the base model's first if there is one."""

    def _set_up(self) -> None:
        super()._set_up()
        self._has_start = bool(self.setup.base and self._settings.networks)
        self._rounds: Sequence[Round] = FINE_TUNING_ROUNDS if self._has_start else ROUNDS
        if self.setup.steps:
            scale = self.setup.steps / sum(one.schedule.steps for one in self._rounds)
            self._rounds = [
                replace(one, schedule=replace(one.schedule, steps=steps))
                for one in self._rounds
                if (steps := round(scale * one.schedule.steps))
            ]
        self.preprocessing += f" {self._settings.patch_voxels} {self._settings.voxel_mm}"
        self.steps = sum(one.schedule.steps for one in self._rounds)

    def prepare(self, labelled: Labelled) -> Prepared:
        """Its patch as well."""
        prepared = super().prepare(labelled)
        patch = NodulePatch.of(labelled.ct, nodules_in(labelled)[0], self._settings)
        arrays = {**prepared.arrays, "layers": patch.layers, "measures": patch.measures}
        return replace(prepared, arrays=arrays)

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """The network, then radiomics."""
        network = train_fgp(
            OnDemand(samples, _patch),
            to_tensor(labels_of(samples).astype(np.float32))[:, None],
            self._settings,
            self._rounds,
            work / run / "fgp",
            self._starting(NETWORK, FgpNet()) if self._has_start else None,
            self.setup.device,
        )
        model = _with_settings(super().fit(samples, card, work, run), networks=1)
        return replace(model, tensors=model.tensors | tensors_from({NETWORK: network}))

    def calibration(self, scores: Scores, samples: Sequence[Sample]) -> Calibration:
        """Of the network alone, and of its combination with radiomics."""
        alone = calibrating_weights([scores["fgp"]], labels_of(samples))
        both = calibrating_weights([scores["fgp"], scores["radiomics"]], labels_of(samples))
        return Calibration(
            lambda raw, _: {
                "combined": both[0] * raw["fgp"] + both[1] * raw["radiomics"] + both[2],
                "fgp": alone[0] * raw["fgp"] + alone[1],
                "radiomics": raw["radiomics"],
            },
            lambda model: _with_settings(
                model, fgp_calibration=alone.tolist(), combination=both.tolist()
            ),
        )


def _with_settings(model: Model, **changes: object) -> Model:
    return replace(model, card=replace(model.card, settings=model.card.settings | changes))


def _row(sample: Sample) -> dict[str, float]:
    names, values = sample.array("names").astype(str).tolist(), sample.array("values").tolist()
    return vectorise(sample.candidate.clinical) | dict(zip(names, values, strict=True))


def _patch(sample: Sample) -> NodulePatch:
    layers = sample.array("layers")
    return NodulePatch(layers, sample.array("measures"), Grid(layers.shape[1:], np.eye(4)))
