"""Rebuilding the two demonstration models: `python -m thoraxai.thymoma.bundled`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage

from thoraxai.learning.claims import Truth
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX
from thoraxai.learning.model_file import write_model
from thoraxai.learning.trainer import SgdSchedule
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.comparison import compare_rois
from thoraxai.thymoma.dataset import Dataset, Example
from thoraxai.thymoma.phantom import ThymomaPhantom, thymoma_phantom
from thoraxai.thymoma.settings import (
    DEMONSTRATION_BOX_MODEL,
    DEMONSTRATION_MODEL,
    LEARNING_RATE,
    Roi,
    StageSettings,
)
from thoraxai.thymoma.training import PHANTOM_MEANING, Recipe

PHANTOMS = 200
SETTINGS = StageSettings(
    truth=Truth.PHANTOM, cube=(40, 32, 40), spacing_mm=(2.2, 2.2, 2.2), blocks=(2, 2), growth=8
)
RECIPE = Recipe(SgdSchedule(400, LEARNING_RATE))
NAMES = {Roi.SEGMENTATION: DEMONSTRATION_MODEL, Roi.BOX: DEMONSTRATION_BOX_MODEL}


def random_phantom(number: int) -> ThymomaPhantom:
    """One of an endless cohort, with a careless box and outline. The odd ones have a breach."""
    rng = np.random.default_rng([1, number])
    breach = bool(number % 2)
    pixel_mm = rng.uniform(1.0, 1.5)
    phantom = thymoma_phantom(
        breach=breach,
        # Tongues add to the width, and size must not give them away.
        diameter_mm=rng.uniform(36, 62) - 8 * breach,
        enhancement_hu=rng.uniform(15, 60),
        cystic_share=rng.uniform(0.1, 0.6) * (rng.random() < 0.3),
        calcified=bool(rng.random() < 0.2),
        spacing_mm=(rng.uniform(1.5, 3), pixel_mm, pixel_mm),
        field_mm=110,
        seed=1000 + number,  # The default phantom is then none of them.
    )
    size_mm = np.array(phantom.box.size_ras_mm) * rng.uniform(0.92, 1.12, 3)
    centre_mm = phantom.box.center_ras_mm + rng.uniform(-1.5, 1.5, 3)
    blur = rng.uniform(0, 3.2) / phantom.ct.grid.spacing_mm
    mask = ndimage.gaussian_filter(phantom.mask, blur, output=np.float32) > rng.uniform(0.35, 0.6)
    return replace(phantom, mask=mask, box=Prompt(tuple(centre_mm), tuple(size_mm)))


def phantom_dataset(count: int, settings: StageSettings = SETTINGS) -> Dataset:
    """The first phantoms of that cohort."""
    examples = [
        Example.of(
            f"phantom-{number}",
            f"phantom-{number}",
            number % 2,
            ct=phantom.ct,
            segment=phantom.outline.segments[0],
            box=phantom.box,
            settings=settings,
        )
        for number, phantom in enumerate(map(random_phantom, range(count)))
    ]
    source = {"collection": "ThoraxAI's thymoma phantoms", "licence": "Apache-2.0"}
    return Dataset(examples, settings, PHANTOM_MEANING, "Apache-2.0", source)


def main(work: Path = Path("build/training/thymoma"), out: Path = BUNDLED_FOLDER) -> None:
    """Cross-validate, then train on every phantom. Run it again to resume."""
    comparison = compare_rois(phantom_dataset(PHANTOMS), RECIPE, name="phantom", work_folder=work)
    for roi, model in comparison.models.items():
        named = replace(model, card=replace(model.card, name=NAMES[roi]))
        write_model(out / f"{NAMES[roi]}{SUFFIX}", named)
        typer.echo(f"{NAMES[roi]}: {model.card.metrics}")


if __name__ == "__main__":
    typer.run(main)
