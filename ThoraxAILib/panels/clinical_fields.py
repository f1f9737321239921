"""The clinical values that a site's model asks for, when no case list holds them."""

from functools import partial
from typing import Any

import qt

from ThoraxAILib.scene.session import Session


class ClinicalFields:
    """Fills a group box with a field for each column of the chosen model."""

    def __init__(self, box: qt.QWidget, session: Session) -> None:
        self._box, self._session = box, session
        self._columns: dict[str, list[str]] = {}
        self.widgets: dict[str, Any] = {}

    def refresh(self, *, in_case_list: bool) -> None:
        """Show the current scan's values."""
        outlines, columns = self._session.outlines, (self._session.hardware or {}).get("clinical")
        self._box.visible = bool(columns and outlines and not in_case_list)
        if columns and columns != self._columns:
            self._build(columns)
        for column, widget in self.widgets.items():
            text = outlines.clinical.get(column, "") if outlines else ""
            if self._columns[column]:
                widget.currentText = text
            elif not widget.modified:  # The reader may be typing.
                widget.text = text

    def _build(self, columns: dict[str, list[str]]) -> None:
        layout, self._columns, self.widgets = self._box.layout(), columns, {}
        while layout.count():
            layout.takeAt(0).widget().deleteLater()
        for column, categories in columns.items():
            self.widgets[column] = widget = qt.QComboBox() if categories else qt.QLineEdit()
            if categories:
                widget.addItems(["", *categories])
            entered = widget.activated if categories else widget.editingFinished
            entered.connect(partial(self._enter, column))
            caption = qt.QLabel(f"{column}:")
            caption.textFormat = qt.Qt.PlainText
            layout.addRow(caption, widget)

    def _enter(self, column: str, _index: int = 0) -> None:
        widget = self.widgets[column]
        if self._columns[column]:
            text = widget.currentText
        else:
            widget.modified, text = False, widget.text.strip()
        if (outlines := self._session.outlines) and text != outlines.clinical.get(column, ""):
            outlines.set_clinical(outlines.clinical | {column: text})
            self._session.measure_again()
