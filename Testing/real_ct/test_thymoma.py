"""Real chests with inserted masses, since no open CT shows a thymoma."""

import numpy as np
import pytest

from benchmarks.thymoma_enhancement import make_pair, measured_hu
from thoraxai import RefusalError, StageModel, analyse_thymoma, read_scan
from thoraxai.lesion.masses import insert_mass
from thoraxai.lesion.mediastinum import Mediastinum
from thoraxai.lesion.prompts import Prompt
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.settings import DEMONSTRATION_BOX_MODEL


@pytest.fixture(scope="module", params=["LIDC-IDRI-0001", "LIDC-IDRI-0009"])
def chest(data_folder, request):
    return read_scan(data_folder / "chest" / f"{request.param}.nii.gz").volume


def test_a_planted_rise_is_measured_after_a_breath(chest):
    rng = np.random.default_rng(0)
    pair = make_pair(insert_mass(Mediastinum.of(chest), rng), rng)
    found_hu = measured_hu(pair.enhanced, pair.outline, pair.unenhanced)
    assert found_hu == pytest.approx(pair.rise_hu, abs=4)
    assert measured_hu(pair.enhanced, pair.outline, pair.enhanced) is None


def test_the_demonstration_is_refused(chest):
    box = Prompt(tuple(chest.grid.corners_ras_mm.mean(axis=0)), (40, 40, 40))
    model = StageModel(DEMONSTRATION_BOX_MODEL)
    with pytest.raises(RefusalError, match="demonstration"):
        analyse_thymoma(chest, None, box=box, form=CONFIRMED, model=model)
