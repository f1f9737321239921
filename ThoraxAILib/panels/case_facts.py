"""The form for what is known of a case: its confirmed diagnosis, patient id and clinical data."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from thoraxai.cohort.vocabulary import CLINICAL_TERMS, STANDARD_COLUMNS, Diagnosis
from ThoraxAILib.scene.review import Review


class CaseFacts:
    """Every entry is saved as it is made. A blank stays a blank."""

    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._review: Review | None = None
        self._shown: object = None
        self._case_id = ""
        self._diagnoses: list[Diagnosis | None] = []
        self.fields: dict[str, qt.QWidget] = {}
        ui.diagnosisBox.activated.connect(
            lambda index: self._enter(
                lambda cases: cases.set_diagnosis(self._case_id, self._diagnoses[index])
            )
        )
        ui.patientEdit.editingFinished.connect(self.enter_typed)

    def enter_typed(self) -> None:
        """Save what has been typed, even if the reader moves on without leaving the field."""
        edits = {column: one for column, one in self.fields.items() if column not in CLINICAL_TERMS}
        for column, edit in (*edits.items(), (None, self._ui.patientEdit)):
            if edit.modified:
                edit.modified = False
                self._enter_text(column, edit.text)

    def refresh(self, review: Review) -> None:
        """Show the open case. The confirmed diagnosis would unblind a reader, so it waits too."""
        ui, self._review = self._ui, review
        ui.factsBox.visible = review.current is not None and not review.model_is_hidden
        if review.current is None:
            return
        cohort = review.cases.cohort
        case = cohort.case(review.current.case_id)
        if self._shown == (cohort, case):
            return
        self.enter_typed()
        case = cohort.case(case.id)
        self._shown, self._case_id = (cohort, case), case.id
        bases = cohort.vocabulary.bases
        self._diagnoses = [None, *(Diagnosis(one, basis) for one in bases for basis in bases[one])]
        if case.diagnosis not in self._diagnoses:
            self._diagnoses.append(case.diagnosis)
        ui.diagnosisBox.clear()
        ui.diagnosisBox.addItems([_describe(diagnosis) for diagnosis in self._diagnoses])
        ui.diagnosisBox.currentIndex = self._diagnoses.index(case.diagnosis)
        ui.patientEdit.text = case.patient_id or ""
        columns = dict.fromkeys((*STANDARD_COLUMNS, *review.cases.clinical_columns, *self.fields))
        for column in columns:
            value, field = case.clinical.get(column, ""), self._field(column)
            text = value if isinstance(value, str) else f"{value:.12g}"
            field.setCurrentText(text) if column in CLINICAL_TERMS else field.setText(text)

    def _field(self, column: str) -> qt.QWidget:
        if column in self.fields:
            return self.fields[column]

        if column in CLINICAL_TERMS:
            field = qt.QComboBox()
            field.addItems(["", *CLINICAL_TERMS[column].spellings])
            field.activated.connect(lambda _index: self._enter_text(column, field.currentText))
        else:
            field = qt.QLineEdit()
            field.editingFinished.connect(self.enter_typed)
        caption = qt.QLabel(
            _("WHO type:") if column == "who_type" else f"{column[:1].upper()}{column[1:]}:"
        )
        caption.textFormat = qt.Qt.PlainText
        self._ui.factsBox.layout().addRow(caption, field)
        self.fields[column] = field
        return field

    def _enter_text(self, column: str | None, text: str) -> None:
        if column is None:
            self._enter(lambda cases: cases.set_patient_id(self._case_id, text))
        else:
            self._enter(lambda cases: cases.set_clinical(self._case_id, column, text))

    def _enter(self, entry: Callable[[Any], None]) -> None:
        if review := self._review:
            self._shown = None  # A refused entry gives way to the stored value.
            with review.session.reporting_problems():
                entry(review.cases)


def _describe(diagnosis: Diagnosis | None) -> str:
    if diagnosis is None:
        return str(_("not confirmed"))
    return f"{diagnosis.value} ({diagnosis.basis or _('basis not recorded')})"
