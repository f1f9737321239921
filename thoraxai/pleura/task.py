"""PleuraAI as the worker and the panel see it."""

import thoraxai
from thoraxai.imaging.volume import Volume
from thoraxai.imaging.windows import MEDIASTINAL
from thoraxai.pleura.labels import COARSE, LEFT, RIGHT
from thoraxai.pleura.pipeline import analyse_pleura, make_ruler, measure_pleura
from thoraxai.pleura.result import deepest_ras_mm, table
from thoraxai.pleura.settings import BUNDLED_MODEL
from thoraxai.tasks import Measurer, Task


def _measurer(ct: Volume) -> Measurer:
    ruler = make_ruler(ct)
    return lambda outline, _given: measure_pleura(ct, outline, ruler)


TASK = Task(
    name="pleura",
    labels=(RIGHT, LEFT),
    window=MEDIASTINAL,
    default_model=BUNDLED_MODEL,
    load_model=lambda name: thoraxai.PleuraModel(name),
    predict=analyse_pleura,
    intermediate_labels=(COARSE,),
    measurer=_measurer,
    table=table,
    focus_ras_mm=deepest_ras_mm,
)
