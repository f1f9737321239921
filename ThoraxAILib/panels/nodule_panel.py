"""NoduleFGP's panel: click nodules, and see each one's numbers."""

from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from thoraxai.lesion.prompts import Prompt
from thoraxai.nodule.measurements import CALIPERS, Texture
from thoraxai.nodule.result import details, drivers, table
from ThoraxAILib.panels.forms import show_text, silenced
from ThoraxAILib.panels.lesion_panel import LesionPanel
from ThoraxAILib.panels.results import jump_to, table_html
from ThoraxAILib.panels.slice_tools import PointTool
from ThoraxAILib.scene.boxes import box_nodes
from ThoraxAILib.scene.nodes import remove_node
from ThoraxAILib.scene.nodule_list import NoduleList
from ThoraxAILib.scene.volumes import set_window

MOST_ROWS_IN_SIGHT = 6
TEXTURES = (None, *Texture)


class NodulePanel(LesionPanel):
    """The main button holds the click tool until it is pressed again, or another is taken."""

    def __init__(self, form: qt.QWidget, module_name: str) -> None:
        super().__init__(form, "nodule", module_name)
        ui, session = self.ui, self.session
        self.nodules = nodules = NoduleList(session, self.overlay)
        self.marks = nodules.marks
        self._clicks = PointTool(
            lambda point: self.outline(Prompt.click(point)), lambda: self.marks.is_under_mouse
        )
        self._is_armed = self._wants_look = False
        self._box_node: Any = None
        ui.textureBox.addItems([_("Type as measured"), *(one.capitalize() for one in Texture)])
        header = ui.noduleTable.horizontalHeader()
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.stretchLastSection = True
        ui.noduleTable.verticalHeader().hide()
        ui.noduleTable.itemSelectionChanged.connect(self._on_row_chosen)
        ui.noduleTable.cellClicked.connect(lambda *_: self._on_row_chosen())
        ui.textureBox.activated.connect(lambda index: nodules.set_texture(TEXTURES[index]))
        ui.resetCalipersButton.clicked.connect(lambda: nodules.reset_calipers())
        ui.removeButton.clicked.connect(lambda: nodules.remove())
        ui.overlayBox.clicked.connect(self.overlay.set_wanted)
        self.labelling.tool_changed.connect(lambda: self._arm(False))
        session.leaving.connect(lambda _scan: self._arm(False))
        session.added.connect(self._on_added)

    def predict(self) -> None:
        """Take up the click tool, or put it down."""
        session, wanted = self.session, not self._is_armed
        self.labelling.put_down_tools()
        with session.reporting_problems():
            if wanted and session.scan and not session.model_is_withheld:
                self.get_ready_to_outline()
                set_window(session.scan, session.task.window)
                self._arm(True)
        self._invalidate()

    def exit(self) -> None:
        """No tool stays armed in another module."""
        self._arm(False)
        super().exit()

    def _arm(self, armed: bool) -> None:
        self._is_armed = armed
        self._clicks.stop()
        if armed:
            self._box_node = None  # The next nodule comes from a click.
            self._clicks.start(self.session.scan)
        self._invalidate()

    def _on_box_drawn(self) -> None:
        if box := self.session.box:
            self._box_node = box_nodes(self.session.scan, self.session.task.name)[-1]
            self.outline(box)

    def _on_added(self, _label_value: int) -> None:
        """A nodule's own ROI takes its box's place. A box that gave no nodule stays as a label."""
        node, self._box_node, self._wants_look = self._box_node, None, True
        if node and node.GetScene() and not self.session.problem:
            remove_node(node)

    def _on_row_chosen(self) -> None:
        if 0 <= (row := self.ui.noduleTable.currentRow()) < len(self.nodules.nodules):
            self.nodules.select(self.nodules.nodules[row]["label"])
            self._look_at_selected()

    def _look_at_selected(self) -> None:
        """The calipers can be seen only in their own slice."""
        if nodule := self.nodules.selected:
            jump_to(np.mean(nodule["calipers_ras_mm"]["long"], axis=0))
            self.labelling.select_label(nodule["label"])

    def _refresh(self) -> None:
        super()._refresh()
        self.nodules.refresh()
        ui, shown, nodule = self.ui, self.session.shown, self.nodules.selected
        ui.predictButton.checked = self._is_armed
        ui.predictButton.text = _("Click on each nodule…") if self._is_armed else _("Click nodules")
        ui.noduleBox.visible = ui.noduleTable.visible = nodule is not None
        if nodule is None or shown is None or shown.result is None:
            return
        if shown.is_current and self._wants_look and not self.session.progress:
            self._wants_look = False
            self._look_at_selected()
        ui.noduleBox.enabled = shown.is_current
        self._fill_table(table(shown.result), self.nodules.nodules.index(nodule), shown.is_current)
        ui.detailsLabel.text = table_html(details(nodule))
        show_text(ui.driversLabel, table_html(drivers(nodule)))
        show_text(ui.meaningLabel, nodule["malignancy"]["label_meaning"])
        ui.whyBox.visible = nodule["malignancy"]["probability"] is not None
        ui.overlayBox.checked = self.overlay.is_wanted
        ui.overlayBox.visible = nodule["malignancy"]["fgp"] is not None
        is_set = "texture" in nodule["set_by_reader"]
        ui.textureBox.currentIndex = TEXTURES.index(nodule["texture"] if is_set else None)
        ui.resetCalipersButton.enabled = any(name in nodule["set_by_reader"] for name in CALIPERS)

    def _fill_table(self, rows: list[tuple[str, ...]], selected: int, is_current: bool) -> None:
        widget, (header, *body) = self.ui.noduleTable, rows
        grey = widget.palette.brush(qt.QPalette.Disabled, qt.QPalette.Text)
        with silenced(widget):
            widget.rowCount, widget.columnCount = len(body), len(header)
            widget.setHorizontalHeaderLabels([title.replace(" ", "\n", 1) for title in header])
            for row, cells in enumerate(body):
                for column, text in enumerate(cells):
                    item = qt.QTableWidgetItem(text)
                    if not is_current:
                        item.setForeground(grey)
                    widget.setItem(row, column, item)
            widget.selectRow(selected)
        rows_height = min(len(body), MOST_ROWS_IN_SIGHT) * widget.rowHeight(0)
        widget.setFixedHeight(widget.horizontalHeader().sizeHint.height() + rows_height + 4)
