"""The section that trains a model on the open case list."""

import qt
from slicer.i18n import tr as _

from thoraxai.training.plan import TRAININGS
from ThoraxAILib.panels.dependencies import ensure_training_packages
from ThoraxAILib.panels.forms import load_form, make_alert, show_text
from ThoraxAILib.scene.review import Review
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.training import SiteTraining

CURVE_HEIGHT_PIXELS = 90
CURVE_RGB = (0, 140, 230)


class TrainingSection:
    """Fills a collapsible section. Cases are counted only while it is open."""

    def __init__(self, section: qt.QWidget, session: Session) -> None:
        self._section, self._session = section, session
        self._review: Review | None = None
        self.training = training = SiteTraining(session)
        self._form, self.ui = load_form("Training", section)
        ui = self.ui
        make_alert(ui.refusalLabel)
        ui.trainingBox.addItems([_(TRAININGS[name].title) for name in training.choices])
        ui.trainingBox.activated.connect(lambda index: self._choose(training.choices[index]))
        self._columns = qt.QMenu(ui.columnsButton)
        self._columns.aboutToShow.connect(self._list_columns)
        ui.columnsButton.setMenu(self._columns)
        ui.trainButton.clicked.connect(self._train)
        ui.stopButton.clicked.connect(lambda: training.cancel())
        ui.reportButton.clicked.connect(self._open_report)
        section.contentsCollapsed.connect(lambda _collapsed: self._count())

    def follow(self, review: Review | None) -> None:
        """Count the cases of this review from now on."""
        self._review = review
        if review:
            review.cases.changed.connect(self._count)
            review.entered.connect(self._count)
        self._count()

    def refresh(self) -> None:
        """Show the counts, the progress or the outcome."""
        ui, training = self.ui, self.training
        usable, progress, outcome = training.usable or {}, training.progress, training.outcome or {}
        waiting = _("Counting…") if self._review else _("Open a case list to train on its cases.")
        show_text(ui.usableLabel, "\n".join(usable["lines"]) if usable else waiting)
        show_text(ui.refusalLabel, usable.get("refusal"))
        ui.trainingBox.enabled = ui.trainButton.visible = progress is None
        ui.columnsButton.visible = TRAININGS[training.chosen].takes_clinical
        ui.columnsButton.enabled = progress is None and self._review is not None
        ui.columnsButton.text = _("Clinical columns: {names}").format(
            names=", ".join(training.clinical) or _("none")
        )
        ui.trainButton.enabled = bool(usable and not usable["refusal"])
        ui.trainButton.text = _("Resume training") if usable.get("can_resume") else _("Train")
        ui.runningBox.visible = progress is not None
        self._section.text = _("Train")
        if progress:
            self._section.text = _("Train ({share:.0%} done)").format(share=progress["share"])
            ui.trainingBar.value = round(100 * progress["share"])
            ui.stageLine.text = f"{progress['stage']}. {_time_left(progress['seconds_left'])}"
        ui.curveLabel.visible = len(training.losses) > 1
        if len(training.losses) > 1 and not self._section.collapsed:
            ui.curveLabel.setPixmap(self._curve(training.losses))
        show_text(ui.outcomeLabel, "\n".join(outcome.get("lines", ())))
        ui.reportButton.visible = "report" in outcome

    def _count(self) -> None:
        if not self._section.collapsed:
            self.training.count(self._review.cases.cohort.folder if self._review else None)
            self._session.changed()

    def _choose(self, name: str, toggled_column: str | None = None) -> None:
        columns = set(self.training.clinical) ^ ({toggled_column} if toggled_column else set())
        self.training.choose(name, sorted(columns))
        self._session.changed()

    def _list_columns(self) -> None:
        self._columns.clear()
        cases = self._review.cases.cohort.cases if self._review else ()
        for column in sorted({column for case in cases for column in case.clinical}):
            action = self._columns.addAction(column.replace("&", "&&"))
            action.checkable = True
            action.checked = column in self.training.clinical
            action.triggered.connect(
                lambda _on, one=column: self._choose(self.training.chosen, one)
            )

    def _train(self) -> None:
        with self._session.reporting_problems():
            ensure_training_packages()
            self.training.start()

    def _open_report(self) -> None:
        if outcome := self.training.outcome:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(outcome["report"]))

    def _curve(self, losses: list[tuple[int, float]]) -> qt.QPixmap:
        width, height = max(self._form.width, 100), CURVE_HEIGHT_PIXELS
        picture = qt.QPixmap(width, height)
        picture.fill(self._form.palette.color(qt.QPalette.Base))
        (first_step, _loss), (last_step, last_loss) = losses[0], losses[-1]
        highest = max(loss for _step, loss in losses) or 1
        path = qt.QPainterPath()
        for index, (step, loss) in enumerate(losses):
            x = (width - 1) * (step - first_step) / max(last_step - first_step, 1)
            (path.lineTo if index else path.moveTo)(x, 2 + (height - 4) * (1 - loss / highest))
        painter = qt.QPainter(picture)
        painter.setRenderHint(qt.QPainter.Antialiasing)
        painter.strokePath(path, qt.QPen(qt.QBrush(qt.QColor(*CURVE_RGB)), 1.5))
        painter.setPen(self._form.palette.color(qt.QPalette.Text))
        caption = _("Loss {loss:.3f} at step {step}").format(loss=last_loss, step=last_step)
        painter.drawText(qt.QRect(0, 2, width - 4, height), qt.Qt.AlignRight, caption)
        painter.end()
        return picture


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes = max(round(seconds / 60), 1)
    left = f"{minutes} min" if minutes < 90 else f"{minutes / 60:.1f} h"
    return str(_("About {time} left.").format(time=left))
