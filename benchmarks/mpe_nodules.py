"""The MPE network on real CT: `python -m benchmarks.mpe_nodules NODULES --out DIR`.

LIDC nodules stand in for effusions, and radiologists' suspicion for cytology, so this checks the
method and says nothing of MPE.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.learning.claims import Truth
from thoraxai.learning.devices import choose_device
from thoraxai.learning.discrimination import auc_estimate, delong_p
from thoraxai.lesion.lidc import read_nodules, training_data
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.malignancy.inputs import make_input
from thoraxai.pleura.malignancy.model import MpeModel
from thoraxai.pleura.malignancy.settings import MpeSettings
from thoraxai.pleura.malignancy.training import AdamSchedule, as_model, train_network

SETTINGS = MpeSettings(
    shape=(24, 24, 24),
    spacing_mm=(1.5, 1.5, 1.5),
    margin_mm=2,
    window_hu=(-1000.0, 400.0),
    stem_stride=(1, 1, 1),
    widths=(16, 16, 32, 32),
    strides=(2, 1, 2, 1),
)
SCHEDULE = AdamSchedule(300)
RESERVED_PATIENT = "LIDC-IDRI-0003"


def main(nodules: Path, out: Annotated[Path, typer.Option()]) -> None:
    """Cross-validate by the table's patient folds. Run it again to resume."""
    rated = [
        one
        for one in read_nodules(nodules)
        if one.label is not None and one.patient != RESERVED_PATIENT
    ]
    outlines = (Segmentation(one.ct.grid, (Segment.from_mask(RIGHT, one.mask),)) for one in rated)
    inputs = np.stack(
        [make_input(one.ct, mask, SETTINGS) for one, mask in zip(rated, outlines, strict=True)]
    )
    labels, folds, patients, diameters_mm = (
        np.array([getattr(one, name) for one in rated])
        for name in ("label", "fold", "patient", "diameter_mm")
    )
    logits = np.empty(len(rated))
    for fold in np.unique(folds):
        held_out = folds == fold
        assert not set(patients[held_out]) & set(patients[~held_out])
        network = train_network(
            inputs[~held_out],
            labels[~held_out],
            SETTINGS,
            SCHEDULE,
            device=choose_device(),
            checkpoint=out / f"fold-{fold}.safetensors",
        )
        model = as_model(
            network,
            SETTINGS,
            name="stand-in",
            truth=Truth.STAND_IN,
            label_meaning="Radiologists' suspicion of LIDC lung nodules.",
            licence="CC BY 4.0",
            training_data=[training_data([one for one in rated if one.fold != fold])],
            thickest_slice_mm=1,
        )
        logits[held_out] = MpeModel(model).logits(inputs[held_out])

    print(f"{len(rated)} nodules, {labels.sum()} suspicious, in {len(set(folds))} folds")
    print("network:", auc_estimate(labels, logits, patients))
    print("diameter alone:", auc_estimate(labels, diameters_mm, patients))
    print(f"DeLong P: {delong_p(labels, logits, diameters_mm):.3f}")


if __name__ == "__main__":
    typer.run(main)
