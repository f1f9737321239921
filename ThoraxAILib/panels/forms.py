"""Loading .ui files, and showing state in widgets without setting off their signals."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer

FORMS_FOLDER = Path(__file__).parent / "UI"


def load_form(name: str, into: qt.QWidget) -> tuple[qt.QWidget, Any]:
    """Add one of the shared forms to a container, and return it with its widgets by name."""
    widget = slicer.util.loadUI(str(FORMS_FOLDER / f"{name}.ui"))
    into.layout().addWidget(widget)
    return widget, slicer.util.childWidgetVariables(widget)


@contextmanager
def silenced(*widgets: qt.QObject) -> Iterator[None]:
    """Keep widgets from signalling while the program, not the reader, changes them."""
    before = [widget.blockSignals(True) for widget in widgets]
    try:
        yield
    finally:
        for widget, was_blocked in zip(widgets, before, strict=True):
            widget.blockSignals(was_blocked)


def show_text(label: qt.QLabel, text: str | None) -> None:
    """A label with nothing to say takes no room."""
    label.text = text or ""
    label.visible = bool(text)


def make_alert(label: qt.QLabel) -> None:
    """A tint of amber, on which text can be read in the light theme and the dark one."""
    label.styleSheet = "QLabel { background: rgba(255, 160, 0, 60); padding: 4px; }"
