"""Removing nodes without leaving their helpers behind."""

import slicer


def remove_node(node: slicer.vtkMRMLDisplayableNode) -> None:
    """Take a node out of the scene, with its display and storage nodes."""
    displays = map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
    for part in [node, node.GetStorageNode(), *displays]:
        if part and part.GetScene():
            slicer.mrmlScene.RemoveNode(part)
