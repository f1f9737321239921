"""What the worker and the panels need to know of a disease, and the list of those there are."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from thoraxai.imaging.segments import Label, Segmentation
from thoraxai.imaging.volume import Volume
from thoraxai.imaging.windows import Window

Json = dict[str, Any]
Progress = Callable[[float, str], None]
"""Told the share of the work that is done, and what comes next."""


class Result(Protocol):
    """What a task found in one scan."""

    @property
    def segmentation(self) -> Segmentation:
        """The final segments."""

    @property
    def all_segments(self) -> Segmentation:
        """The final segments, then any that only show the way there."""

    def to_json(self) -> Json:
        """The contents of `result.json`."""


@dataclass(frozen=True)
class Task:
    """One disease.

    Attributes:
        name: Its name on the command line, in model cards and in cohorts.
        labels: The final segments, which are also the labels that a reader draws.
        window: How it is best seen.
        default_model: The model that ships with it.
        load_model: Takes a model's name. The only part that imports torch.
        predict: Takes the scan, a loaded model and a progress callback.
        measurer: Takes a scan, and returns a function that measures outlines on it.
        table: The rows to show for a result, the header first.
        focus_ras_mm: Where in the scan to look at a result, if anywhere.
    """

    name: str
    labels: tuple[Label, ...]
    window: Window
    default_model: str
    load_model: Callable[[str], Any]
    predict: Callable[[Volume, Any, Progress], Result]
    measurer: Callable[[Volume], Callable[[Segmentation], Result]]
    table: Callable[[Json], list[tuple[str, ...]]]
    focus_ras_mm: Callable[[Json], list[float] | None]


def find_task(name: str) -> Task:
    """The task of the package `thoraxai.<name>`."""
    task: Task = import_module(f"thoraxai.{name}.task").TASK
    return task
