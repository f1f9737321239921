"""The worker's jobs on a site's models: training them, and keeping them."""

import json
import os
from pathlib import Path

from thoraxai.cohort.folder import Cohort
from thoraxai.tasks import Json, Progress
from thoraxai.training.plan import count_usable

BEHIND_READING = 10
"""The niceness of a training."""


class SiteJobs:
    """Part of `Service`. What needs more than Slicer bundles is imported by the job itself."""

    _progress: Progress

    def count_usable(self, cohort: str, training: str, clinical: list[str]) -> Json:
        """The cases that a training would use, in words."""
        usable = count_usable(Cohort.open(cohort), training, clinical)
        return {"lines": usable.lines(), "refusal": usable.refusal, "can_resume": usable.can_resume}

    def train(self, cohort: str, training: str, clinical: list[str]) -> Json:
        """Train and evaluate. The stage of each progress message is the whole news, as JSON."""
        from thoraxai.training.run import train_from_cohort

        if hasattr(os, "nice"):
            os.nice(BEHIND_READING)
        return train_from_cohort(
            training,
            cohort,
            clinical=clinical,
            on_progress=lambda news: self._progress(news["share"], json.dumps(news)),
        )

    def model_card(self, name: str) -> Json:
        """A model's card as rows for people."""
        from thoraxai.training.catalogue import card_lines

        return {"rows": card_lines(name)}

    def import_model(self, path: str) -> Json:
        """Check a model file and install it."""
        from thoraxai.training.catalogue import import_model

        imported = import_model(Path(path))
        return {"rows": [(imported["name"], " ".join(imported["lines"]))]}

    def export_model(self, name: str, path: str) -> Json:
        """Copy a model, to share it."""
        from thoraxai.training.catalogue import export_model

        export_model(name, Path(path))
        return {"rows": [(name, f"Saved as {Path(path).name}.")]}

    def activate_model(self, kind: str, name: str) -> Json:
        """Make a model the site's active one."""
        from thoraxai.training.catalogue import activate

        activate(kind, name)
        return {"rows": []}
