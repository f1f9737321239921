"""The boxes that a reader draws on a scan, as Slicer's ROI nodes."""

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from thoraxai.cohort.readings import RoiBox, Vector
from thoraxai.imaging.volume import Array
from ThoraxAILib.scene.nodes import for_task, referenced_nodes

ROLE = "ThoraxAI.box"


def box_from_drag(
    name: str, slice_to_ras: Array, start_ras_mm: ArrayLike, end_ras_mm: ArrayLike
) -> RoiBox:
    """The box over a rectangle dragged in a slice view, as deep as the mean of its two sides."""
    axes = slice_to_ras[:3, :3].T
    start, end = np.asarray(start_ras_mm), np.asarray(end_ras_mm)
    width_mm, height_mm, _ = np.abs(axes @ (end - start))
    size_mm = (width_mm, height_mm, (width_mm + height_mm) / 2)
    right_handed = (axes[0], axes[1], np.cross(axes[0], axes[1]))
    return RoiBox(
        name, _vector((start + end) / 2), _vector(size_mm), tuple(map(_vector, right_handed))
    )


def box_nodes(
    scan: slicer.vtkMRMLScalarVolumeNode, task: str
) -> list[slicer.vtkMRMLMarkupsROINode]:
    """A task's ROI nodes on a scan, in the order in which they were drawn."""
    return referenced_nodes(scan, for_task(ROLE, task))


def unused_name(scan: slicer.vtkMRMLScalarVolumeNode, task: str) -> str:
    """`Box 1`, `Box 2` and so on."""
    taken = {node.GetName() for node in box_nodes(scan, task)}
    return next(name for n in range(1, len(taken) + 2) if (name := f"Box {n}") not in taken)


def add_box(
    scan: slicer.vtkMRMLScalarVolumeNode, task: str, box: RoiBox
) -> slicer.vtkMRMLMarkupsROINode:
    """Put a box in the scene, with handles to size and move it."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", box.name)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetHandlesInteractive(True)
    display.SetFillOpacity(0)
    display.SetSelectedColor(1.0, 0.9, 0.2)
    place_box(node, box)
    scan.AddNodeReferenceID(for_task(ROLE, task), node.GetID())
    return node


def place_box(node: slicer.vtkMRMLMarkupsROINode, box: RoiBox) -> None:
    """Move and size an ROI node."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*box.axes_ras, box.center_ras_mm])
    with slicer.util.NodeModify(node):
        node.SetCenter(box.center_ras_mm)
        node.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(matrix))
        node.SetSize(box.size_mm)


def boxes_of(scan: slicer.vtkMRMLScalarVolumeNode, task: str) -> tuple[RoiBox, ...]:
    """A scan's boxes as they now stand."""
    boxes = []
    for node in box_nodes(scan, task):
        to_world: vtk.vtkMatrix4x4 = node.GetObjectToWorldMatrix()
        *axes, centre_mm = map(_vector, slicer.util.arrayFromVTKMatrix(to_world)[:3].T)
        boxes.append(RoiBox(node.GetName(), centre_mm, _vector(node.GetSize()), tuple(axes)))
    return tuple(boxes)


def _vector(values: ArrayLike) -> Vector:
    """Rounded, so that a box which went through the scene compares equal to itself."""
    first, second, third = np.asarray(values, float).round(5).tolist()
    return first, second, third
