"""PleuraAI as the worker and the panel see it."""

from functools import partial

import thoraxai
from thoraxai.imaging.windows import MEDIASTINAL
from thoraxai.pleura.labels import LEFT, RIGHT
from thoraxai.pleura.pipeline import analyse_pleura, make_ruler, measure_pleura
from thoraxai.pleura.result import deepest_ras_mm, table
from thoraxai.pleura.settings import BUNDLED_MODEL
from thoraxai.tasks import Task

TASK = Task(
    name="pleura",
    labels=(RIGHT, LEFT),
    window=MEDIASTINAL,
    default_model=BUNDLED_MODEL,
    load_model=lambda name: thoraxai.PleuraModel(name),
    predict=analyse_pleura,
    measurer=lambda ct: partial(measure_pleura, ct, ruler=make_ruler(ct)),
    table=table,
    focus_ras_mm=deepest_ras_mm,
)
