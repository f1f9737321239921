"""Going through a case list: which case is in the scene, and when the model may be seen."""

from pathlib import Path

import slicer

from thoraxai.cohort.cases import Case
from thoraxai.cohort.reader import Place
from thoraxai.cohort.readings import Progress, Status
from thoraxai.errors import RefusalError
from thoraxai.tasks import Json
from thoraxai.worker.client import Job
from thoraxai.worker.exchange import discard_segments, release
from ThoraxAILib.scene.case_list import CaseList
from ThoraxAILib.scene.case_reading import CaseReading
from ThoraxAILib.scene.outlines import Author
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.signal import Signal
from ThoraxAILib.scene.volumes import own_grid


class Review:
    """A reader at work on a cohort. It starts at the case where they left off. Call `poll` often.

    No case leaves the scene until its work is on disk.

    Attributes:
        changed: The case, its record or the list may be different.
        entered: Another case is now in the scene.
        current: That case.
        wanted: The id of the case that is being loaded.
        blind: Whether the model stays hidden until the reader's call.
        may_predict: Whether cases are predicted unasked; the panel allows it once torch is there.
    """

    def __init__(
        self, session: Session, folder: Path, reader_name: str, *, blind: bool = False
    ) -> None:
        self.session = session
        self.cases = CaseList(folder, session.task.name, reader_name, session.workers.chores)
        self.changed: Signal[[]] = Signal()
        self.entered: Signal[[]] = Signal()
        self.current: CaseReading | None = None
        self.wanted: str | None = None
        self.may_predict = False
        self._ahead: tuple[str, Json] | None = None
        self._loading: set[str] = set()
        self._closed = False
        self._case: Case | None = None
        self._finishing: CaseReading | None = None
        session.reader_name = self.cases.reader.name
        place = self.cases.reader.place()
        self.blind = blind or place.blind
        self.cases.changed.connect(self._on_cases_changed)
        session.leaving.connect(self._on_scan_leaving)
        session.predicted.connect(self._on_model_shown)
        session.measured.connect(self._on_measured)
        session.warmed.connect(self._predict_with_chosen_model)
        if place.case_id in self.cases.progress:
            self.open(place.case_id)
        else:
            self.step(1)

    @property
    def model_is_hidden(self) -> bool:
        """Whether blind mode still keeps the model from the reader on this case."""
        return self.blind and not (self.current and self.current.reading.call)

    def open(self, case_id: str) -> None:
        """Bring a case into the scene, as soon as its scan has been read."""
        self.wanted = None
        if not self._save() or (self.current and case_id == self.current.case_id):
            return
        self.wanted = case_id
        if self._ahead and self._ahead[0] == case_id:
            (_, shared_scan), self._ahead = self._ahead, None
            self._enter(case_id, shared_scan)
        else:
            self._load(case_id)
        self.changed()

    def step(self, direction: int) -> None:
        """Go to the next (1) or previous (-1) listed case, if there is one."""
        here = self.wanted or (self.current.case_id if self.current else None)
        if case_id := self.cases.neighbour(here, direction):
            self.open(case_id)
        else:
            self._save()

    def finish(self) -> None:
        """Mark the case done and go on, as soon as its last lesion is outlined and measured."""
        session, self._finishing = self.session, None
        if self.current and not self.wanted:
            session.finishing_up()
            session.poll_changes()
            is_busy = session.progress or (session.is_estimating and not session.problem)
            if is_busy and not session.task.predict:
                self._finishing = self.current
                return
            with session.reporting_problems():
                self.current.finish()
                self.step(1)

    def skip(self) -> None:
        """Mark the case skipped, and go on."""
        if self.current and not self.wanted:
            self.current.change(status=Status.SKIPPED)
            self.step(1)

    def flag(self, flagged: bool) -> None:
        """Mark the case for another look, or clear the mark."""
        if self.current:
            self.current.change(flagged=flagged)
            self._save()

    def write_note(self, note: str) -> None:
        """Replace the reader's note on the case."""
        if self.current:
            self.current.change(note=note)

    def record_call(self, value: str) -> None:
        """Record the reader's conclusion. In blind mode the model appears once that is on disk."""
        if self.current:
            self.current.record_call(value)
            if self._save():
                self._present_model()

    def set_blind(self, blind: bool) -> None:
        """Turn blind mode on or off for this reader."""
        self.blind = blind
        self._save_place()
        self._present_model()

    def start_predicting(self) -> None:
        """Predict the open case and the next one from now on."""
        self.may_predict = True
        self._present_model()
        if self._ahead:
            self._predict_unseen(self._ahead[1])

    def poll(self) -> None:
        """Save what has changed, every few seconds."""
        if self._finishing and self._finishing is self.current:
            self.finish()
        if self.current and self.current.poll():
            self._after_save()
            self._present_model_if_due()

    def close(self, *, keep_unsaved: bool = False) -> bool:
        """End the review, unless work is unsaved; with `keep_unsaved` that stays in the scene."""
        saved = self._save()
        if not saved and not keep_unsaved:
            return False
        self._leave(remove_nodes=saved)
        self._drop_ahead()
        self._closed = True
        self.cases.close()
        self.session.leaving.disconnect(self._on_scan_leaving)
        self.session.predicted.disconnect(self._on_model_shown)
        self.session.measured.disconnect(self._on_measured)
        self.session.warmed.disconnect(self._predict_with_chosen_model)
        return True

    def _load(self, case_id: str) -> None:
        def loaded(shared_scan: Json) -> None:
            self._loading.discard(case_id)
            if self._closed:
                release(shared_scan)
            elif case_id == self.wanted:
                self._enter(case_id, shared_scan)
            else:
                self._drop_ahead()
                self._ahead = case_id, shared_scan
                self._predict_unseen(shared_scan)

        def failed(message: str) -> None:
            self._loading.discard(case_id)
            if not self._closed:
                self._refuse(case_id, message)

        if case_id not in self._loading:
            self._loading.add(case_id)
            arguments = {"cohort": str(self.cases.cohort.folder), "case_id": case_id}
            self.session.workers.files.submit(Job("read_case", arguments, loaded, failed))

    def _enter(self, case_id: str, shared_scan: Json) -> None:
        try:
            arriving = CaseReading(self.session, self.cases.reader, case_id, shared_scan)
        except RefusalError as refusal:
            release(shared_scan)
            return self._refuse(case_id, str(refusal))
        self.wanted = None
        if not self._save():  # The reader may have drawn while the scan was being read.
            return release(shared_scan)
        self._leave(remove_nodes=True)
        arriving.enter()
        self.current, self._case = arriving, self.cases.cohort.case(case_id)
        self.cases.unreadable.pop(case_id, None)
        self._save_place()
        self.entered()
        self._present_model()
        return self._look_ahead()

    def _refuse(self, case_id: str, message: str) -> None:
        self.cases.unreadable[case_id] = message
        if case_id == self.wanted:
            self.wanted = None
            self.session.report(f"Case {case_id} cannot be opened. {message}")
        self.cases.changed()
        if self.current:
            self._look_ahead()

    def _leave(self, *, remove_nodes: bool) -> None:
        leaving, self.current = self.current, None
        if leaving:
            leaving.leave(remove_nodes=remove_nodes)
        self.session.admit_model()

    def _look_ahead(self) -> None:
        assert self.current is not None
        following = self.cases.neighbour(self.current.case_id, 1)
        if following and not (self._ahead and self._ahead[0] == following):
            self._load(following)

    def _drop_ahead(self) -> None:
        if self._ahead:
            release(self._ahead[1])
        self._ahead = None

    def _predict_unseen(self, shared_scan: Json) -> None:
        """Have a prediction stored in the cohort. A failure shows when the case is opened."""
        if self.may_predict and self.session.task.predict:
            arguments = self.session.model_arguments | {"scan": shared_scan}
            self.session.workers.models.submit(
                Job(
                    "predict",
                    arguments,
                    lambda answer: discard_segments(answer["segments"]),
                    lambda why: None,
                )
            )

    def _present_model_if_due(self) -> None:
        """After a blind call that could not be saved at once."""
        if self.session.model_is_withheld and not self.model_is_hidden and self._save():
            self._present_model()

    def _present_model(self) -> None:
        """Show the case's stored prediction, have one made, or keep the model out of the scene."""
        session, outlines = self.session, self.session.outlines
        if self.current is None or outlines is None:
            return
        if self.model_is_hidden:
            session.withhold_model()
            self._predict_unseen(session.shared_scan())
        else:
            session.admit_model()
            with session.reporting_problems():
                self.current.show_starting_mask()
            if outlines.node(Author.MODEL) is None:
                self._show_stored_prediction(self.current)
            self._predict_with_chosen_model()
        self.changed()

    def _show_stored_prediction(self, current: CaseReading) -> None:
        cohort, grid = self.cases.cohort, own_grid(current.scan)
        # What a lesion model outlined shows where somebody pointed, so it is theirs alone.
        name, predictions = self.cases.reader.name, cohort.predictions(current.case_id)
        stored = next(
            (one for one in predictions if one.result.get("pointed_by", name) == name), None
        )
        with self.session.reporting_problems():
            if stored and stored.is_current(cohort.case(current.case_id)):
                self.session.show_prediction(stored.all_segments(grid).segments, stored.result)
            elif self.may_predict and self.session.task.predict:
                self.session.predict()

    def _predict_with_chosen_model(self) -> None:
        """Replace another model's prediction, unless the case was finished with it."""
        session = self.session
        shown = session.outlines.result(Author.MODEL) if session.outlines else None
        unfinished = self.current and self.current.reading.status is not Status.DONE
        if (
            shown
            and session.task.predict
            and unfinished
            and session.hardware
            and shown["models"][0]["sha256"] != session.hardware["sha256"]
        ):
            session.predict()

    def _on_model_shown(self) -> None:
        if self.current and not self.current.reading.model_seen:
            self.current.change(model_seen=True)
            self._save()

    def _on_measured(self) -> None:
        """An estimate comes with the measurements, even for an outline drawn by hand."""
        shown = self.session.shown
        if shown and shown.result and self.session.task.has_estimate(shown.result):
            self._on_model_shown()

    def _on_cases_changed(self) -> None:
        if self.current:
            self._look_ahead()
            case = self.cases.cohort.case(self.current.case_id)
            before, self._case = self._case, case
            if before and before.id == case.id and before.clinical != case.clinical:
                self.session.measure_again()
        elif not self.wanted and not self.session.problem:
            self.step(1)
        self.changed()

    def _on_scan_leaving(self, scan: slicer.vtkMRMLScalarVolumeNode) -> None:
        """The scene is closing, or someone is deleting the scan."""
        if self.current and scan is self.current.scan:
            self._save()
            self._leave(remove_nodes=False)
            self.changed()

    def _save(self) -> bool:
        if self.current is None:
            return True
        saved = self.current.save()
        self._after_save()
        return saved

    def _after_save(self) -> None:
        assert self.current is not None
        if self.current.save_problem is None:
            reading = self.current.reading
            self.cases.progress[self.current.case_id] = Progress(reading.status, reading.flagged)
        self.changed()

    def _save_place(self) -> None:
        with self.session.reporting_problems():
            case_id = self.current.case_id if self.current else None
            self.cases.reader.save_place(Place(case_id, self.blind))
