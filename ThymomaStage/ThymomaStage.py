"""ThymomaStage: outlines a thymoma from a box, and estimates Masaoka-Koga stage I or II."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the shared packages lie beside this file. In a checkout they are one folder up.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "ThoraxAILib").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.append(str(CHECKOUT))

from ThoraxAILib import module  # noqa: E402


class ThymomaStage(ScriptedLoadableModule):
    """The module's entry in Slicer."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        how_to = _("Load an enhanced chest CT, draw a box around the mass and fill in the form.")
        credit = _(
            "The outlining model was trained on public CT from The Cancer Imaging Archive with "
            "simulated masses, and is for non-commercial use (CC BY-NC)."
        )
        module.describe_module(parent, _("ThymomaStage"), how_to, credit)


class ThymomaStageWidget(module.PanelWidget):
    """The panel."""

    def make_panel(self, form: Any) -> Any:
        """Bring the form to life."""
        from ThoraxAILib.panels.thymoma_panel import ThymomaPanel

        return ThymomaPanel(form, self.moduleName)


class ThymomaStageTest(module.ScenarioTest):
    """The self-tests."""

    def test_reading(self) -> None:
        """A box gives an outline and a filled form, and confirming gives a stage."""
        self.run_scenario("thymoma_reading")

    def test_review(self) -> None:
        """A review, in which the box and the form are kept with the case."""
        self.run_scenario("thymoma_review")
