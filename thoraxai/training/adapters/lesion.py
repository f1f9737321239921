"""Fine-tuning the lesion model, on nodules or on thymomas."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxai.cohort.vocabulary import Task
from thoraxai.imaging.neighbourhood import centred_grid
from thoraxai.imaging.resampling import covering_box, reorient
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Volume
from thoraxai.learning.library import SUFFIX
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule
from thoraxai.lesion.evaluation import LOOSENESS, generator_for
from thoraxai.lesion.examples import Elsewhere, Lesion, Pool
from thoraxai.lesion.model import LesionModel
from thoraxai.lesion.network import LesionNetwork
from thoraxai.lesion.outlining import outline_lesion
from thoraxai.lesion.prompts import Prompt
from thoraxai.lesion.settings import LesionSettings
from thoraxai.lesion.training import train_lesion_network
from thoraxai.nodule.pipeline import separate_nodules
from thoraxai.thymoma.labels import is_filled_box, largest_part, thymoma_of
from thoraxai.training.adapters.base import Outliner
from thoraxai.training.plan import UnusableError
from thoraxai.training.samples import Labelled, OnDemand, Prepared, Sample

STEPS = 300
LEARNING_RATE = 1e-3
MARGIN_MM = 30
MARGIN_SHARE = 0.6
"""Of the lesion's size, where that is more: the widest view of a loose box reaches this far."""
EMPTY_PLACES = 40


class Lesions(Outliner):
    """Each of the base model's networks goes on from its weights."""

    def _set_up(self) -> None:
        assert self.setup.base is not None
        self._base = self.setup.base.card
        self._settings = LesionSettings(**self._base.settings)
        self._schedule = Schedule(self.setup.steps or STEPS, LEARNING_RATE)
        self._is_clicked = self.setup.task is Task.NODULE
        self.learnt = f"It learnt {self.setup.task}s from this site's outlines."
        self.suits = (
            f"{self.setup.task.capitalize()}s like this site's. On any other lesion it has not "
            "been tested, and may do worse than the model that it started from."
        )
        self.preprocessing = f"lesion {self.setup.task}"
        self.steps = self._schedule.steps * self._settings.networks

    def prepare(self, labelled: Labelled) -> Prepared:
        """Each lesion's surroundings at the scan's own spacing. The size is in millilitres."""
        ct, findings = labelled.ct, self.findings(labelled)
        arrays: dict[str, Array] = {}
        everything = Segment.union(findings[0].label, findings).to_mask(ct.grid)
        for number, finding in enumerate(findings):
            around = Prompt.around(finding, ct.grid)
            reach_mm = around.extent_mm + 2 * max(MARGIN_MM, MARGIN_SHARE * max(around.extent_mm))
            box = covering_box(ct.grid, centred_grid(around.center_ras_mm, 2, reach_mm / 3))
            hu, mask, taken = (
                reorient(ct.with_voxels(voxels).crop(box))
                for voxels in (ct.voxels, finding.to_mask(ct.grid), everything)
            )
            truth = Lesion.of(hu, mask.voxels).truth
            parts = {"hu": hu.voxels, "hu-matrix": hu.ijk_to_ras_mm}
            parts |= {"truth": truth.voxels, "truth-matrix": truth.ijk_to_ras_mm}
            if self._is_clicked:
                parts["empty"] = _empty_places(hu, taken.voxels)
            arrays |= {f"{number}-{name}": array for name, array in parts.items()}
        return Prepared(arrays, everything.sum() * ct.grid.voxel_ml, len(findings))

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """Nodules come with clicks, boxes and clicks on nothing; thymomas with boxes."""
        places = [(sample, number) for sample in samples for number in range(sample.parts)]
        pools = [Pool(OnDemand(places, _lesion), 0.9, box_share=0.2 if self._is_clicked else 1)]
        if self._is_clicked:
            pools.append(Pool(OnDemand(places, _elsewhere), 0.1))
        networks = {
            name: train_lesion_network(
                pools,
                self._settings,
                replace(self._schedule, seed=number),
                work / run / f"{name}{SUFFIX}",
                self._starting(name, LesionNetwork(list(self._settings.channels))),
                self.setup.device,
            )
            for number in range(self._settings.networks)
            for name in [f"lesion-{number}"]
        }
        card = replace(card, settings=self._base.settings, threshold=self._base.threshold)
        return Model(card, tensors_from(networks))

    def findings(self, labelled: Labelled) -> list[Segment]:
        """Every nodule, or the thymoma."""
        return nodules_in(labelled) if self._is_clicked else [thymoma_in(labelled)]

    def outline(self, model: LesionModel, labelled: Labelled, finding: Segment) -> Segment:
        """From a click in a nodule's inner half; from a loose box if that fails, or for a mass."""
        ct, rng = labelled.ct, generator_for(str(finding.box))
        lesion = Lesion.of(ct, finding.to_mask(ct.grid))
        box = lesion.box(rng, LOOSENESS)
        for prompt in (lesion.click(rng, inner_share=0.5), box) if self._is_clicked else (box,):
            # A loose box around a lesion at the scan's edge can have its middle outside.
            kji = ct.grid.to_kji(prompt.center_ras_mm).clip(0, np.subtract(ct.grid.shape, 1))
            size_mm = prompt.size_ras_mm and tuple(np.maximum(prompt.size_ras_mm, 1).tolist())
            inside = Prompt(tuple(ct.grid.to_ras_mm(kji).tolist()), size_mm)
            if (drawn := outline_lesion(ct, inside, model, finding.label)).voxel_count:
                break
        return drawn


def nodules_in(labelled: Labelled) -> list[Segment]:
    """One or more."""
    if not (nodules := separate_nodules(labelled.outline)[0]):
        raise UnusableError("the outline is empty")
    return nodules


def thymoma_in(labelled: Labelled, *, may_be_box: bool = False) -> Segment:
    """Without its islands."""
    segment = thymoma_of(labelled.outline)
    if not segment.voxel_count:
        raise UnusableError("the outline is empty")
    if is_filled_box(segment) and not may_be_box:
        raise UnusableError("the outline is a filled box")
    return largest_part(segment)


def _empty_places(hu: Volume, lesions: Array) -> Array:
    try:
        return Elsewhere.of(hu, lesions, np.ones_like(lesions), EMPTY_PLACES).points_ras_mm
    except ValueError as error:
        raise UnusableError("the scan shows nothing around the lesion") from error


def _volume(place: tuple[Sample, int], name: str) -> Volume:
    sample, number = place
    return Volume(sample.array(f"{number}-{name}"), sample.array(f"{number}-{name}-matrix"))


def _lesion(place: tuple[Sample, int]) -> Lesion:
    return Lesion(_volume(place, "hu"), _volume(place, "truth"))


def _elsewhere(place: tuple[Sample, int]) -> Elsewhere:
    return Elsewhere(_volume(place, "hu"), place[0].array(f"{place[1]}-empty"))
