"""Dragging in a slice view to make a 3D box."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk

from thoraxai.imaging.volume import Array
from ThoraxAILib.scene.boxes import add_box, box_from_drag, place_box, unused_name

AHEAD_OF_SLICER = 2.0
"""Observer priority above that of the views' own handling of the mouse."""
SMALLEST_DRAG_PIXELS = 4


class BoxTool:
    """While started, the left button draws one box on a scan, and then calls `on_done`."""

    def __init__(self, on_done: Callable[[], None]) -> None:
        self._on_done = on_done
        self._observed: list[tuple[vtk.vtkRenderWindowInteractor, int]] = []
        self._pressed_at: Array | None = None
        self._node: slicer.vtkMRMLMarkupsROINode | None = None

    def start(self, scan: slicer.vtkMRMLScalarVolumeNode) -> None:
        """Listen to every slice view."""
        self.stop()
        layout = slicer.app.layoutManager()
        for name in layout.sliceViewNames():
            view = layout.sliceWidget(name).sliceView()
            interactor = view.interactor()
            for event in ("LeftButtonPressEvent", "MouseMoveEvent", "LeftButtonReleaseEvent"):
                tag = interactor.AddObserver(
                    event, partial(self._on_mouse, scan, view), AHEAD_OF_SLICER
                )
                self._observed.append((interactor, tag))

    def stop(self) -> None:
        """Give the mouse back to the views."""
        for interactor, tag in self._observed:
            interactor.RemoveObserver(tag)
        self._observed, self._pressed_at, self._node = [], None, None

    def _on_mouse(self, scan: Any, view: Any, interactor: Any, event: str) -> None:
        pixel = np.array(interactor.GetEventPosition())
        if event == "LeftButtonPressEvent":
            self._pressed_at = pixel
        if self._pressed_at is None:
            return
        for observed, tag in self._observed:
            if observed is interactor:
                interactor.GetCommand(tag).AbortFlagOn()
        if np.abs(pixel - self._pressed_at).min() >= SMALLEST_DRAG_PIXELS:
            slice_to_ras = slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetSliceToRAS())
            corners = (_ras_mm(view, self._pressed_at), _ras_mm(view, pixel))
            box = box_from_drag(unused_name(scan), slice_to_ras, *corners)
            if self._node is None:
                self._node = add_box(scan, box)
            place_box(self._node, box)
        if event == "LeftButtonReleaseEvent":
            self._pressed_at = None
            if self._node is not None:
                self._on_done()


def _ras_mm(view: Any, pixel: Array) -> Array:
    # A little off the pixel's centre: Slicer cannot grab a handle from exactly on its edge.
    x, y, z = view.convertDeviceToXYZ(pixel.tolist())
    return np.array(view.convertXYZToRAS([x + 0.25, y + 0.25, z]))
