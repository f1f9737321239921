"""Peak memory of `thoraxai train thymoma-box` for a number of generated scans, on Linux.

python -m benchmarks.training_memory 100
"""

import os
import resource
import tempfile
from pathlib import Path

import numpy as np
import typer

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.vocabulary import Diagnosis
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.thymoma.phantom import thymoma_phantom
from thoraxai.training.run import train_from_cohort


def main(count: int, steps: int = 3) -> None:
    """The scans differ only in their noise. The box is all of one, and so fills the cube."""
    ct = thymoma_phantom(spacing_mm=(3, 3, 3), field_mm=110).ct
    rng, cases = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["THORAXAI_MODELS"] = str(folder / "models")
        write_label_image(mask := folder / "mask.nii", ct.with_voxels(np.ones(ct.grid.shape, bool)))
        for number in range(count):
            hu = ct.voxels + rng.integers(-9, 9, ct.grid.shape, np.int16)
            write_label_image(image := folder / f"{number}.nii", ct.with_voxels(hu))
            diagnosis = Diagnosis(("I", "II")[number % 2])
            cases.append(Case(str(number), image, mask=mask, diagnosis=diagnosis))
        Cohort.create(folder, "thymoma").add(cases)
        train_from_cohort("thymoma-box", folder, steps=steps, folds=2, device="cpu")
        cached_mb = sum(path.stat().st_size for path in folder.rglob("*.npy")) / 1e6
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{count} cases: {cached_mb:.0f} MB of examples on disk, {peak_mb:.0f} MB peak memory")


if __name__ == "__main__":
    typer.run(main)
