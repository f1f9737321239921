"""Dialogs that ask where cases come from."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from thoraxai.cohort.storage import digest
from thoraxai.errors import RefusalError
from ThoraxAILib.panels.dependencies import ensure_excel_reader

DicomCases = dict[str, list[str]]
"""The files of each study, by case id."""


def choose_folder() -> Path | None:
    """A folder of scans, or an existing case list."""
    name = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Choose a folder"))
    return Path(name) if name else None


def choose_sheet() -> Path | None:
    """A CSV or Excel file with a row for each case."""
    kinds = _("Sheets") + " (*.csv *.tsv *.txt *.xlsx *.xlsm)"
    name = qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), _("Choose a sheet"), "", kinds)
    if name.lower().endswith((".xlsx", ".xlsm")):
        ensure_excel_reader()
    return Path(name) if name else None


def choose_dicom_studies() -> DicomCases | None:
    """Studies picked from Slicer's DICOM database."""
    database = slicer.dicomDatabase
    patients = database.patients() if database and database.isOpen else ()
    studies = [(one, study) for one in patients for study in database.studiesForPatient(one)]
    if not studies:
        raise RefusalError(
            _("Slicer's DICOM database is empty. Import studies in the DICOM module.")
        )

    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.objectName, dialog.windowTitle = "ThoraxAIStudies", _("Choose studies")
    rows = qt.QListWidget()
    rows.selectionMode = qt.QAbstractItemView.ExtendedSelection
    for patient, study in studies:
        details = (
            database.fieldForStudy(field, study) for field in ("StudyDate", "StudyDescription")
        )
        rows.addItem("  ".join([database.nameForPatient(patient), *details]))
    buttons = qt.QDialogButtonBox(qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    layout = qt.QVBoxLayout(dialog)
    layout.addWidget(rows)
    layout.addWidget(buttons)
    accepted = dialog.exec_()
    chosen = sorted(rows.row(item) for item in rows.selectedItems()) if accepted else []
    dialog.deleteLater()
    return dicom_cases([studies[row][1] for row in chosen]) or None


def dicom_cases(study_uids: list[str]) -> DicomCases:
    """Each study's files, under an id that does not identify the patient."""
    database = slicer.dicomDatabase
    return {
        f"study-{digest(uid)[:8]}": [
            file
            for series in database.seriesForStudy(uid)
            for file in database.filesForSeries(series)
        ]
        for uid in study_uids
    }
