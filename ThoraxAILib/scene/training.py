"""Training on the open case list in a process of its own, so that reading goes on."""

import json
from collections.abc import Sequence
from pathlib import Path

from thoraxai.tasks import Json
from thoraxai.training.plan import TRAININGS
from thoraxai.worker.client import Job
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.signal import Signal


class SiteTraining:
    """One module's training. The session's `poll` drives it.

    Attributes:
        trained: A new model has been installed.
        choices: The trainings that this module offers, as the command line names them.
        usable: For the chosen one: `lines` that count the cases, `refusal` and `can_resume`.
        progress: While it runs: `share`, `stage` and `seconds_left`.
        losses: The curve of the network that is being trained, as steps and losses.
        outcome: The `lines` to show, and the `report` if there is one.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.trained: Signal[[]] = Signal()
        self.choices = [
            name for name, one in TRAININGS.items() if session.task.name in one.cohort_tasks
        ]
        self.chosen = self.choices[0]
        self.clinical: list[str] = []
        self.usable: Json | None = None
        self.progress: Json | None = None
        self.losses: list[tuple[int, float]] = []
        self.outcome: Json | None = None
        self._cohort: Path | None = None
        self._counting: Job | None = None
        self._is_stale = False

    def choose(self, name: str, clinical: Sequence[str] = ()) -> None:
        """Choose what to train, and with which of the cases' clinical columns."""
        self.chosen, self.usable = name, None
        self.clinical = list(clinical) if TRAININGS[name].takes_clinical else []
        self.count(self._cohort)

    def count(self, cohort: Path | None) -> None:
        """Have the usable cases counted, after any count that is under way."""
        if cohort != self._cohort:
            self._cohort, self.usable, self.clinical = cohort, None, []
        self._is_stale = True
        if cohort is None or self._counting:
            return

        def answered(usable: Json) -> None:
            self._counting = None
            if self._is_stale:
                return self.count(self._cohort)
            self.usable = usable
            return self._session.changed()

        def failed(why: str) -> None:
            answered({"lines": [], "refusal": why, "can_resume": False})

        self._is_stale = False
        job = Job("count_usable", self._arguments, answered, failed)
        self._counting = self._session.workers.chores.submit(job)

    def start(self) -> None:
        """Train, or go on from where the same training was stopped."""
        if self._cohort and self.progress is None:
            self.progress = {"share": 0.0, "stage": "Starting", "seconds_left": None}
            self.losses, self.outcome = [], None
            self._session.workers.training.submit(
                Job(
                    "train",
                    self._arguments,
                    self._end,
                    lambda why: self._end({"lines": [why]}),
                    lambda _share, news: self._advance(json.loads(news)),
                )
            )
            self._session.changed()

    def cancel(self) -> None:
        """End the process. Its checkpoints stay."""
        if self.progress:
            self._end({"lines": ["Stopped. Train again to go on from here."]})

    @property
    def _arguments(self) -> Json:
        return {"cohort": str(self._cohort), "training": self.chosen, "clinical": self.clinical}

    def _advance(self, news: Json) -> None:
        if news["loss"] is not None:
            if self.progress and news["run"] != self.progress.get("run"):
                self.losses = []
            self.losses.append((news["step"], news["loss"]))
        self.progress = news
        self._session.changed()

    def _end(self, outcome: Json) -> None:
        self._session.workers.training.stop()  # Its memory, and the GPU's, go back to reading.
        self.progress, self.outcome = None, outcome
        if "name" in outcome:
            self.trained()
        self.count(self._cohort)
        self._session.changed()
