"""A module's choices, kept on its parameter node so that they are saved with the scene."""

from dataclasses import dataclass

import slicer

from ThoraxAILib.scene.nodes import for_task

NODE_CLASS = "vtkMRMLScriptedModuleNode"


@dataclass
class Parameters:
    """The node is the singleton that Slicer's own `getParameterNode` finds."""

    module_name: str

    @property
    def scan(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        """The selected scan."""
        node = self._existing()
        return node.GetNodeReference("Scan") if node else None

    @scan.setter
    def scan(self, scan: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        if scan or self._existing():
            self._node().SetNodeReferenceID("Scan", scan.GetID() if scan else None)

    def model(self, kind: str) -> str:
        """The name of the model of a kind that was chosen here; empty for the site's active one."""
        node = self._existing()
        return str(node.GetParameter(for_task("Model", kind))) if node else ""

    def set_model(self, kind: str, name: str) -> None:
        """Choose it."""
        self._node().SetParameter(for_task("Model", kind), name)

    def _existing(self) -> slicer.vtkMRMLScriptedModuleNode | None:
        return slicer.mrmlScene.GetSingletonNode(self.module_name, NODE_CLASS)

    def _node(self) -> slicer.vtkMRMLScriptedModuleNode:
        if (node := self._existing()) is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.module_name)
            node.SetName(self.module_name)
            node.SetModuleName(self.module_name)
            node = slicer.mrmlScene.AddNode(node)
        return node
