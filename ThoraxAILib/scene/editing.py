"""The Segment Editor's settings, in ITK-SNAP's terms."""

from dataclasses import dataclass

import slicer

from ThoraxAILib.scene.nodes import for_task

EditorNode = slicer.vtkMRMLSegmentEditorNode
USUAL_RANGE_HU = {"pleura": (-40, 45), "thymoma": (-10, 150), "nodule": (-750, 3071)}


@dataclass(frozen=True)
class PaintOver:
    """Where paint may go, and what becomes of another label that is there."""

    mask_mode: int
    overwrite_mode: int

    def apply(self, settings: slicer.vtkMRMLSegmentEditorNode) -> None:
        """Make this the editor's rule."""
        settings.SetMaskMode(self.mask_mode)
        settings.SetOverwriteMode(self.overwrite_mode)

    def is_applied(self, settings: slicer.vtkMRMLSegmentEditorNode) -> bool:
        """Whether this is the editor's rule."""
        return PaintOver(settings.GetMaskMode(), settings.GetOverwriteMode()) == self


_ANYWHERE = slicer.vtkMRMLSegmentationNode.EditAllowedEverywhere
_UNLABELLED = slicer.vtkMRMLSegmentationNode.EditAllowedOutsideAllSegments
PAINT_OVER_RULES = (
    PaintOver(_ANYWHERE, EditorNode.OverwriteAllSegments),
    PaintOver(_UNLABELLED, EditorNode.OverwriteAllSegments),
    PaintOver(_ANYWHERE, EditorNode.OverwriteNone),
)
"""All labels, the clear label only, and nothing, in the order that the panel lists them."""


def editor_node(task: str) -> slicer.vtkMRMLSegmentEditorNode:
    """A module's own settings: editors that share them all pick up a tool together."""
    tag = for_task("ThoraxAI", task)
    node = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLSegmentEditorNode")
    if node is None:
        node = EditorNode()
        node.SetSingletonTag(tag)
        node.SetSourceVolumeIntensityMaskRange(USUAL_RANGE_HU[task])
        node = slicer.mrmlScene.AddNode(node)
    return node
