"""Widgets for the items of a reader's form, which are kept with the scan as they are entered."""

import contextlib
from collections.abc import Iterable
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from thoraxai.learning.forms import Item, Value
from thoraxai.tasks import Json
from ThoraxAILib.scene.session import Session


class FormFields:
    """A list's first entry is the blank, which shows what was measured if anything was.

    Attributes:
        widgets: By the item's key.
    """

    def __init__(self, session: Session, blank_text: str) -> None:
        self._session, self._blank_text = session, blank_text
        self._items: list[Item] = []
        self.widgets: dict[str, Any] = {}

    def add_rows(self, layout: qt.QFormLayout, items: Iterable[Item]) -> None:
        """A list for each item with choices, and a field for each number."""
        layout.setRowWrapPolicy(qt.QFormLayout.WrapLongRows)
        for item in items:
            if item.choices:
                widget = qt.QComboBox()
                widget.addItems(["", *map(_, item.choices.values())])
                widget.activated.connect(partial(self._on_chosen, item))
                widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
            else:
                widget = qt.QLineEdit()
                widget.editingFinished.connect(partial(self._on_typed, item))
            caption = _(item.title).replace("of 1 cm or more", "\N{GREATER-THAN OR EQUAL TO} 1 cm")
            layout.addRow(f"{caption}:", self._kept(item, widget))

    def add_ticks(self, layout: qt.QLayout, items: Iterable[Item]) -> None:
        """A box for each item that is either confirmed or blank."""
        for item in items:
            box = self._kept(item, qt.QCheckBox(_(item.title)))
            box.clicked.connect(lambda ticked, item=item: self._enter(item, ticked or None))
            layout.addWidget(box)

    def refresh(self, measured: Json | None = None) -> None:
        """Show the current scan's entries."""
        entered = self._session.outlines.form if self._session.outlines else {}
        for item in self._items:
            widget, value, blank = self.widgets[item.key], entered.get(item.key), self._blank_text
            if (found := (measured or {}).get(item.key)) is not None:
                blank = _("{value} (measured)").format(value=_(item.text(found)))
            if isinstance(widget, qt.QCheckBox):
                widget.checked = bool(value)
            elif item.choices:
                widget.setItemText(0, blank)
                widget.currentIndex = [None, *item.choices].index(value)
            else:
                widget.placeholderText = blank
                if not widget.modified:  # The reader may be typing.
                    widget.text = "" if value is None else f"{value:g} HU"

    def enter_typed(self) -> None:
        """Take in a number that is still being typed, before its scan is left."""
        for item in self._items:
            if not item.choices and self.widgets[item.key].modified:
                self._on_typed(item)

    def _kept(self, item: Item, widget: Any) -> Any:
        self._items.append(item)
        self.widgets[item.key] = widget
        return widget

    def _on_chosen(self, item: Item, index: int) -> None:
        self._enter(item, [None, *item.choices][index])

    def _on_typed(self, item: Item) -> None:
        """A number may come with a decimal comma, or with its unit."""
        field = self.widgets[item.key]
        field.modified, typed = False, field.text.strip()
        value: Value = typed
        with contextlib.suppress(ValueError):
            value = float(typed.upper().removesuffix("HU").replace(",", "."))
        with self._session.reporting_problems():
            if typed:
                item.check(value)
            self._enter(item, value if typed else None)

    def _enter(self, item: Item, value: Value | None) -> None:
        if outlines := self._session.outlines:
            entries = outlines.form | {item.key: value}
            self._session.set_form({key: one for key, one in entries.items() if one is not None})
