"""A cohort as the examples of `thoraxai compare`, chosen and checked as for any training."""

import numpy as np

from thoraxai.cohort.folder import Cohort
from thoraxai.errors import RefusalError
from thoraxai.thymoma.cube import Cutout
from thoraxai.thymoma.dataset import Dataset, Example
from thoraxai.thymoma.settings import Roi, StageSettings
from thoraxai.thymoma.transfer import Start
from thoraxai.training.adapters.lesion import thymoma_in
from thoraxai.training.adapters.thymoma import Stage
from thoraxai.training.leaks import cohort_entry, refuse_seen, samples_seen
from thoraxai.training.origins import ANOTHER_START, SITE_LICENCE
from thoraxai.training.plan import FEWEST_IN_CLASS, select_cases
from thoraxai.training.preparation import prepare_cases
from thoraxai.training.samples import Labelled, Prepared, Sample
from thoraxai.training.workspace import Workspace


def read_cohort(
    cohort: Cohort,
    settings: StageSettings,
    reader: str | None = None,
    *,
    start: Start | None = None,
    fewest_patients: int = FEWEST_IN_CLASS,
) -> Dataset:
    """The cases with a confirmed stage I or II and an outline, by anyone or by `reader`.

    Raises:
        RefusalError: As for `thoraxai train`, and if `start` was trained on any of them.
    """
    usable = select_cases(cohort, "thymoma", only_by=reader or None)
    if refusal := usable.refusal or usable.why_too_few(usable.candidates, fewest_patients):
        raise RefusalError(refusal)
    usable, samples = prepare_cases(
        usable, _BothRois(settings), Workspace(cohort), fewest_patients, lambda share: None
    )
    if start:
        refuse_seen(start, samples_seen(start, samples), ANOTHER_START)
    return Dataset(
        [_example(sample) for sample in samples],
        settings,
        Stage.learnt,
        SITE_LICENCE,
        cohort_entry(samples),
        {why: list(names) for why, names in usable.left_out.items()},
    )


class _BothRois:
    """Prepares a lesion as a segmentation and as a box."""

    def __init__(self, settings: StageSettings) -> None:
        self._settings = settings
        self.preprocessing = f"both ROIs {settings.cube} {settings.spacing_mm} {settings.window_hu}"

    def prepare(self, labelled: Labelled) -> Prepared:
        ct, segment = labelled.ct, thymoma_in(labelled)
        cut = Example.of(
            "", "", 0, ct=ct, segment=segment, box=labelled.box, settings=self._settings
        )
        arrays = {"box-was-drawn": np.array([cut.box_was_drawn])}
        for roi, cutout in cut.cutouts.items():
            arrays |= {f"{roi}": cutout.values, f"{roi}-scale": np.array([cutout.scale])}
        return Prepared(arrays, cut.diameter_mm)


def _example(sample: Sample) -> Example:
    # Copied, as each array that stays mapped holds a file open.
    cutouts = {
        roi: Cutout(
            sample.array(roi).copy(), sample.array(f"{roi}-scale").item(), sample.is_phantom
        )
        for roi in Roi
    }
    case, was_drawn = sample.candidate, sample.array("box-was-drawn").item()
    return Example(
        case.name, case.patient, case.label, cutouts, sample.size, sample.slice_mm, was_drawn
    )
