"""A planted breach is learnt, and shuffled labels are not: `python -m benchmarks.thymoma_phantoms`.

The cohort and the recipe are those of the bundled demonstration models.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from thoraxai.learning.discrimination import auc_estimate
from thoraxai.thymoma.bundled import PHANTOMS, RECIPE, phantom_dataset
from thoraxai.thymoma.comparison import cross_validate
from thoraxai.thymoma.settings import Roi


def main(work: Path = Path("build/training/thymoma")) -> None:
    """Print the pooled held-out AUC of each run. Run it again to resume."""
    planted = phantom_dataset(PHANTOMS)
    labels = [one.label for one in planted.examples]
    drawn = np.random.default_rng(0).permutation(labels).tolist()
    examples = [replace(one, label=new) for one, new in zip(planted.examples, drawn, strict=True)]
    diameters_mm = [one.diameter_mm for one in examples]
    print("planted, diameter alone:", auc_estimate(labels, diameters_mm, range(PHANTOMS)))
    for name, dataset in (("planted", planted), ("shuffled", replace(planted, examples=examples))):
        for roi in Roi:
            run = cross_validate(dataset, roi, RECIPE, work_folder=work)
            print(f"{name}, {roi}:", auc_estimate(run.labels, run.held_out, run.patients))


if __name__ == "__main__":
    typer.run(main)
