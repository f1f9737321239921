"""The paper's method on real CT: `python -m benchmarks.thymoma_nodules NODULES --out DIR`.

LIDC nodules stand in for thymomas, and radiologists' suspicion for the stage. The patients of the
table's folds 0 and 1 chose the learning rate and train a model to start from. Every figure is of
the other patients.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import stats

from thoraxai.imaging.segments import Segment
from thoraxai.learning.claims import Truth
from thoraxai.learning.discrimination import auc, auc_estimate, delong_p
from thoraxai.learning.model_file import write_model
from thoraxai.learning.trainer import SgdSchedule
from thoraxai.lesion.lidc import RatedNodule, read_nodules, training_data
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.bundled import PHANTOMS, phantom_dataset
from thoraxai.thymoma.comparison import assign_folds, compare_rois, cross_validate
from thoraxai.thymoma.comparison_files import means_table, write_comparison
from thoraxai.thymoma.dataset import Dataset, Example
from thoraxai.thymoma.labels import THYMOMA
from thoraxai.thymoma.model import StageModel
from thoraxai.thymoma.settings import LEARNING_RATE, PAPER_FOLDS, Roi, StageSettings
from thoraxai.thymoma.training import Recipe, score_examples, train_stage_model
from thoraxai.thymoma.transfer import Start, starting_weights

SETTINGS = StageSettings(cube=(24,) * 3, spacing_mm=(1.25,) * 3, window_hu=(-1000.0, 400.0))
RECIPE = Recipe(SgdSchedule(400, LEARNING_RATE))
FEW_CASES_RECIPE = Recipe(SgdSchedule(200, LEARNING_RATE))
DEVELOPMENT_FOLDS = (0, 1)
RESERVED_PATIENT = "LIDC-IDRI-0003"
BOX_MARGIN_MM = (1, 3)


def dataset_of(nodules: Sequence[RatedNodule]) -> Dataset:
    """Each with the readers' outline, and a box that is a little loose on every side."""
    rng, examples = np.random.default_rng(0), []
    for one in nodules:
        segment = Segment.from_mask(THYMOMA, one.mask)
        corners = Prompt.around(segment, one.ct.grid).corners_ras_mm[[0, -1]]
        box = Prompt.box(corners + rng.uniform(*BOX_MARGIN_MM, (2, 3)) * [[-1], [1]])
        examples.append(
            Example.of(
                one.case,
                one.patient,
                one.label,
                ct=one.ct,
                segment=segment,
                box=box,
                settings=SETTINGS,
            )
        )
    meaning = "The labels are radiologists' suspicion of LIDC lung nodules, and no thymoma stage."
    return Dataset(examples, SETTINGS, meaning, "CC BY 4.0", training_data(nodules))


def trained_start(dataset: Dataset, name: str, out: Path) -> Start:
    """Train a model, and start from its file as a site would."""
    model = train_stage_model(
        dataset, Roi.SEGMENTATION, RECIPE, name=name, work_folder=out / "checkpoints"
    )
    write_model(path := out / f"{name}.safetensors", model)
    return starting_weights(path, SETTINGS)


def few_cases_aucs(dataset: Dataset, start: Start | None, work: Path) -> list[float]:
    """The folds turned round: each network learns from one fold, and is tested on the others."""
    examples, areas = np.array(dataset.examples), []
    folds = assign_folds(dataset.examples, PAPER_FOLDS, seed=0)
    for fold in range(PAPER_FOLDS):
        model = train_stage_model(
            replace(dataset, examples=list(examples[folds == fold])),
            Roi.SEGMENTATION,
            replace(FEW_CASES_RECIPE, start=start),
            name=f"few-{fold + 1}",
            work_folder=work,
        )
        others = list(examples[folds != fold])
        areas.append(auc([one.label for one in others], score_examples(StageModel(model), others)))
    return areas


def main(
    nodules: Path,
    out: Annotated[Path, typer.Option()],
    imagenet: Annotated[str, typer.Option(help="A file, or 'imagenet' to download.")] = "imagenet",
) -> None:
    """Write the comparison, and print what each start is worth. Run it again to resume."""
    work, from_imagenet = out / "checkpoints", starting_weights(imagenet, SETTINGS)
    rated = [
        one
        for one in read_nodules(nodules)
        if one.label is not None and one.patient != RESERVED_PATIENT
    ]
    development = dataset_of([one for one in rated if one.fold in DEVELOPMENT_FOLDS])
    dataset = dataset_of([one for one in rated if one.fold not in DEVELOPMENT_FOLDS])
    summary = write_comparison(out, compare_rois(dataset, RECIPE, name="nodule", work_folder=work))
    print(*means_table(summary), summary["cases"], summary["paired_p"], sep="\n")
    print("diameter alone:", summary["diameter_auc"])
    for name, roi in summary["rois"].items():
        print(f"{name}:", roi["pooled_auc"], f"P against diameter {roi['p_against_diameter']:.3f}")

    coarse = replace(SETTINGS, truth=Truth.PHANTOM, spacing_mm=(3.0,) * 3, window_hu=(-160, 240))
    starts = {
        "random": None,
        "ImageNet": from_imagenet,
        f"{len(development.examples)} other nodules": trained_start(development, "others", out),
        "phantoms": trained_start(phantom_dataset(PHANTOMS, coarse), "phantoms", out),
    }
    baseline = None
    for name, start in starts.items():
        recipe = replace(RECIPE, start=start)
        run = cross_validate(dataset, Roi.SEGMENTATION, recipe, work_folder=work)
        few = few_cases_aucs(dataset, start, work)
        line = f"from {name}: {auc_estimate(run.labels, run.held_out, run.patients)}"
        line += f"; on one fold {np.mean(few):.3f} ({min(few):.3f} to {max(few):.3f})"
        if baseline:
            line += f"; P {delong_p(run.labels, run.held_out, baseline[0]):.3f}"
            line += f" and {stats.ttest_rel(few, baseline[1]).pvalue:.3f}"
        baseline = baseline or (run.held_out, few)
        print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
