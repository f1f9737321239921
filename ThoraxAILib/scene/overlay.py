"""A small map from 0 to 1, laid over the scan in the slice views."""

from typing import Any

import slicer

from thoraxai.imaging.volume import Volume
from ThoraxAILib.scene.nodes import remove_node
from ThoraxAILib.scene.volumes import add_volume_node

OPACITY = 0.6
CLEAR_BELOW = 0.3


class Overlay:
    """It borrows the views' foreground layer, and gives back what was there."""

    def __init__(self) -> None:
        self.node: Any = None
        self._borrowed: list[tuple[slicer.vtkMRMLSliceCompositeNode, str | None, float]] = []

    def show(self, heat: Volume, name: str) -> None:
        """Replace any map that is on show."""
        self.clear()
        self.node = node = add_volume_node(heat, name)
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileInferno.txt")
        display.SetWindowLevelMinMax(0, 1)
        display.SetThreshold(CLEAR_BELOW, 2)
        display.ApplyThresholdOn()
        node.SetHideFromEditors(True)
        for unsaved in (node, display):
            unsaved.SetSaveWithScene(False)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            self._borrowed.append((view, view.GetForegroundVolumeID(), view.GetForegroundOpacity()))
            view.SetForegroundVolumeID(node.GetID())
            view.SetForegroundOpacity(OPACITY)

    def clear(self) -> None:
        """Take the map out of the scene."""
        node, borrowed, self.node, self._borrowed = self.node, self._borrowed, None, []
        if node and node.GetScene():
            for view, volume_id, opacity in borrowed:
                if view.GetForegroundVolumeID() == node.GetID():
                    view.SetForegroundVolumeID(volume_id)
                    view.SetForegroundOpacity(opacity)
            remove_node(node)
