"""Whether fine-tuning on a few corrected nodules improves the outline of other patients' nodules.

python -m benchmarks.fine_tuning DATA/nodules

The site's convention is the widest outline that any of LIDC's radiologists drew, where the bundled
model learnt their majority. Training starts from the one of its two networks that never saw these
patients, and goes through `train_from_cohort` with its defaults.
"""

import json
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from thoraxai.cohort.cases import Case
from thoraxai.cohort.folder import Cohort
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import Model, read_model
from thoraxai.lesion.bundled import half_of
from thoraxai.lesion.lidc import RatedNodule, read_nodules, training_data
from thoraxai.lesion.settings import BUNDLED_MODEL
from thoraxai.training.catalogue import install
from thoraxai.training.evaluation import evaluate_models
from thoraxai.training.run import train_from_cohort

FEWEST_READERS = 3


def write_cohort(folder: Path, nodules: list[RatedNodule], majority: bool) -> Path:
    """Each patch is a scan, with the site's outline as its mask."""
    cases = []
    for nodule in nodules:
        image, mask = (folder / f"{nodule.case}{end}.nii" for end in ("", "-mask"))
        write_label_image(image, nodule.ct)
        outline = nodule.mask if majority else nodule.reader_share > 0
        write_label_image(mask, nodule.ct.with_voxels(outline))
        cases.append(Case(nodule.case, image, mask=mask, patient_id=nodule.patient))
    Cohort.create(folder, "nodule").add(cases)
    return folder


def network_without_first_half(nodules: list[RatedNodule]) -> Model:
    """The bundled model's first network, with the patients that it did see."""
    model = read_model(find_model(BUNDLED_MODEL))
    card = replace(
        model.card,
        settings=model.card.settings | {"networks": 1},
        training_data=[training_data([one for one in nodules if half_of(one) == 1])],
    )
    return Model(
        card, {f"lesion-0/{key}": one for key, one in model.tensors_of("lesion-0").items()}
    )


def main(
    data: Path,
    corrected: int = 8,
    tested: int = 80,
    majority: bool = False,
    out: Path | None = None,
) -> None:
    """With --majority the site outlines as the model already does, so there is nothing to gain."""
    nodules = read_nodules(data)
    unseen = {
        one.patient: one
        for one in nodules
        if half_of(one) == 0 and len(one.ratings["malignancy"]) >= FEWEST_READERS
    }
    chosen = [unseen[patient] for patient in np.random.default_rng(0).permutation(sorted(unseen))]
    with tempfile.TemporaryDirectory() as scratch:
        work = out or Path(scratch)
        os.environ["THORAXAI_MODELS"] = str(work / "models")
        install("before", network_without_first_half(nodules))
        ours = write_cohort(work / "corrected", chosen[:corrected], majority)
        started = time.process_time()
        answer = train_from_cohort("lesion", ours, name="after", start="before")
        print(*answer["lines"], f"{time.process_time() - started:.0f} s of CPU time", sep="\n")
        others = write_cohort(work / "others", chosen[corrected:][:tested], majority)
        evaluate_models("lesion", others, work, ["after", "before"])
        figures = json.loads((work / "evaluation.json").read_bytes())["outlines"]
    for name, measures in (*figures["models"].items(), ("gain over", figures["dice_gains"])):
        for measure, one in measures.items():
            if one:
                print(name, measure, "{mean} ({low} to {high}), {patients} patients".format(**one))
    better = [
        row["scores"]["after"]["dice"] > row["scores"]["before"]["dice"]
        for row in figures["findings"]
    ]
    print(f"Better in {sum(better)} of {len(better)}")


if __name__ == "__main__":
    typer.run(main)
