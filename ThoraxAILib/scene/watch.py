"""Slicer's events, reduced to the few that reading one scan depends on."""

import slicer
import vtk

from ThoraxAILib.scene.outlines import Author, Outlines
from ThoraxAILib.scene.signal import Signal
from ThoraxAILib.scene.volumes import change_stamp

EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
)


class SceneWatch:
    """Watches the scene, and one scan with its outlines.

    Attributes:
        scan_lost: The scene is closing, or the scan is being removed.
        scan_changed: Its voxels or their place are different.
        imported: A scene has been loaded.
        node_removed: Any node has gone.
        touched: The authors whose segments may have changed since this was last emptied.
    """

    def __init__(self) -> None:
        self.scan_lost: Signal[[]] = Signal()
        self.scan_changed: Signal[[]] = Signal()
        self.imported: Signal[[]] = Signal()
        self.node_removed: Signal[[]] = Signal()
        self.touched: set[Author] = set()
        self._scan: slicer.vtkMRMLScalarVolumeNode | None = None
        self._stamp: object = None
        self._observed: list[tuple[vtk.vtkObject, int]] = []

    def follow(self, outlines: Outlines | None) -> None:
        """Watch these nodes as they now are, and no others."""
        scene, self._scan = slicer.mrmlScene, outlines.scan if outlines else None
        wanted = [
            (scene, scene.StartCloseEvent, lambda *_: self.scan_lost()),
            (scene, scene.EndImportEvent, lambda *_: self.imported()),
            (scene, scene.NodeAboutToBeRemovedEvent, self._on_node_leaving),
            (scene, scene.NodeRemovedEvent, lambda *_: self.node_removed()),
        ]
        if outlines:
            scan = outlines.scan
            self._stamp = change_stamp(scan)
            events = (scan.ImageDataModifiedEvent, scan.TransformModifiedEvent, "ModifiedEvent")
            wanted += [(scan, event, self._on_scan_modified) for event in events]
            wanted += [
                (node, event, lambda *_, author=author: self.touched.add(author))
                for author in Author
                if (node := outlines.node(author))
                for event in EDIT_EVENTS
            ]
        self.stop()
        self._observed = [(node, node.AddObserver(event, call)) for node, event, call in wanted]

    def stop(self) -> None:
        """Watch nothing."""
        for node, tag in self._observed:
            node.RemoveObserver(tag)
        self._observed = []

    def _on_scan_modified(self, *_: object) -> None:
        if self._scan and change_stamp(self._scan) != self._stamp:
            self.scan_changed()

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def _on_node_leaving(self, _scene: object, _event: str, node: slicer.vtkMRMLNode) -> None:
        if node is self._scan:
            self.scan_lost()
