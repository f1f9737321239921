"""Removing nodes without leaving their helpers behind."""

import slicer


def remove_node(node: slicer.vtkMRMLDisplayableNode) -> None:
    """Take a node out of the scene, with its display and storage nodes."""
    displays = map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
    for part in [node, node.GetStorageNode(), *displays]:
        if part and part.GetScene():
            slicer.mrmlScene.RemoveNode(part)


def referenced_nodes(node: slicer.vtkMRMLNode, role: str) -> list[slicer.vtkMRMLNode]:
    """Every node that `node` refers to in one role."""
    indices = range(node.GetNumberOfNodeReferences(role))
    return [other for index in indices if (other := node.GetNthNodeReference(role, index))]


def for_task(name: str, task: str) -> str:
    """A role or tag of one module's own. Saved scenes have PleuraAI's without a suffix."""
    return name if task == "pleura" else f"{name}.{task}"
