"""Fine-tuning the effusion cascade."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from thoraxai.imaging.resampling import resample
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Volume
from thoraxai.learning.model_file import Model, ModelCard
from thoraxai.learning.runtime import tensors_from
from thoraxai.learning.trainer import Schedule
from thoraxai.pleura.examples import Chest, Source
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.model import PleuraModel
from thoraxai.pleura.networks import build_network
from thoraxai.pleura.pipeline import analyse_pleura, make_ruler, measure_pleura
from thoraxai.pleura.settings import STAGES, CascadeSettings
from thoraxai.pleura.training import Recipe, train_cascade
from thoraxai.training.adapters.base import Outliner
from thoraxai.training.samples import Labelled, OnDemand, Prepared, Sample

COARSE_STEPS, FINE_STEPS = 200, 400
LEARNING_RATE = 1e-3
SHARES = {Source.REAL: 0.8, Source.MIMICS: 0.2}
"""The mimics keep it from forgetting the consolidation and ascites that a few scans may lack."""


class Cascade(Outliner):
    """Both networks go on from the base model's weights."""

    learnt = "It learnt pleural fluid from this site's outlines."
    suits = "Adult chest CT like this site's."

    def _set_up(self) -> None:
        assert self.setup.base is not None
        self._base = self.setup.base.card
        self._settings = CascadeSettings(**self._base.settings)
        coarse, fine = (
            Schedule(self.setup.steps or steps, LEARNING_RATE)
            for steps in (COARSE_STEPS, FINE_STEPS)
        )
        self._recipe = Recipe(coarse, fine, SHARES, variants=1)
        self.preprocessing = f"pleura {list(self._settings.spacing_mm)}"
        self.steps = coarse.steps + fine.steps

    def prepare(self, labelled: Labelled) -> Prepared:
        """The upright chest and its fluid. The size is in millilitres."""
        ct, ruler = labelled.ct, make_ruler(labelled.ct, self._settings)
        sides = measure_pleura(ct, labelled.outline, ruler).segmentation.segments
        fluid, chest = Segment.union(RIGHT, sides), ruler.chest
        arrays = {
            "hu": chest.voxels.round().astype("int16"),
            "matrix": chest.ijk_to_ras_mm,
            "fluid": resample(ct.with_voxels(fluid.to_mask(ct.grid)), chest.grid).voxels > 0.5,
        }
        return Prepared(arrays, fluid.voxel_count * ct.grid.voxel_ml)

    def fit(self, samples: Sequence[Sample], card: ModelCard, work: Path, run: str) -> Model:
        """The folds share one folder, and so the simulated examples."""
        settings = self._settings
        networks = train_cascade(
            OnDemand(samples, _chest),
            settings,
            self._recipe,
            work_folder=work,
            device=self.setup.device,
            start_from={one: self._starting(one, build_network(one, settings)) for one in STAGES},
        )
        card = replace(card, settings=self._base.settings, threshold=self._base.threshold)
        return Model(card, tensors_from(networks))

    def findings(self, labelled: Labelled) -> list[Segment]:
        """Both sides as one."""
        sides = measure_pleura(labelled.ct, labelled.outline).segmentation.segments
        return [Segment.union(RIGHT, sides)]

    def outline(self, model: PleuraModel, labelled: Labelled, finding: Segment) -> Segment:
        """Both sides as one."""
        return Segment.union(RIGHT, analyse_pleura(labelled.ct, model).segmentation.segments)


def _chest(sample: Sample) -> Chest:
    hu = sample.array("hu").astype("float32")
    return Chest(Volume(hu, sample.array("matrix")), sample.array("fluid"))
