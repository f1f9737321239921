"""The display windows of chest CT."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """The range of HU that is spread from black to white."""

    width_hu: float
    level_hu: float


MEDIASTINAL = Window(width_hu=400, level_hu=40)
LUNG = Window(width_hu=1500, level_hu=-600)
