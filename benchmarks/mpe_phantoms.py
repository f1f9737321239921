"""What the MPE network learns from phantoms: `python -m benchmarks.mpe_phantoms --out DIR`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from thoraxai import MpeModel, PleuraModel, analyse_pleura, with_mpe
from thoraxai.learning.discrimination import auc_estimate
from thoraxai.pleura.labels import LEFT, RIGHT
from thoraxai.pleura.malignancy.bundled import (
    TESTING,
    TRAINING,
    phantom_inputs,
    random_phantom,
    train_on_phantoms,
)
from thoraxai.pleura.malignancy.settings import DEMONSTRATION_MODEL
from thoraxai.pleura.settings import BUNDLED_MODEL

OUTLINED = TESTING[:30]


def through_the_cascade(model: MpeModel) -> None:
    """The whole product, and how far the heat map's peak is from a nodule."""
    cascade, probabilities, misses_mm, chance_mm = PleuraModel(BUNDLED_MODEL), [], [], []
    for phantom in map(random_phantom, OUTLINED):
        result = with_mpe(phantom.ct, analyse_pleura(phantom.ct, cascade), model=model)
        probabilities.append(result.to_json()["mpe"]["probability"])
        if phantom.nodules.any():
            heat, grid = result.overlay(RIGHT.value) or result.overlay(LEFT.value), phantom.ct.grid
            peak_mm = heat.grid.to_ras_mm(np.unravel_index(heat.voxels.argmax(), heat.voxels.shape))
            fluid_mm = grid.to_ras_mm(np.argwhere(phantom.right_fluid | phantom.left_fluid))
            nodules_mm = grid.to_ras_mm(np.argwhere(phantom.nodules))
            miss_mm, *others_mm = (
                np.linalg.norm(nodules_mm - point_mm, axis=1).min()
                for point_mm in (peak_mm, *np.random.default_rng(0).choice(fluid_mm, 50))
            )
            misses_mm.append(miss_mm)
            chance_mm += others_mm
    labels = np.mod(OUTLINED, 2)
    print("with the cascade's outlines:", auc_estimate(labels, probabilities, OUTLINED))
    print(f"  right at 50%: {np.sum((np.array(probabilities) >= 0.5) == labels)} of {len(labels)}")
    print(f"  peak to nodule: median {np.median(misses_mm):.0f} mm, at most {max(misses_mm):.0f}")
    print(f"  any point of the fluid to nodule: median {np.median(chance_mm):.0f} mm")


def main(out: Annotated[Path, typer.Option()]) -> None:
    """Compare the bundled demonstration with the same training on shuffled labels."""
    model, inputs, labels = (
        MpeModel(DEMONSTRATION_MODEL),
        phantom_inputs(TESTING),
        np.mod(TESTING, 2),
    )
    print("true labels:", auc_estimate(labels, model.logits(inputs), TESTING))
    fluid = [layers[1].mean() for layers in inputs]
    print("amount of fluid alone:", auc_estimate(labels, fluid, TESTING))
    through_the_cascade(model)
    shuffled = np.random.default_rng(0).permutation(np.mod(TRAINING, 2))
    control = train_on_phantoms(phantom_inputs(TRAINING), shuffled, out / "shuffled.safetensors")
    print("shuffled labels:", auc_estimate(labels, MpeModel(control).logits(inputs), TESTING))


if __name__ == "__main__":
    typer.run(main)
