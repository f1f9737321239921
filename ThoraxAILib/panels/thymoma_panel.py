"""ThymomaStage's panel: a box, the reading form, and the stage once it is confirmed."""

import contextlib
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from thoraxai.tasks import Json
from thoraxai.thymoma.form import CONFIRMATIONS, FINDINGS, Item, Value
from thoraxai.thymoma.result import table
from ThoraxAILib.panels.forms import silenced
from ThoraxAILib.panels.lesion_panel import LesionPanel
from ThoraxAILib.panels.results import jump_to, table_html
from ThoraxAILib.scene.boxes import box_nodes
from ThoraxAILib.scene.marks import Marks
from ThoraxAILib.scene.nodes import remove_node
from ThoraxAILib.scene.volumes import set_window


class ThymomaPanel(LesionPanel):
    """The first entry of each list on the form leaves the item to the measurement."""

    def __init__(self, form: qt.QWidget, module_name: str) -> None:
        super().__init__(form, "thymoma", module_name)
        ui, session = self.ui, self.session
        self.marks = Marks()
        self.fields: dict[str, Any] = {}
        self._wants_look = False
        for item in FINDINGS:
            self.fields[item.key] = field = self._list(item) if item.choices else self._number(item)
            ui.findingsSlot.layout().addRow(f"{_(item.title)}:", field)
        for item in CONFIRMATIONS:
            self.fields[item.key] = box = qt.QCheckBox(_(item.title))
            box.clicked.connect(partial(self._confirm, item))
            ui.confirmationsSlot.layout().addWidget(box)
        ui.unenhancedSelector.setMRMLScene(slicer.mrmlScene)
        ui.unenhancedSelector.currentNodeChanged.connect(self._on_unenhanced_chosen)
        ui.drawBoxButton.clicked.connect(lambda _on: self._show_window())
        session.leaving.connect(lambda _scan: self.marks.clear())
        session.added.connect(self._on_added)

    def predict(self) -> None:
        """Outline what is in the box as it now stands, or take up the box tool if there is none."""
        if box := self.session.box:
            self.outline(box)
        else:
            self.ui.drawBoxButton.click()

    def _show_window(self) -> None:
        if self.session.scan:
            set_window(self.session.scan, self.session.task.window)

    def _on_box_drawn(self) -> None:
        """There is one lesion, so a new box replaces the last."""
        for node in box_nodes(self.session.scan, self.session.task.name)[:-1]:
            remove_node(node)
        self.predict()

    def _on_added(self, _label_value: int) -> None:
        self._wants_look = True

    def _on_unenhanced_chosen(self, scan: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self.session.choose_second_scan(scan)

    def _list(self, item: Item) -> qt.QComboBox:
        box = qt.QComboBox()
        box.addItems(["", *map(_, item.choices.values())])
        box.activated.connect(lambda index: self._enter(item, [None, *item.choices][index]))
        return box

    def _number(self, item: Item) -> qt.QLineEdit:
        field = qt.QLineEdit()
        field.toolTip = _("The rise in the solid part over the unenhanced scan, in HU.")
        field.editingFinished.connect(lambda: self._on_typed(item, field))
        return field

    def _on_typed(self, item: Item, field: qt.QLineEdit) -> None:
        typed = field.text.strip()
        field.setModified(False)
        with self.session.reporting_problems():
            self._enter(item, _parsed(item, typed) if typed else None)

    def _confirm(self, item: Item, is_confirmed: bool) -> None:
        self._enter(item, is_confirmed or None)

    def _enter(self, item: Item, value: Value | None) -> None:
        if outlines := self.session.outlines:
            entries = outlines.form | {item.key: value}
            self.session.set_form({key: one for key, one in entries.items() if one is not None})

    def _refresh(self) -> None:
        super()._refresh()
        ui, shown, outlines = self.ui, self.session.shown, self.session.outlines
        ui.predictButton.enabled = ui.predictButton.enabled and self.session.box is not None
        result = shown.result if shown else None
        with silenced(ui.unenhancedSelector):
            ui.unenhancedSelector.setCurrentNode(outlines.second_scan if outlines else None)
        self._show_form(outlines.form if outlines else {}, result["form"] if result else {})
        titles = {item.title for item in FINDINGS} | {"", "Diameters", "Volume"}
        stages = [row for row in table(result) if row[0] not in titles] if result else []
        ui.stageLabel.text = "".join(table_html([(title,), (text,)]) for title, text in stages)
        ui.stageLabel.enabled = bool(shown and shown.is_current)
        if not result or not result["lesion"]["calipers"]:
            self.marks.clear()
        elif shown and shown.is_current:
            ends = {key: list(one.values()) for key, one in result["lesion"]["calipers"].items()}
            self.marks.show(self.session.task.labels[0].name, ends)
            if self._wants_look:
                self._wants_look = False
                jump_to([(start + end) / 2 for start, end in zip(*ends["long"], strict=True)])

    def _show_form(self, entered: Json, items: Json) -> None:
        for item in CONFIRMATIONS:
            self.fields[item.key].checked = bool(entered.get(item.key))
        for item in FINDINGS:
            field, value = self.fields[item.key], entered.get(item.key)
            measured = items.get(item.key, {}).get("measured")
            blank = _("Not measured")
            if measured is not None:
                blank = _("{value} (measured)").format(value=_(item.text(measured)))
            if item.choices:
                field.setItemText(0, blank)
                field.currentIndex = [None, *item.choices].index(value)
            else:
                field.placeholderText = blank
                if not field.isModified():  # The reader may be typing.
                    field.text = "" if value is None else f"{value:g}"


def _parsed(item: Item, typed: str) -> Value:
    """A number as people type it, with a decimal comma or its unit."""
    value: Value = typed
    with contextlib.suppress(ValueError):
        value = float(typed.upper().removesuffix("HU").replace(",", "."))
    item.check(value)
    return value
