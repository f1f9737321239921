"""The Segment Editor's settings, in ITK-SNAP's terms."""

from dataclasses import dataclass

import slicer

EditorNode = slicer.vtkMRMLSegmentEditorNode
FLUID_RANGE_HU = (-40, 45)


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


def editor_node() -> slicer.vtkMRMLSegmentEditorNode:
    """ThoraxAI's own settings, apart from those of Slicer's Segment Editor module."""
    node = slicer.mrmlScene.GetSingletonNode("ThoraxAI", "vtkMRMLSegmentEditorNode")
    if node is None:
        node = EditorNode()
        node.SetSingletonTag("ThoraxAI")
        node.SetSourceVolumeIntensityMaskRange(FLUID_RANGE_HU)
        node = slicer.mrmlScene.AddNode(node)
    return node
