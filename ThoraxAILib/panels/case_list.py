"""The section that opens, fills and lists a cohort."""

import getpass
from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from thoraxai.cohort.folder import Cohort
from thoraxai.errors import RefusalError
from ThoraxAILib.panels import case_sources
from ThoraxAILib.panels.case_facts import CaseFacts
from ThoraxAILib.panels.case_sources import DicomCases
from ThoraxAILib.panels.forms import load_form, show_text, silenced
from ThoraxAILib.panels.review_bars import status_text
from ThoraxAILib.scene.case_list import Filter
from ThoraxAILib.scene.review import Review
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.signal import Signal

READER_SETTING = "ThoraxAI/Reader"
MOST_REMARKS = 12


class CaseListSection:
    """Owns the review, and reopens it when Slicer next starts.

    Attributes:
        review: The open review, if there is one.
        opened: A review has begun, or with None, ended.
    """

    def __init__(self, section: qt.QWidget, session: Session, settings: qt.QSettings) -> None:
        self._session, self._settings = session, settings
        self.cohort_setting = f"ThoraxAI/{session.task.name}/Cohort"
        self._form, self.ui = load_form("CaseList", section)
        self.facts = CaseFacts(self.ui)
        self.review: Review | None = None
        self.opened: Signal[[Review | None]] = Signal()
        self._listed: list[str] = []
        self._rows: list[str] = []
        ui = self.ui
        ui.readerEdit.text = settings.value(READER_SETTING) or getpass.getuser()
        ui.openButton.setMenu(self._sources_menu(self.open, _("Case list or folder of scans…")))
        ui.addButton.setMenu(self._sources_menu(self._add, _("Folder of scans…")))
        ui.closeButton.clicked.connect(self._on_close_clicked)
        ui.filterBox.addItems(
            [_("All"), _("To read"), _("Done"), _("Skipped"), _("Flagged"), _("Unreadable")]
        )
        ui.filterBox.activated.connect(self._set_filter)
        ui.blindBox.clicked.connect(lambda blind: self.review and self.review.set_blind(blind))
        ui.caseList.currentRowChanged.connect(self._open_row)
        ui.agreementButton.clicked.connect(
            lambda: self.review and self.review.cases.measure_agreement()
        )

    def reopen(self) -> None:
        """Go back to the list that was open when Slicer last ended, however it ended."""
        if folder := self._settings.value(self.cohort_setting):
            with self._session.reporting_problems():
                self._begin(Path(folder))

    def open(self, source: Path | DicomCases) -> None:
        """Open a cohort, or make one for a folder of scans, a sheet or DICOM studies."""
        if isinstance(source, Path) and Cohort.exists(source):
            self._begin(source)
        elif folder := self._new_cohort(source):
            self._begin(folder)
            self._add(source)

    def close(self, *, keep_unsaved: bool = False) -> bool:
        """End the review, and say whether it did: it goes on while work is unsaved."""
        self.facts.enter_typed()
        if self.review and not self.review.close(keep_unsaved=keep_unsaved):
            return False
        self.review = None
        self.opened(None)
        return True

    def refresh(self) -> None:
        """Show the list as it stands."""
        ui, review = self.ui, self.review
        ui.listBox.visible = ui.addButton.enabled = ui.closeButton.enabled = review is not None
        ui.readerEdit.enabled = review is None
        show_text(ui.remarksLabel, self._remarks(review) if review else None)
        if review is None:
            return
        cases = review.cases
        ui.filterBox.currentIndex = list(Filter).index(cases.filter)
        ui.blindBox.checked = review.blind
        ui.doneBar.maximum, ui.doneBar.value = max(len(cases.progress), 1), cases.done_count
        self._show_rows(review)
        self.facts.refresh(review)

    def _begin(self, folder: Path) -> None:
        if not self.close():
            raise RefusalError(_("The open case is not saved, so its list stays open."))
        self.review = Review(
            self._session, folder, self.ui.readerEdit.text, blind=self.ui.blindBox.checked
        )
        self._remember(str(folder))
        self.opened(self.review)

    def _new_cohort(self, source: Path | DicomCases) -> Path | None:
        """Beside the source if that can be written to; otherwise the reader says where."""
        name = f"thoraxai-{self._session.task.name}"
        if isinstance(source, Path):
            beside = source / name if source.is_dir() else source.with_name(f"{source.stem}-{name}")
            try:
                return Cohort.create(beside, self._session.task.name).folder
            except RefusalError:
                pass
        title = _("Choose a folder in which to keep the labels")
        chosen = qt.QFileDialog.getExistingDirectory(self._form, title)
        if not chosen:
            return None
        folder = Path(chosen) if Cohort.exists(chosen) else Path(chosen, name)
        return Cohort.create(folder, self._session.task.name).folder

    def _add(self, source: Path | DicomCases) -> None:
        if self.review:
            self.review.cases.add_cases(source)

    def _on_close_clicked(self) -> None:
        question = _("This case is not saved. Close the list, and keep the case in the scene?")
        if self.close() or (
            slicer.util.confirmOkCancelDisplay(question) and self.close(keep_unsaved=True)
        ):
            self._remember("")

    def _remember(self, folder: str) -> None:
        self._settings.setValue(self.cohort_setting, folder)
        self._settings.setValue(READER_SETTING, self.ui.readerEdit.text)
        self._settings.sync()  # Now, as a crash would lose it.

    def _sources_menu(
        self, use: Callable[[Path | DicomCases], None], folder_title: str
    ) -> qt.QMenu:
        def ask(choose: Callable[[], Path | DicomCases | None]) -> None:
            with self._session.reporting_problems():
                if source := choose():
                    use(source)

        menu = qt.QMenu(self._form)
        for title, choose in (
            (folder_title, case_sources.choose_folder),
            (_("CSV or Excel sheet…"), case_sources.choose_sheet),
            (_("Studies in the DICOM database…"), case_sources.choose_dicom_studies),
        ):
            menu.addAction(title).triggered.connect(lambda _on, choose=choose: ask(choose))
        return menu

    def _set_filter(self, index: int) -> None:
        if self.review:
            self.review.cases.filter = list(Filter)[index]
            self.review.cases.changed()

    def _open_row(self, row: int) -> None:
        if self.review and row >= 0:
            self.review.open(self._listed[row])

    def _show_rows(self, review: Review) -> None:
        cases, widget = review.cases, self.ui.caseList
        words = {
            status: status_text(status)
            for status in {one.status for one in cases.progress.values()}
        }
        flag = " \N{BLACK FLAG}"
        self._listed = cases.listed
        rows = [
            f"{case_id}{flag * cases.progress[case_id].flagged}  \N{EN DASH}  "
            f"{cases.unreadable.get(case_id) or words[cases.progress[case_id].status]}"
            for case_id in self._listed
        ]
        with silenced(widget):
            if len(rows) != len(self._rows):
                widget.clear()
                widget.addItems(rows)
            else:
                for index in (n for n, row in enumerate(rows) if row != self._rows[n]):
                    widget.item(index).setText(rows[index])
            self._rows = rows
            here = review.wanted or (review.current and review.current.case_id)
            widget.currentRow = self._listed.index(here) if here in self._listed else -1

    def _remarks(self, review: Review) -> str:
        cases = review.cases
        unreadable = [f"{case_id}: {why}" for case_id, why in cases.unreadable.items()]
        heading = [_("{count} cannot be read:").format(count=len(unreadable))] if unreadable else []
        lines = [*cases.cohort.problems, *heading, *unreadable]
        more = ["\N{HORIZONTAL ELLIPSIS}"] if len(lines) > MOST_REMARKS else []
        return "\n".join([*cases.remarks[: 4 * MOST_REMARKS], *lines[:MOST_REMARKS], *more])
