"""PleuraAI: outlines pleural effusion on chest CT, and measures each side."""

import sys
from pathlib import Path

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, the shared packages lie beside this file. In a checkout they are one folder up.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "ThoraxAILib").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.append(str(CHECKOUT))


class PleuraAI(ScriptedLoadableModule):
    """The module's entry in Slicer."""

    def __init__(self, parent: slicer.qSlicerScriptedLoadableModule) -> None:
        super().__init__(parent)
        parent.title = _("PleuraAI")
        parent.categories = [translate("qSlicerAbstractCoreModule", "ThoraxAI")]
        parent.dependencies = ["Markups", "SegmentEditor", "Segmentations"]
        parent.contributors = ["The ThoraxAI contributors"]
        parent.helpText = _(
            "Load a chest CT and press <b>Outline effusion</b>.<br>"
            "Keys: R run, P polygon, B brush, E eraser, I interpolate, T threshold, G grow, "
            "X box, Esc no tool, 1-9 label, Z undo, Y redo, S show or hide, L lung window, "
            "M mediastinal window, N next case, Shift+N previous case, D done."
        )
        parent.acknowledgementText = _(
            "The bundled model was trained on public CT from The Cancer Imaging Archive, and is "
            "for non-commercial use (CC BY-NC 3.0)."
        )


class PleuraAIWidget(ScriptedLoadableModuleWidget):
    """The panel. Its parts are imported when it is first opened, not when Slicer starts."""

    def setup(self) -> None:
        """Build the panel."""
        from ThoraxAILib.panels.reading_panel import ReadingPanel

        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/PleuraAI.ui"))
        self.layout.addWidget(form)
        self.panel = ReadingPanel(form, "pleura", self.moduleName)

    def enter(self) -> None:
        """The module is shown."""
        self.panel.enter()

    def exit(self) -> None:
        """Another module is shown."""
        self.panel.exit()

    def cleanup(self) -> None:
        """Slicer is quitting, or reloading the module."""
        self.panel.close()


class PleuraAITest(ScriptedLoadableModuleTest):
    """The self-tests, which press the real buttons. They need PyTorch, and fail without it."""

    def test_reading(self) -> None:
        """One button gives segments and numbers, which survive saving the scene."""
        self._run("reading")

    def test_labelling(self) -> None:
        """Each tool changes the reader's outline, and the numbers follow."""
        self._run("labelling")

    def test_review(self) -> None:
        """A whole review: load, predict, correct, record, next, reopen."""
        self._run("review")

    def _run(self, scenario: str) -> None:
        from ThoraxAILib.self_tests import run_scenario

        run_scenario(scenario, "PleuraAI")
