"""The one flow that trains every kind of model: samples, folds, held-out figures, final fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import special

from thoraxai.cohort.folder import Cohort
from thoraxai.cohort.storage import Json, digest, write_record
from thoraxai.errors import RefusalError
from thoraxai.learning.devices import choose_device
from thoraxai.learning.library import active_model
from thoraxai.learning.model_file import Model
from thoraxai.learning.trainer import watched_by
from thoraxai.tasks import load_model
from thoraxai.training import classification, outlines
from thoraxai.training.adapters.base import Classifier, Outliner, Scores, Setup
from thoraxai.training.cards import Metrics
from thoraxai.training.leaks import (
    assign_folds,
)
from thoraxai.training.options import Options
from thoraxai.training.origins import Start, site_card
from thoraxai.training.plan import Usable
from thoraxai.training.preparation import adapter_for, prepare_cases
from thoraxai.training.progress import Reporter
from thoraxai.training.samples import Sample, labels_of, patients_of
from thoraxai.training.summary import write_evaluation
from thoraxai.training.workspace import Workspace, read_if_whole

TRAINED = "fine-tuned here"
"""The folds' outliners, among those that they are compared with. No model can have this name."""


@dataclass(frozen=True, eq=False)
class Validation:
    """What cross-validation found.

    Attributes:
        figures: For the report.
        metrics: For the card.
        raw: A classifier's held-out scores, on which the final model is calibrated.
    """

    figures: Json
    metrics: Metrics
    raw: Scores | None = None


class Study:
    """One training on one cohort. Creating it prepares the cases; the same arguments resume.

    Attributes:
        usable: The cases that it uses, and those that it left out.
        notes: What a reader of its figures must know.
    """

    def __init__(
        self, cohort: Cohort, usable: Usable, run: str, options: Options, reporter: Reporter
    ) -> None:
        self._workspace, self._run, self._reporter = Workspace(cohort), run, reporter
        self._kind, self._device = usable.training.kind, options.device
        usable = self._as_begun(usable, repr(options))
        self._start = Start.choose(usable, options.start)
        self.notes, start = self._start.notes, self._start.model
        setup = Setup(
            cohort.task, choose_device(options.device), start, options.steps, options.clinical
        )
        self.adapter = adapter_for(usable.training, setup)
        self._prepared_share = 0.1 if self.adapter.steps else 0.7
        reporter.begin("Preparing the cases", (0, self._prepared_share))
        self.usable, self.samples = prepare_cases(
            usable, self.adapter, self._workspace, usable.training.fewest_patients, reporter.advance
        )
        self._start.check(self.samples)
        self.fold_count = options.folds or self.adapter.folds
        self._folds = assign_folds(self.samples, self.fold_count)
        contents = digest(
            [one.contents for one in self.samples],
            self.adapter.preprocessing,
            start and start.sha256,
        )
        versions = [one.version for one in usable.candidates]
        self._work = self._workspace.begin(run, versions, repr(options), contents)

    def cross_validate(self, *, final_follows: bool) -> Validation:
        """Test every sample with a model that never saw its patient."""
        rivals, rows = self._rivals(), []
        for fold in range(self.fold_count):
            path = self._work / f"fold-{fold + 1}-{digest(list(rivals))}.json"
            if not (record := read_if_whole(path)):
                record = {"rows": self._try_fold(fold, rivals, self.fold_count + final_follows)}
                write_record(path, record)
            rows += record["rows"]
        if not isinstance(self.adapter, Classifier):
            figures = outlines.summarise(rows)
            return Validation({"outlines": figures}, outlines.card_metrics(figures, TRAINED))
        order = np.argsort(np.argsort(self._folds, kind="stable"))
        raw = classification.as_scores([rows[place] for place in order])
        answers = classification.across_folds(self.adapter, raw, self.samples, self._folds)
        figures = classification.summarise(answers, self.samples, self.adapter.size_name)
        metrics = classification.card_metrics(figures, {name: name for name in answers})
        return Validation({"classifiers": figures}, metrics, raw)

    def final_model(self, validation: Validation) -> Model:
        """Trained on every sample. A classifier is calibrated on the held-out scores."""
        span = self._span(self.fold_count, self.fold_count + 1)
        model = self._fit(self.samples, "Final model", span)
        if not (isinstance(self.adapter, Classifier) and validation.raw):
            return model
        fitted, labels = (
            self.adapter.calibration(validation.raw, self.samples),
            labels_of(self.samples),
        )
        leading = next(iter(fitted.apply(validation.raw, self.samples).values()))
        model = fitted.build_into(model)
        share = (
            f" It was calibrated on held-out cases, of which {labels.mean():.0%} were positive, "
            "and is too high where fewer are."
        )
        card = replace(
            model.card,
            threshold=round(classification.best_threshold(labels, special.expit(leading)), 4),
            label_meaning=model.card.label_meaning + share * (not self.samples[0].is_phantom),
        )
        return replace(model, card=card)

    @property
    def method(self) -> str:
        """How the figures were measured."""
        patients = len(set(patients_of(self.samples)))
        return f"{self.fold_count}-fold cross-validation by patient, over {patients} patients."

    def write_report(self, page: Path, validation: Validation, about: str, method: str) -> None:
        """The page, and the JSON beside it."""
        if validation.raw:
            method += " Each fold's calibration and threshold came from the other folds."
        write_evaluation(
            page, self.usable, validation.figures, about=about, method=method, notes=self.notes
        )

    def end(self) -> None:
        """Drop the checkpoints."""
        self._workspace.end(self._run)

    def _as_begun(self, usable: Usable, options: str) -> Usable:
        versions = [one.version for one in usable.candidates]
        if not (begun := self._workspace.unfinished(self._run, versions, options)):
            return usable
        left_out = dict(usable.left_out)
        if later := [one.name for one in usable.candidates if one.version not in begun]:
            left_out["finished after this training had begun"] = later
        kept = [one for one in usable.candidates if one.version in begun]
        return replace(usable, candidates=kept, left_out=left_out)

    def _rivals(self) -> dict[str, outlines.Contender]:
        """The outliner that it starts from, and the active one on the cases that are new to it."""
        if not isinstance(self.adapter, Outliner):
            return {}
        start = load_model(self._kind, self._start.model, self._device)
        rivals = {self._start.name: (start, set[Sample]())}
        if (name := active_model(self._kind)) not in rivals:
            active = load_model(self._kind, name, self._device)
            rivals[name] = outlines.on_unseen(active, self.samples)
        return rivals

    def _try_fold(self, fold: int, rivals: dict[str, outlines.Contender], fits: int) -> list[Json]:
        held_out, others = (
            [
                one
                for one, its in zip(self.samples, self._folds, strict=True)
                if (its == fold) == side
            ]
            for side in (True, False)
        )
        stage, (low, high) = f"Fold {fold + 1} of {self.fold_count}", self._span(fold, fits)
        middle = low + (0.95 if isinstance(self.adapter, Classifier) else 0.85) * (high - low)
        model = load_model(self._kind, self._fit(others, stage, (low, middle)), self._device)
        self._reporter.begin(f"{stage}, testing", (middle, high))
        if isinstance(self.adapter, Classifier):
            return [self.adapter.scores(model, sample) for sample in held_out]
        assert isinstance(self.adapter, Outliner)
        contenders = {TRAINED: (model, set[Sample]()), **rivals}
        return outlines.score_cases(self.adapter, contenders, held_out, self._reporter.advance)

    def _span(self, fit: int, fits: int) -> tuple[float, float]:
        width = (0.99 - self._prepared_share) / fits
        return self._prepared_share + fit * width, self._prepared_share + (fit + 1) * width

    def _fit(self, samples: Sequence[Sample], stage: str, span: tuple[float, float]) -> Model:
        self._reporter.begin(stage, span, self.adapter.steps)
        card = site_card(self._kind, self.adapter, samples)
        try:
            with watched_by(self._reporter.on_step):
                return self.adapter.fit(samples, card, self._work, digest(stage))
        except RuntimeError as error:
            if self.adapter.setup.device.type == "cpu":
                raise
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise RefusalError(
                f"The GPU failed: {cause}. Close whatever else uses it and train again, or use "
                "`thoraxai train --device cpu`."
            ) from error
