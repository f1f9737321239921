"""Rebuilding the demonstration model: `python -m thoraxai.pleura.malignancy.bundled`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import typer
from numpy.typing import ArrayLike
from scipy import ndimage

from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.imaging.volume import Array
from thoraxai.learning.claims import Truth
from thoraxai.learning.devices import choose_device
from thoraxai.learning.discrimination import auc_estimate
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX
from thoraxai.learning.model_file import Model, write_model
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.malignancy.inputs import make_input
from thoraxai.pleura.malignancy.model import MpeModel
from thoraxai.pleura.malignancy.phantom import MpePhantom, mpe_phantom
from thoraxai.pleura.malignancy.settings import DEMONSTRATION_MODEL, MpeSettings
from thoraxai.pleura.malignancy.training import AdamSchedule, as_model, train_network

TRAINING = range(300)
TESTING = range(1000, 1100)
SETTINGS = MpeSettings(
    shape=(32, 32, 72),
    spacing_mm=(7.5, 4.0, 4.0),
    window_hu=(-60.0, 140.0),
    stem_stride=(1, 1, 1),
    widths=(8, 16, 16, 16),
    strides=(2, 1, 1, 1),
)
SCHEDULE = AdamSchedule(300)
THICKEST_SLICE_MM = 7.0
LABEL_MEANING = (
    "A demonstration. It learnt pleural nodules that were planted in generated chests, and says "
    "nothing of patients."
)


def random_phantom(number: int) -> MpePhantom:
    """One of an endless cohort. The odd ones have nodules, and differ in nothing else."""
    rng = np.random.default_rng([2, number])
    deeper_mm = rng.uniform(20, 70)
    right_mm, left_mm = rng.permutation([deeper_mm, deeper_mm * max(rng.uniform(-0.4, 0.9), 0)])
    pixel_mm = rng.uniform(1.6, 2.8)
    return mpe_phantom(
        malignant=bool(number % 2),
        right_depth_mm=right_mm,
        left_depth_mm=left_mm,
        spacing_mm=(rng.uniform(4, THICKEST_SLICE_MM), pixel_mm, pixel_mm),
        seed=1000 + number,  # The default phantom is then none of them.
    )


def careless_outline(phantom: MpePhantom, number: int) -> Segmentation:
    """Too wide or too narrow. Half take in the nodules, so the mask alone cannot tell."""
    rng, grid = np.random.default_rng([3, number]), phantom.ct.grid
    fluid = phantom.right_fluid | phantom.left_fluid | (phantom.nodules & (rng.random() < 0.5))
    share = ndimage.gaussian_filter(fluid, rng.uniform(0, 3) / grid.spacing_mm, output=np.float32)
    return Segmentation(grid, (Segment.from_mask(RIGHT, share > rng.uniform(0.3, 0.65)),))


def phantom_inputs(numbers: Iterable[int]) -> list[Array]:
    """Those phantoms as the network sees them."""
    return [
        make_input(phantom.ct, careless_outline(phantom, number), SETTINGS)
        for number in numbers
        for phantom in [random_phantom(number)]
    ]


def train_on_phantoms(inputs: Sequence[Array], labels: ArrayLike, checkpoint: Path) -> Model:
    """A demonstration model."""
    network = train_network(
        inputs, labels, SETTINGS, SCHEDULE, device=choose_device(), checkpoint=checkpoint
    )
    return as_model(
        network,
        SETTINGS,
        name=DEMONSTRATION_MODEL,
        truth=Truth.PHANTOM,
        label_meaning=LABEL_MEANING,
        licence="Apache-2.0",
        training_data=[{"collection": "ThoraxAI's effusion phantoms", "licence": "Apache-2.0"}],
        thickest_slice_mm=THICKEST_SLICE_MM,
    )


def main(work: Path = Path("build/training/mpe"), out: Path = BUNDLED_FOLDER) -> None:
    """Train, and measure on other phantoms. Run it again to resume."""
    checkpoint = work / f"{DEMONSTRATION_MODEL}{SUFFIX}"
    model = train_on_phantoms(phantom_inputs(TRAINING), np.mod(TRAINING, 2), checkpoint)
    logits = MpeModel(model).logits(phantom_inputs(TESTING))
    card = replace(
        model.card,
        metrics={"auc": asdict(auc_estimate(np.mod(TESTING, 2), logits, TESTING))},
        metrics_method=f"On {len(TESTING)} phantoms that it had not seen.",
    )
    write_model(out / checkpoint.name, replace(model, card=card))
    typer.echo(card.metrics)


if __name__ == "__main__":
    typer.run(main)
