"""Slicer's real MRML code from the slicer-core wheel, with real worker processes."""

import sys

import pytest
import slicer
from builders.waiting import poll_until

from thoraxai.tasks import find_task
from ThoraxAILib.scene.session import Session
from ThoraxAILib.scene.volumes import add_volume_node
from ThoraxAILib.scene.workers import Workers


@pytest.fixture(scope="session")
def application():
    scene, logic = slicer.vtkMRMLScene(), slicer.vtkMRMLApplicationLogic()
    scene.SetDataIOManager(slicer.vtkDataIOManager())
    scene.GetDataIOManager().SetCacheManager(slicer.vtkCacheManager())
    logic.SetMRMLScene(scene)
    modules = [slicer.vtkSlicerSegmentationsModuleLogic(), slicer.vtkSlicerMarkupsLogic()]
    for module in modules:
        module.SetMRMLApplicationLogic(logic)
        module.SetMRMLScene(scene)
    slicer.mrmlScene = scene
    return scene, logic, modules


@pytest.fixture
def scene(application):
    yield application[0]
    application[0].Clear(0)


@pytest.fixture(scope="session")
def workers():
    started = Workers(sys.executable)
    yield started
    started.close()


@pytest.fixture
def session(scene, workers):
    opened = Session(find_task("pleura"), workers, "PleuraAI")
    yield opened
    opened.close()


@pytest.fixture
def scan(scene, phantom):
    return add_volume_node(phantom.ct, "phantom")


@pytest.fixture
def settle(session):
    """Polls until the workers are idle and the numbers current, or there is a problem."""

    def settled():
        workers, shown = session.workers, session.shown
        if any(one.is_busy for one in (workers.models, workers.files, workers.chores)):
            return False
        return session.problem or not shown or shown.is_current or shown.author == "model"

    return lambda: poll_until(session.poll, settled)


@pytest.fixture
def erase():
    """Clears half of a segment through the call that the Segment Editor's effects use."""

    def erase(node, identifier="Label_1"):
        labelmap = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(identifier, labelmap)
        extent = list(labelmap.GetExtent())
        extent[5] = (extent[4] + extent[5]) // 2
        slicer.vtkOrientedImageDataResample.FillImage(labelmap, 0, extent)
        slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(
            labelmap, node, identifier
        )

    return erase
